"""Preregistered study protocols, and the information pack for an ethics board."""
