"""Downsamples a cube by averaging squares of pixels, so that it fits in a page."""

import itertools
import math

import numpy as np

from sissr_jax.cube import Cube

MAX_VALUES = 2**23
"""The maximum number of values in a page, which is 45 MB of text."""

MAX_SIDE = 2**14
"""The longest side of a picture that every browser draws."""


def fitting_step(height: int, width: int, values_per_pixel: int) -> int:
    """Returns the side of the smallest squares with which an image fits in a page."""
    pixels = max(MAX_VALUES // values_per_pixel, 1)
    steps = itertools.count(math.ceil(max(height, width) / MAX_SIDE))
    return next(n for n in steps if math.ceil(height / n) * math.ceil(width / n) <= pixels)


def reduced(cube: Cube, step: int) -> np.ndarray:
    """Averages the finite values in squares of `step` pixels. A square without any gives NaN."""
    height, width, bands = cube.data.shape
    shape = (math.ceil(height / step), math.ceil(width / step), bands)
    totals, counts = np.zeros(shape), np.zeros(shape)
    columns = np.arange(0, width, step)
    with np.errstate(invalid="ignore", over="ignore"):
        for start, block in cube.blocks():
            for row in range(start // step, math.ceil((start + len(block)) / step)):
                strip = block[max(row * step - start, 0) : (row + 1) * step - start]
                total, count = _sum_rows(strip)
                totals[row] += np.add.reduceat(total, columns)
                counts[row] += np.add.reduceat(count, columns)
        return (totals / counts).astype(np.float32)


def _sum_rows(strip: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sum and the count of the finite values in each column."""
    total = strip.sum(axis=0, dtype=np.promote_types(strip.dtype, np.float32))
    if np.isfinite(total).all():
        return total, np.full((len(total), 1), len(strip))
    known = np.isfinite(strip)
    return strip.sum(axis=0, dtype=float, where=known), known.sum(axis=0)
