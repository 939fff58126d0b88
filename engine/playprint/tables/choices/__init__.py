"""Imports a table of choices between gambles as a design and a moves table."""
