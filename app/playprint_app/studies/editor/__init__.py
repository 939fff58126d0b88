"""The study editor: steps, settings, wording and recruitment."""
