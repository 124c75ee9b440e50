"""Wavelengths as files and users write them."""

import logging

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.errors import InputError
from sissr_jax.files.cube import MAX_BANDS, Cube
from sissr_jax.physics.bands import VISIBLE

logger = logging.getLogger(__name__)

_NM_IN = {"nm": 1, "nan": 1, "um": 1e3, "µm": 1e3, "μm": 1e3, "mic": 1e3, "mm": 1e6, "mil": 1e6}
_NM_IN |= {"cm": 1e7, "cen": 1e7, "m": 1e9, "met": 1e9, "ang": 0.1}


def in_nm(values: ArrayLike, unit: str = "") -> np.ndarray | None:
    """Returns a file's band centres in nm, or None if they merely number the bands.

    Without a unit, values under 30 are micrometres.
    """
    grid, unit = np.asarray(values, float).ravel(), unit.strip().lower()
    if unit == "wavenumber":
        return 1e7 / grid
    if factor := _NM_IN.get(unit[:3]):
        return grid if factor == 1 else np.round(grid * factor, 6)
    if unit == "index" or not grid.size or (grid[0] in (0, 1) and np.all(np.diff(grid) == 1)):
        return None
    return np.round(grid * 1e3, 6) if grid.max() < 30 else grid


def parse_grid(text: str) -> np.ndarray:
    """Reads `FIRST:LAST:STEP` or a list, in nm."""
    try:
        numbers = np.array(text.replace(":", ",").split(","), float)
        if ":" in text:
            first, last, step = numbers
            if not (step > 0 and 0 <= (last - first) / step < MAX_BANDS):
                raise ValueError(text)
            return first + step * np.arange(int((last - first) / step + 1e-6) + 1)
    except ValueError:
        raise InputError(
            f"Cannot read the wavelengths {text!r}. Write them like 400:700:10 or 450,550,650."
        ) from None
    return numbers


def known_or_assumed(cube: Cube, name: object) -> np.ndarray | None:
    """Returns a cube's wavelengths. 31 bands without any are taken as the usual ones, aloud."""
    if cube.wavelengths is None and cube.data.shape[-1] == len(VISIBLE):
        logger.info("No wavelengths are given for %s: its 31 bands are taken as 400-700 nm.", name)
        return VISIBLE
    return cube.wavelengths


def required(cube: Cube, name: object, option: str = "--wavelengths") -> np.ndarray:
    """Like `known_or_assumed`, but a cube without wavelengths is an error."""
    if (wavelengths := known_or_assumed(cube, name)) is None:
        raise InputError(f"{name} has no wavelengths. Give them with {option}.")
    return wavelengths
