"""Wavelengths as files and users write them."""

import logging
import re
import unicodedata

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.errors import InputError
from sissr_jax.files.cube import MAX_BANDS, Cube
from sissr_jax.physics.bands import VISIBLE

logger = logging.getLogger(__name__)

_LIGHT_SPEED = 299_792_458e9  # In nm/s.
_NM_IN = {
    "nm|nanomet(er|re)s?": 1.0,
    "um|microns?|micromet(er|re)s?": 1e3,
    "mm|millimet(er|re)s?": 1e6,
    "cm|centimet(er|re)s?": 1e7,
    "m|met(er|re)s?": 1e9,
    "angstroms?": 0.1,
}
_NM_OVER = {
    r"wavenumbers?|cm(\^|\*\*)?\(?-1\)?|1/cm": 1e7,
    "ev": 1239.841984,
    "hz": _LIGHT_SPEED,
    "mhz": _LIGHT_SPEED / 1e6,
    "ghz": _LIGHT_SPEED / 1e9,
    "thz": _LIGHT_SPEED / 1e12,
}
_NO_UNIT = ("", "unknown", "<unspecified>", "none", "1", "-")


def in_nm(values: ArrayLike, unit: str = "") -> np.ndarray | None:
    """Returns a file's band centres in nm, or None if they number the bands or are no wavelengths.

    Without a unit, values under 30 are micrometres, and those under 0.001 metres.
    """
    grid, unit = np.asarray(values, float).ravel(), plain_units(unit).replace(" ", "").strip("[]")
    if not grid.any():
        return None
    for pattern, factor in _NM_IN.items():
        if re.fullmatch(pattern, unit):
            return grid if factor == 1 else np.round(grid * factor, 6)
    for pattern, constant in _NM_OVER.items():
        if re.fullmatch(pattern, unit):
            return constant / grid
    if unit not in _NO_UNIT or counts_from_start(grid):
        return None
    if grid.max() < 30:
        return in_nm(grid, "m" if grid.max() < 1e-3 else "um")
    return grid if grid.max() >= 100 else None


def counts_from_start(numbers: np.ndarray) -> bool:
    """Tells whether numbers are 0, 1, 2, ... or 1, 2, 3, ..."""
    return bool(numbers[0] in (0, 1) and np.all(np.diff(numbers) == 1))


def plain_units(text: str) -> str:
    """Returns text in lower case, with the signs of units in ASCII."""
    text = unicodedata.normalize("NFKC", text).lower().replace("\N{MINUS SIGN}", "-")
    text = re.sub("å(ngstr.m)?", "angstrom", text)
    return re.sub("[μ\ufffd]+m", "um", text).strip()  # A µ in an old encoding arrives as U+FFFD.


def can_be_visible(cube: Cube) -> bool:
    """Tells whether a cube has 31 bands, of which its file says nothing."""
    unsaid = cube.wavelengths is None and cube.band_names is None
    return unsaid and cube.data.shape[-1] == len(VISIBLE)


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
    if can_be_visible(cube):
        logger.info("No wavelengths are given for %s: its 31 bands are taken as 400-700 nm.", name)
        return VISIBLE
    return cube.wavelengths


def required(cube: Cube, name: object, option: str = "--wavelengths") -> np.ndarray:
    """Like `known_or_assumed`, but a cube without wavelengths is an error."""
    if (wavelengths := known_or_assumed(cube, name)) is None:
        raise InputError(f"{name} has no wavelengths. Give them with {option}.")
    return wavelengths
