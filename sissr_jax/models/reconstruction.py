"""Writes the cube of a photo, and measures how well it explains the photo."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from sissr_jax.files.cube import Rows
from sissr_jax.files.cubes import write_cube
from sissr_jax.files.images import recorded_camera
from sissr_jax.files.model_encodings import guarded
from sissr_jax.files.photos import Photo, read_photo
from sissr_jax.methods.consistency import MATCH_TOLERANCE
from sissr_jax.models import Model
from sissr_jax.physics.bands import same_bands
from sissr_jax.physics.camera import Camera

_SMOOTH_NM = 60.0


class Misfit(NamedTuple):
    """The cube projected back to RGB.

    Attributes:
        residual: The RMS of its difference from the photo, as a share of the photo's RMS.
        unmatched: The share of pixels that it does not reproduce.
        unknown: The number of pixels that are not finite in the photo, and count in neither.
    """

    residual: float
    unmatched: float
    unknown: int = 0


def read_for(model: Model, path: Path) -> Photo:
    """Reads a photo as a model expects it. One simulated for another camera is converted."""
    source = recorded_camera(path)
    if source is None:
        return read_photo(path, guarded(model.encoding, model.camera))
    photo = read_photo(path, "declared")
    if _are_alike(source, model.camera):
        return photo
    rgb = photo.rgb @ _conversion(source, model.camera).astype(np.float32)
    return Photo(rgb, "another camera's linear RGB, converted to the model's", photo.clipped)


def _are_alike(first: Camera, second: Camera) -> bool:
    if not same_bands(first.wavelengths, second.wavelengths):
        return False
    one, other = (np.asarray(c.response) / np.sum(c.response) for c in (first, second))
    return np.allclose(one, other, rtol=0, atol=1e-5)


def _conversion(source: Camera, target: Camera) -> np.ndarray:
    """Returns the matrix between two cameras that is best for smooth spectra, and keeps grey."""

    def covariance(first: Camera, second: Camera) -> np.ndarray:
        distance = np.abs(np.subtract.outer(first.wavelengths, second.wavelengths)) / _SMOOTH_NM
        prior = 1e4 + (1 + distance) * np.exp(-distance)  # Any level, and a Matern process on it.
        return np.asarray(first.response).T @ prior @ np.asarray(second.response)

    return np.linalg.lstsq(covariance(source, source), covariance(source, target))[0]


def write_reconstruction(
    model: Model,
    rgb: np.ndarray,
    path: Path,
    *,
    force: bool = False,
    mat_version: str | None = None,
) -> Misfit:
    """Streams the cube of linear RGB to a file. The options are those of `write_cube`."""
    cube, response = model.cube(rgb), np.asarray(model.camera.response)
    sums = np.zeros((4, len(rgb)))

    def measure(spectra: np.ndarray, rows: slice) -> None:
        miss = (spectra @ response - rgb[rows]).astype(float)
        errors, signals = (np.einsum("...c,...c", x, x) for x in (miss, rgb[rows].astype(float)))
        known = np.isfinite(signals)
        wrong = (errors > MATCH_TOLERANCE**2 * signals) & (signals > 0)
        sums[:, rows] = [x.sum(axis=-1, where=known) for x in (errors, signals, wrong, known)]

    def read(rows: slice) -> np.ndarray:  # Some formats ask for all rows at once.
        result = np.empty((rows.stop - rows.start, *cube.data.shape[1:]), np.float32)
        for start, block in cube.blocks(rows):
            result[start - rows.start :][: len(block)] = block
            measure(block, slice(start, start + len(block)))
            bar.update(len(block))
        return result

    with tqdm(desc=path.name, total=len(rgb), unit="row", leave=False, disable=None) as bar:
        watched = dataclasses.replace(cube, data=Rows(cube.data.shape, cube.data.dtype, read))
        write_cube(path, watched, force=force, mat_version=mat_version)
    errors, signals, wrong, known = sums.sum(axis=-1)
    residual = float(np.sqrt(errors / (signals or 1)))
    return Misfit(residual, float(wrong / (known or 1)), int(rgb.size // 3 - known))
