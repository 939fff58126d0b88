"""Studies: the editor, participation, payment and monitoring."""
