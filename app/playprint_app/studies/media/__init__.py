"""Uploaded images, audio and video, which a study's texts embed."""
