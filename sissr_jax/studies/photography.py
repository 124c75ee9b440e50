"""Photographs a cube of any size with a simulated camera."""

from typing import NamedTuple

import jax
import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.cube import Cube
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.scenarios import Scenario, simulate


class Photograph(NamedTuple):
    """Linear RGB, the cube's value that became white, and the share of pixels beyond white."""

    rgb: np.ndarray
    white: float
    clipped: float


def white_level(rgb: np.ndarray, percentile: float = 99.9) -> float:
    """Returns a percentile of the known pixels' largest channel, or 1 if that is not positive."""
    level = np.nanpercentile(np.max(rgb, axis=-1), percentile)
    return float(level) if level > 0 else 1.0


def photograph(
    cube: Cube, camera: Camera, scenario: Scenario, white: float | None, seed: int, *, clips: bool
) -> Photograph:
    """Simulates an image. A pixel with NaN in a band that the camera sees is black.

    A `white` of None exposes by `white_level`. `clips` says that the image will be stored clipped.
    """
    response = np.asarray(camera.response)
    seen = response.any(axis=-1)
    rgb = np.concatenate([block[..., seen] @ response[seen] for _, block in cube.blocks()])
    rgb = np.where(np.isfinite(rgb).all(axis=-1, keepdims=True), rgb, 0).astype(np.float32)
    white = white or white_level(rgb)
    clipped = float(np.mean(rgb.max(axis=-1) > 1.0001 * white)) * (
        clips or scenario.name != "ideal"
    )
    if clipped > 0.5 and white == 1:
        raise InputError(
            f"{clipped:.0%} of the pixels are over 1 and would be clipped. Use --white auto, or "
            "give the cube's value for white."
        )
    through = Camera(np.arange(3), np.eye(3, dtype=np.float32))
    image = simulate(jax.random.key(seed), rgb / np.float32(white), through, scenario)
    return Photograph(np.asarray(image), white, clipped)
