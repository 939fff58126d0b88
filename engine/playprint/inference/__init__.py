"""Exact Bayesian inference of traits from moves, and adaptive board selection."""
