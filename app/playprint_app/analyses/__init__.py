"""Analyses that run as jobs and store a report and other files."""
