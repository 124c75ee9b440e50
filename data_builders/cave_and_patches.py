"""What the shipped model learns from: CAVE, and the simulated `patches` scenes."""

import functools

import numpy as np
import tensorflow_datasets as tfds

from sissr_jax.files.cube import Cube

from .base import SPLITS, Scene
from .cave import Cave
from .patches import SCENES, paint, palettes


class CaveAndPatches(Cave):
    """Each split of CAVE, followed by that of `patches` on sheets of up to 16 scenes.

    Every other sheet comes again with all its pixels equally bright, as a colour chart under a
    close look is, so that a dark material is also seen as the brightest thing in view.
    """

    def scenes(self, downloads: tfds.download.DownloadManager) -> dict[str, list[Scene]]:
        splits = super().scenes(downloads)
        for split, palette in palettes().items():
            seeds = [(SPLITS.index(split), i) for i in range(SCENES[split])]
            for number, start in enumerate(range(0, len(seeds), 16)):
                read = functools.partial(_sheet, seeds[start : start + 16], palette)
                splits[split].append(Scene(f"patches_{split}_{number}", read))
                if number % 2 == 0:
                    even = functools.partial(read, even=True)
                    splits[split].append(Scene(f"patches_{split}_{number}_even", even))
        return splits


def _sheet(seeds: list[tuple[int, int]], palette: np.ndarray, *, even: bool = False) -> Cube:
    if even:
        palette = palette / palette[:, 3:24].mean(axis=-1, keepdims=True)  # From 430 to 630 nm.
    scenes = [paint(seed, palette).data for seed in seeds]
    return Cube(np.vstack([np.hstack(scenes[i : i + 4]) for i in range(0, len(scenes), 4)]))
