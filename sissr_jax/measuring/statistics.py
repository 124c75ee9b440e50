"""What a cube holds, gathered a few rows at a time."""

from typing import NamedTuple

import numpy as np

from sissr_jax.cube import Cube

DARK = 0.01
"""A pixel is dark if all its bands are under this share of the cube's largest value."""


class Statistics(NamedTuple):
    """The range of the finite values, and shares from 0 to 1. Infinities count as NaN."""

    minimum: float
    maximum: float
    zeros: float
    negatives: float
    nan: float
    dark_pixels: float

    def __str__(self) -> str:
        return (
            f"{self.minimum:.4g} to {self.maximum:.4g}; {self.zeros:.2%} zero, "
            f"{self.negatives:.2%} negative, {self.nan:.2%} NaN; {self.dark_pixels:.2%} dark pixels"
        )


def statistics(cube: Cube) -> Statistics:
    """Describes the good bands. It reads them twice, since what is dark depends on the maximum."""
    good = cube.good
    if good.any() and not good.all():
        cube = cube.mapped(lambda x: x[..., good], wavelengths=None)
    low, high, counts = np.nan, np.nan, np.zeros(3)
    for _, block in cube.blocks():
        values = block[np.isfinite(block)] if block.dtype.kind == "f" else block
        if values.size:
            low, high = np.fmin(low, float(values.min())), np.fmax(high, float(values.max()))
        signs = np.count_nonzero(values == 0), np.count_nonzero(values < 0)
        counts += np.array([*signs, block.size - values.size])
    dark = sum(np.count_nonzero(b.max(axis=-1) <= DARK * high) for _, b in cube.blocks())
    height, width, bands = cube.data.shape
    zeros, negatives, nan = (counts / (height * width * bands)).tolist()
    return Statistics(
        float(low), float(high), zeros, negatives, nan, float(dark / (height * width))
    )
