"""The design schema, search requests, presets and reference designs. Imports no torch."""

from playprint.designs.schema import Adaptive, Design

__all__ = ["Adaptive", "Design"]
