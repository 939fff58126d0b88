"""Evaluation of designs on simulated players."""
