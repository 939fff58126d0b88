"""Rendering, request dependencies and middleware that all features share."""
