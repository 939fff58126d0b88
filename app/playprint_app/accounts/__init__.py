"""Researcher accounts, authentication and authorization."""
