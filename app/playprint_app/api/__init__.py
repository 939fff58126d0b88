"""The JSON API, which shares its request models and services with the pages."""
