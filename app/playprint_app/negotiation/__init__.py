"""The negotiation and SVO Slider steps, with their export and analysis."""
