"""Settings, feature declarations, and the server and worker processes."""
