"""Writes the cube of a photo, and measures how well it explains the photo."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from sissr_jax.files.cube import Rows
from sissr_jax.files.cubes import write_cube
from sissr_jax.files.models import Model
from sissr_jax.methods.consistency import TOLERANCE


class Fit(NamedTuple):
    """The cube projected back to RGB.

    Attributes:
        residual: The RMS of its difference from the photo, as a share of the photo's RMS.
        unmatched: The share of pixels that it does not reproduce.
    """

    residual: float
    unmatched: float


def write_reconstruction(model: Model, rgb: np.ndarray, path: Path, **options: Any) -> Fit:
    """Streams the cube of linear RGB to a file. The options are those of `write_cube`."""
    cube, response = model.cube(rgb), np.asarray(model.camera.response)
    sums = np.zeros((3, len(rgb)))

    def measure(spectra: np.ndarray, rows: slice) -> None:
        miss = (spectra @ response - rgb[rows]).astype(float)
        errors, signals = (np.einsum("...c,...c", x, x) for x in (miss, rgb[rows].astype(float)))
        wrong = (errors > TOLERANCE**2 * signals) & (signals > 0)
        sums[:, rows] = [x.sum(axis=-1) for x in (errors, signals, wrong)]

    def read(rows: slice) -> np.ndarray:  # Some formats ask for all rows at once.
        result = np.empty((rows.stop - rows.start, *cube.data.shape[1:]), np.float32)
        for start, block in cube.blocks(rows):
            result[start - rows.start :][: len(block)] = block
            measure(block, slice(start, start + len(block)))
            bar.update(len(block))
        return result

    with tqdm(desc=path.name, total=len(rgb), unit="row", leave=False, disable=None) as bar:
        watched = dataclasses.replace(cube, data=Rows(cube.data.shape, cube.data.dtype, read))
        write_cube(path, watched, **options)
    errors, signals, wrong = sums.sum(axis=-1)
    return Fit(float(np.sqrt(errors / (signals or 1))), float(wrong / (rgb.size // 3)))
