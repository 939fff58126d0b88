"""Translations and regional formats for the pages that participants see."""
