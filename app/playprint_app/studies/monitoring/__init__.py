"""Participant records, aggregate statistics and the monitor pages."""
