"""Errors, the base schema and utilities that every layer of the engine uses."""
