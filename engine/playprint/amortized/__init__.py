"""Amortized inference: a network that is trained once per design to map plays to posteriors."""
