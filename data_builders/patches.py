"""Simulated scenes that need no download, painted with measured reflectances."""

import functools
from pathlib import Path

import numpy as np
import scipy.ndimage
import tensorflow_datasets as tfds

from sissr_jax.colour_tables import reflectances
from sissr_jax.cube import Cube

from .base import SPLITS, CubeBuilder, Scene

SIDE = 64
SHAPES = 14
SCENES = {"train": 96, "validation": 8, "test": 8}


class Patches(CubeBuilder):
    """Simulated 64x64 scenes of textured, shaded shapes. The splits share no reflectance."""

    def files(self) -> list[Path]:
        return []

    def scenes(self, downloads: tfds.download.DownloadManager) -> dict[str, list[Scene]]:
        return {
            split: [
                Scene(
                    f"{split}_{i:03}", functools.partial(paint, (SPLITS.index(split), i), palette)
                )
                for i in range(SCENES[split])
            ]
            for split, palette in palettes().items()
        }


def palettes() -> dict[str, np.ndarray]:
    """Splits the reflectances: of every seven, five train, one validates and one tests."""
    spectra = np.maximum(reflectances(), 0)
    place = np.arange(len(spectra)) % 7
    return dict(
        zip(SPLITS, (spectra[place < 5], spectra[place == 5], spectra[place == 6]), strict=True)
    )


def paint(seed: tuple[int, ...], palette: np.ndarray) -> Cube:
    """Returns one scene. Each pixel is a reflectance of the palette times a brightness."""
    # Unlike numpy's newer generators, this one promises the same stream in every version.
    random = np.random.RandomState(seed)
    y, x = np.mgrid[:SIDE, :SIDE] / SIDE

    def noise(grain: float) -> np.ndarray:
        field = scipy.ndimage.gaussian_filter(random.standard_normal((SIDE, SIDE)), grain)
        return np.tanh(field / field.std())

    material, shade = np.full((SIDE, SIDE), random.randint(len(palette))), np.ones((SIDE, SIDE))
    for _ in range(SHAPES):
        dx, dy, turn = x - random.rand(), y - random.rand(), random.uniform(0, np.pi)
        u = (dx * np.cos(turn) + dy * np.sin(turn)) / random.uniform(0.08, 0.25)
        v = (dy * np.cos(turn) - dx * np.sin(turn)) / random.uniform(0.08, 0.25)
        if random.rand() < 0.5:  # A ball, darker towards its rim.
            inside, form = u**2 + v**2 < 1, 1 - 0.5 * (u**2 + v**2)
        else:  # A tilted, striped tile.
            inside = np.maximum(abs(u), abs(v)) < 1
            form = 0.8 + 0.1 * u + random.uniform(0, 0.1) * np.sin(random.uniform(4, 12) * v)
        material[inside], shade[inside] = random.randint(len(palette)), form[inside]
    light = (0.75 + 0.25 * noise(SIDE / 5)) * (0.94 + 0.06 * noise(0.8))
    return Cube(palette[material] * (shade * light)[..., None])
