"""A model that follows each pixel's gain, tabulated over the chromaticities of one camera.

Within a triangle of the table the spectrum is linear in the colour. So if the three corners project
back exactly, every colour between them does. It is all numpy, so nothing has to be compiled.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from jaxtyping import Array, Float

LEAST_PIXELS = 2**19
"""Smaller inputs go through the network itself."""

_STEPS = 128  # From a share of 0 to a share of 1.
_MARGIN = 16  # Wide-gamut photos have negative shares.
_SIDE = _STEPS + 2 * _MARGIN + 1
_AT_ONCE = 2**13  # Their spectra stay in the CPU's cache.


def corners(white: np.ndarray) -> np.ndarray:
    """Returns the colours at which to tabulate. Balanced to white, each sums to 1."""
    red, blue = (np.mgrid[:_SIDE, :_SIDE].reshape(2, -1) - _MARGIN) / _STEPS
    return (np.stack([red, 1 - red - blue, blue], axis=-1) * white).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Called with colours of shape (..., 3), it returns (..., bands).

    Attributes:
        values: Those of the `corners`; NaN where a corner cannot be used.
        white: The camera's signal for a flat spectrum of 1.
        exact: Computes a list of colours that lie outside the table, or beside such a corner.
    """

    values: Float[np.ndarray, "corners bands"]
    white: np.ndarray
    exact: Callable[[np.ndarray], Array]

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        from scipy.sparse import csr_array

        colours, bands = rgb.reshape(-1, 3), self.values.shape[-1]
        # A cube's few rows are on their way to a file, which most often stores band after band.
        is_block = len(colours) < LEAST_PIXELS
        result = np.empty((len(colours), bands), np.float32, "F" if is_block else "C")
        is_missed = np.empty(len(result), bool)
        starts = 3 * np.arange(_AT_ONCE + 1, dtype=np.int32)
        for start in range(0, len(colours), _AT_ONCE):
            own = slice(start, start + _AT_ONCE)
            weights, places = _locate(colours[own], self.white)
            entries = weights.ravel(), places.ravel(), starts[: len(places) + 1]
            found = csr_array(entries, (len(places), len(self.values))) @ self.values
            result[own], is_missed[own] = found, np.isnan(found[:, 0])
        self._mend(result, colours, np.flatnonzero(is_missed))
        return result.reshape(*rgb.shape[:-1], bands)

    def _mend(self, result: np.ndarray, colours: np.ndarray, missed: np.ndarray) -> None:
        missed = missed[np.isfinite(colours[missed]).all(axis=-1)]
        for start in range(0, len(missed), _AT_ONCE):
            own = missed[start : start + _AT_ONCE]
            filled = np.resize(colours[own], (_AT_ONCE, 3))  # So that one program serves all.
            result[own] = np.asarray(self.exact(filled))[: len(own)]


@np.errstate(all="ignore")
def _locate(colours: np.ndarray, white: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the weights of the three corners around each colour, NaN outside, and their rows."""
    red, green, blue = (colours[:, channel] / white[channel] for channel in range(3))
    total = red + green + blue
    x, y = red / total * _STEPS + _MARGIN, blue / total * _STEPS + _MARGIN
    outside = ~((total > 0) & (np.minimum(x, y) >= 0) & (np.maximum(x, y) < _SIDE - 1))
    outside |= np.isinf(total)
    x[outside] = y[outside] = _MARGIN + _STEPS // 3
    total[outside] = np.where(colours[outside].any(axis=-1), np.nan, 0)

    row, column = np.floor(x), np.floor(y)
    x, y, first = x - row, y - column, (row * _SIDE + column).astype(np.int32)
    beyond = np.maximum(x + y - 1, 0)  # Past a cell's diagonal, its far corner takes over.
    shares = np.abs(x + y - 1), np.maximum(x - beyond, 0), np.maximum(y - beyond, 0)
    places = first + (beyond > 0) * np.int32(_SIDE + 1), first + _SIDE, first + 1
    return np.stack([total * share for share in shares], axis=-1), np.stack(places, axis=-1)
