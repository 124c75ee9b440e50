"""The simulated data set that the stored runs were trained on."""

import functools

import numpy as np
from sissr_jax.data_builders.base import CubeBuilder, Scene

from sissr_jax import Cube

NUMBERS = {"train": (0, 1, 2), "validation": (3,), "test": (4,)}


def waves(number):
    """Every value is a multiple of 1/64, so the cubes are the same bytes on any machine."""
    row, column, band = np.indices((12, 12, 31))
    phase = (number + 3) * (row // 3) + 5 * (column // 3) + band + 7 * number
    return Cube(np.float32(4 + np.abs(phase % 48 - 24) + (row + column) // 2) / 64)


class Waves(CubeBuilder):
    """Five scenes of triangular waves."""

    def files(self):
        return []

    def scenes(self, downloads):
        return {
            split: [Scene(f"wave_{n}", functools.partial(waves, n)) for n in numbers]
            for split, numbers in NUMBERS.items()
        }
