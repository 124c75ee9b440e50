import functools

import numpy as np
from sissr_jax.data_builders.base import CubeBuilder, Scene

import sissr_jax


def read(path):
    return sissr_jax.Cube(np.load(path) / 4095)


class Listed(CubeBuilder):
    """Arrays of 12-bit counts, (H, W, 16), with a list of scene names for each split."""

    wavelengths = np.arange(400.0, 701, 20)

    def files(self):
        return [*self.source.glob("*.txt"), *self.source.glob("*.npy")]

    def scenes(self, downloads):
        return {
            split: [
                Scene(name, functools.partial(read, self.source / f"{name}.npy"))
                for name in (self.source / f"{split}.txt").read_text().split()
            ]
            for split in ("train", "validation", "test")
        }
