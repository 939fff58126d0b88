"""Runs a study inside a frame of another site."""
