"""Simulates a camera's image of a cube of any size."""

import logging
from typing import NamedTuple

import jax
import numpy as np

from sissr_jax.cube import MAX_INTERPOLATED, Cube
from sissr_jax.errors import InputError
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.scenarios import Scenario, simulate

logger = logging.getLogger(__name__)


class SimulatedImage(NamedTuple):
    """The channels, the cube's value that became white, and the fraction of pixels above white."""

    rgb: np.ndarray
    white: float
    clipped: float


def white_level(rgb: np.ndarray, percentile: float = 99.9) -> float:
    """Returns a percentile of the known pixels' largest channel, or 1 if that is not positive."""
    level = np.nanpercentile(np.max(rgb, axis=-1), percentile)
    return float(level) if level > 0 else 1.0


def simulate_image(
    cube: Cube, camera: Camera, scenario: Scenario, white: float | None, seed: int, *, clips: bool
) -> SimulatedImage:
    """Simulates an image. Bad and NaN bands are interpolated; a pixel with many NaN is black.

    If `white` is None, it is set by `white_level`. `clips` says that the file will clip the image.
    """
    rgb = _project(cube.interpolated("the cube", np.asarray(camera.response)), camera)
    white = white or white_level(rgb)
    rgb = np.nan_to_num(rgb, copy=False)
    can_clip = clips or scenario.name != "ideal"
    clipped = float(np.mean(rgb.max(axis=-1) > 1.0001 * white)) if can_clip else 0.0
    if clipped > 0.5 and white == 1:
        raise InputError(
            f"{clipped:.0%} of the pixels are over 1 and would be clipped. Use --white auto, or "
            "pass the cube's value for white."
        )
    through = Camera(np.arange(camera.channels), np.eye(camera.channels, dtype=np.float32))
    image = simulate(jax.random.key(seed), rgb / np.float32(white), through, scenario)
    return SimulatedImage(np.asarray(image), white, clipped)


def _project(cube: Cube, camera: Camera) -> np.ndarray:
    """Returns the camera's signal, which is NaN where too little of a spectrum is known."""
    wavelengths, response = (np.asarray(part) for part in camera)
    seen = np.array([band for band in np.argsort(wavelengths) if response[band].any()])
    wavelengths, response = wavelengths[seen], response[seen]
    weights = np.abs(response) / np.abs(response).sum(axis=0)
    strips, filled = [], 0
    for _, block in cube.blocks():
        spectra = block[..., seen]
        unknown = ~np.isfinite(spectra)
        if (partial := unknown.any(axis=-1)).any():
            usable = (unknown @ weights).max(axis=-1) <= MAX_INTERPOLATED
            spectra[partial & usable] = _filled(spectra[partial & usable], wavelengths)
            spectra[~usable] = np.nan
            filled += int(np.sum(partial & usable))
        strips.append((spectra @ response).astype(np.float32))

    rgb = np.concatenate(strips)
    lost = np.isnan(rgb[..., 0])
    if lost.all():
        raise InputError(
            "Every pixel is NaN in many of the camera's bands. Fill those bands, or use another "
            "camera."
        )
    if filled:
        logger.warning("In %d pixels, NaN bands were filled in from their neighbours.", filled)
    if lost.any():
        logger.warning("%d pixels are black: they are NaN in the camera's bands.", lost.sum())
    return rgb


def _filled(spectra: np.ndarray, wavelengths: np.ndarray) -> np.ndarray:
    """Interpolates linearly between each row's known bands, and repeats the first and last."""
    known, count = np.isfinite(spectra), len(wavelengths)
    below = np.maximum.accumulate(np.where(known, np.arange(count), -1), axis=1)
    above = np.minimum.accumulate(np.where(known, np.arange(count), count)[:, ::-1], axis=1)
    above = above[:, ::-1]
    below, above = np.where(below < 0, above, below), np.where(above == count, below, above)
    span = wavelengths[above] - wavelengths[below]
    share = (wavelengths - wavelengths[below]) / np.where(span > 0, span, np.inf)
    low, high = (np.take_along_axis(spectra, index, axis=1) for index in (below, above))
    return low + share * (high - low)
