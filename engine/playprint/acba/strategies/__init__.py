"""Strategies that the sample shares: a mixture of programs with individual constants."""
