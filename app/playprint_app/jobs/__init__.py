"""Background jobs: resumable tasks that a worker process runs and a page polls."""
