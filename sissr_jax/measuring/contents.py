"""Tells whether the values of several cubes can be compared in one table."""

import logging
from collections.abc import Mapping

import numpy as np

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.files.tables.spectra import LARGEST_FRACTION

logger = logging.getLogger(__name__)

_CALIBRATED = "calibrated reflectance"
_RELATIVE = "uncalibrated reflectance, relative to a photo's white"
_COUNTS = "uncalibrated counts"
_UNKNOWN = "values of an unknown quantity"
_ALIKE = ({_CALIBRATED, "reflectance"}, {_COUNTS, _UNKNOWN})
_PERHAPS_ALIKE = ({_UNKNOWN, "reflectance"}, {_UNKNOWN, _COUNTS, "radiance"})


def content_of(cube: Cube, means: np.ndarray) -> str:
    """Says in words what a cube holds, given the mean spectra of some of its regions."""
    calibration = cube.notes.get("calibration", "")
    if cube.quantity == "reflectance" and calibration:
        return _RELATIVE if calibration.startswith("none") else _CALIBRATED
    if cube.quantity != "unknown":
        return cube.quantity
    return _COUNTS if np.mean(means > LARGEST_FRACTION) > 0.5 else _UNKNOWN


def check_contents(cubes: Mapping[str, str]) -> None:
    """Refuses a mix of quantities. `cubes` maps each `content_of` to the name of one such cube."""
    if len(cubes) < 2 or any(cubes.keys() <= group for group in _ALIKE):
        return
    mix = "; ".join(f"{name} holds {content}" for content, name in cubes.items())
    if not any(cubes.keys() <= group for group in _PERHAPS_ALIKE):
        raise InputError(
            f"These spectra cannot be compared: {mix}. Calibrate all cubes in the same way, or "
            "extract them separately."
        )
    logger.warning("Check that these spectra can be compared: %s.", mix)
