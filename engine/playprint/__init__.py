"""Design small games whose play reveals prospect-theory traits, and infer those traits.

The public names are listed in `__init__.pyi` and imported on first use, so that loading a design
file or printing the command line's help does not import PyTorch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
