"""The analysis of an uploaded choice table: its upload, its columns and its results."""
