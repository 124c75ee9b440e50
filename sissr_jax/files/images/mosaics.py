"""Interpolation within the mosaic of a colour filter array."""

import numpy as np

from sissr_jax.errors import InputError

_WEIGHTS = np.outer([1, 2, 1], [1, 2, 1])


def demosaic(mosaic: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """Demosaics bilinearly, as LibRaw does, but in floats.

    Args:
        mosaic: The samples, with a border of one sample on each side.
        pattern: The repeating tile of colour indices, from the first sample inside the border.
    """
    (down, across), colours = pattern.shape, pattern.max() + 1
    height, width = mosaic.shape[0] - 2, mosaic.shape[1] - 2
    around = np.pad(pattern, 1, mode="wrap")
    channels = np.empty((height, width, colours), np.float32)
    for row, column, colour in np.ndindex(down, across, colours):
        weights = _WEIGHTS * (around[row : row + 3, column : column + 3] == colour)
        if not weights.any():
            raise InputError("Its colour filter pattern is not supported. Save it as a linear DNG.")
        places = [(1, 1)] if weights[1, 1] else np.argwhere(weights).tolist()
        total = sum(weights[y, x] for y, x in places)
        channels[row::down, column::across, colour] = sum(
            mosaic[row + y : height + y : down, column + x : width + x : across]
            * np.float32(weights[y, x] / total)
            for y, x in places
        )
    return channels


def with_border(start: int, stop: int, size: int, period: int) -> np.ndarray:
    """Returns the indices from `start - 1` to `stop`. Past the edge, the same colour stands in."""
    indices = np.arange(start - 1, stop + 1)
    return indices + period * (indices < 0) - period * (indices >= size)


def fix_bad_pixels(mosaic: np.ndarray, bad: np.ndarray) -> None:
    """Replaces each bad sample of a Bayer mosaic by the mean of good neighbours of its colour."""
    rows, columns = np.nonzero(bad)
    sums, counts = np.zeros((2, len(rows)))
    for down, across in 2 * np.argwhere(_WEIGHTS) - 2:
        y, x = rows + down, columns + across
        inside = (y >= 0) & (y < bad.shape[0]) & (x >= 0) & (x < bad.shape[1])
        y, x = np.where(inside, y, rows), np.where(inside, x, columns)
        sums += np.where(bad[y, x], 0, mosaic[y, x])
        counts += ~bad[y, x]
    mosaic[rows, columns] = np.where(counts, sums / np.maximum(counts, 1), mosaic[rows, columns])
