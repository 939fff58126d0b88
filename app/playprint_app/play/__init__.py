"""Plays of designs: the move log, playtests and share links."""
