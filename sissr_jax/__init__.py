"""Spectral super-resolution in JAX: from RGB to spectra, exactly invariant to exposure.

The public names are listed in `__init__.pyi` and imported on first use. The command therefore
starts quickly, and the pure core needs none of the file and training libraries.
"""

import lazy_loader

__version__ = "0.4.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
