"""The Bradford matrix and Planck's law. This module needs only numpy."""

import numpy as np
from numpy.typing import ArrayLike

BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
"""Maps column vectors of XYZ to the cone responses of Bradford chromatic adaptation."""

_SECOND_RADIATION_CONSTANT = 1.4388e7  # The CIE's value, in nm K.


def planck(wavelengths: ArrayLike, kelvin: float | ArrayLike) -> np.ndarray:
    """Returns a black body's relative power at wavelengths in nm. The arguments broadcast."""
    nm = np.asarray(wavelengths, float)
    return (560 / nm) ** 5 / np.expm1(_SECOND_RADIATION_CONSTANT / (nm * np.asarray(kelvin, float)))
