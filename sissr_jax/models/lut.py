"""A lookup table over chromaticity, for an RGB camera and a scale-invariant, per-pixel model.

Within a triangle of the table, the spectrum is linear in the colour. If the three corners project
back exactly, so does every colour between them. The lookup uses numpy, so it needs no compilation.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from jaxtyping import Float

MIN_PIXELS = 2**19
"""Smaller inputs go through the network itself."""

_STEPS = 128  # From a share of 0 to a share of 1.
_MARGIN = 16  # Wide-gamut photos have negative shares.
_SIDE = _STEPS + 2 * _MARGIN + 1
_CHUNK = 2**13  # Their spectra stay in the CPU's cache.
_MAX_BEND = (
    0.03  # A second difference, relative to the peak. Interpolation errs by under half that.
)

Lookup = Callable[[np.ndarray], np.ndarray]
"""A function from a list of colours to their spectra."""


def primaries_of(response: np.ndarray) -> np.ndarray:
    """Returns three colours that add up to white, and between which most surfaces fall.

    Each is the colour of a surface that reflects only the bands where one channel is strongest.
    That makes the table as fine for a camera with widely overlapping channels as it is for sRGB.
    """
    white = response.sum(axis=0)
    is_strongest = np.argmax(response / white, axis=-1) == np.arange(3)[:, None]
    primaries = is_strongest @ response
    return primaries if np.linalg.cond(primaries / white) < 100 else np.diag(white)


def corners(primaries: np.ndarray) -> np.ndarray:
    """Returns the colours at which to tabulate. Their shares of the primaries sum to 1."""
    first, last = (np.mgrid[:_SIDE, :_SIDE].reshape(2, -1) - _MARGIN) / _STEPS
    return (np.stack([first, 1 - first - last, last], axis=-1) @ primaries).astype(np.float32)


def where_smooth(values: np.ndarray) -> np.ndarray:
    """Returns the corners' spectra, with NaN where they bend too much to be interpolated."""
    grid = values.reshape(_SIDE, _SIDE, -1)
    padded = np.pad(grid, [(1, 1), (1, 1), (0, 0)], constant_values=np.nan)
    bend = np.zeros_like(grid)
    for row, column in ((0, 1), (1, 0), (0, 2)):  # The three directions of the triangles' sides.
        before, after = padded[row:, column:], padded[2 - row :, 2 - column :]
        difference = before[:_SIDE, :_SIDE] + after[:_SIDE, :_SIDE] - 2 * grid
        np.maximum(bend, np.abs(difference), out=bend)
    is_smooth = bend.max(axis=-1) <= _MAX_BEND * grid.max(axis=-1)
    return np.where(is_smooth.reshape(-1, 1), values, np.nan)


@dataclasses.dataclass(frozen=True, eq=False)
class Lut:
    """A lookup table from colours of shape (..., 3) to spectra of shape (..., bands).

    Attributes:
        values: The spectra of the `corners`, with NaN where a corner cannot be used.
        primaries: What `primaries_of` gives for the camera.
        uncompiled: Computes the colours that the table does not cover, or gives NaN for some.
        compiled: Computes the colours that remain after that.
    """

    values: Float[np.ndarray, "corners bands"]
    primaries: np.ndarray
    uncompiled: Lookup
    compiled: Lookup

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        from scipy.sparse import csr_array

        colours, bands = rgb.reshape(-1, 3), self.values.shape[-1]
        # A small block is part of a cube that is being written, usually in band-sequential order.
        is_block = len(colours) < MIN_PIXELS
        result = np.empty((len(colours), bands), np.float32, "F" if is_block else "C")
        is_missed = np.empty(len(result), bool)
        starts = 3 * np.arange(_CHUNK + 1, dtype=np.int32)
        to_shares = np.linalg.inv(self.primaries).astype(np.float32)
        for start in range(0, len(colours), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            weights, places = _locate(colours[chunk], to_shares)
            entries = weights.ravel(), places.ravel(), starts[: len(places) + 1]
            found = csr_array(entries, (len(places), len(self.values))) @ self.values
            result[chunk], is_missed[chunk] = found, np.isnan(found[:, 0])

        missed = np.flatnonzero(is_missed)
        missed = missed[np.isfinite(colours[missed]).all(axis=-1)]
        is_black = ~colours[missed].any(axis=-1)
        result[missed[is_black]], missed = 0, missed[~is_black]
        for lookup in (self.uncompiled, self._compiled_in_one_shape):
            for start in range(0, len(missed), _CHUNK):
                some = missed[start : start + _CHUNK]
                result[some] = lookup(colours[some])
            missed = missed[np.isnan(result[missed, 0])]
        return result.reshape(*rgb.shape[:-1], bands)

    def _compiled_in_one_shape(self, colours: np.ndarray) -> np.ndarray:
        filled = np.pad(colours, [(0, _CHUNK - len(colours)), (0, 0)])
        return self.compiled(filled)[: len(colours)]


@np.errstate(all="ignore")
def _locate(colours: np.ndarray, to_shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the weights of the three corners around each colour, NaN outside, and their rows."""
    red, green, blue = to_shares.T @ colours.T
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
