"""Boards, their transition tables and move validation. Imports no torch."""
