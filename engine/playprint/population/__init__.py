"""Hierarchical analysis of a study's participants that accounts for measurement error."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
