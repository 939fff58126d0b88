"""A bargaining game against a computer opponent, and the SVO Slider measure."""
