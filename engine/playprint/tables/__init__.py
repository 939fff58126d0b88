"""Moves and traits tables as pandas data frames."""
