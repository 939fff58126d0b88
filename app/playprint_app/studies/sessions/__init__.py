"""Later sessions: their windows, payment terms, entry pages and the list of who is due."""
