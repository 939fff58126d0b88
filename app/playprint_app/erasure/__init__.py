"""Remove deleted values from the database files, not only from the tables."""
