"""Figures in one style. They use Matplotlib's object API, so any thread can draw them."""
