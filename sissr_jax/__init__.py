"""A spectrum for every pixel of an RGB image, exactly invariant to exposure.

The names are listed in `__init__.pyi` and imported on first use, so that the command starts fast
and the pure core needs none of the file and training libraries.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
