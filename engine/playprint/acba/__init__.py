"""Automated Cognitive Behavior Analysis: the shortest programs that reproduce behaviour.

After Sequeira and Marsella, "Analyzing Human Negotiation using Automated Cognitive Behavior
Analysis: The Effect of Personality". Names load on first use, as Numba is slow to import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
