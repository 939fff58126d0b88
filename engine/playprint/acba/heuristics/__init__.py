"""Heuristics for board play: short rules that score each option by its features."""
