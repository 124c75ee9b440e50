"""Parses wavelengths in lists, in options and in names such as `leaf_450nm`."""

import logging
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.cube import MAX_BANDS, Cube
from sissr_jax.errors import InputError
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
NUMBER = r"\d+(?:\.\d+)?"
MICROMETRES = r"um|microns?|micromet(?:er|re)s?"
LENGTH_UNIT = rf"(?:nm|nanomet(?:er|re)s?|{MICROMETRES}|angstroms?)"
_UNIT = rf"{LENGTH_UNIT}|wavenumber|cm\^?-1|ghz"
_MEASURE = re.compile(
    rf"(?:({NUMBER}) ?- ?)?(\d+(?:[.,]\d+)?(?:e[-+]\d+)?)\.?[ _(\[-]{{0,2}}({_UNIT})(?![a-z])"
)
_EXPLICIT_WAVELENGTH = re.compile(
    rf"(?:^|\(|(?:wavelength|lambda|wl|wvl)(?:[ _(\[]+(?:nm|um))?[ _=:)\]]*)({NUMBER})\)?$"
)
_FRAME = re.compile(r"(img|dsc[fn]?|_mg|_dsc|dji|pict|gopr|^p)[ _-]?\d{4}|(frame|shot)[ _-]?\d")
_BAND_NUMBER = re.compile(r"(band|b|channel|ch|c|layer|slice)?[ _:#-]*[\d/:]*")


def in_nm(values: ArrayLike, unit: str = "") -> np.ndarray | None:
    """Returns a file's band centres in nm, or None if the values are not wavelengths.

    Without a unit, values under 30 are read as micrometres, and values under 0.001 as metres.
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
    if unit not in _NO_UNIT or are_indices(grid, unit):
        return None
    if grid.max() < 30:
        return in_nm(grid, "m" if grid.max() < 1e-3 else "um")
    return grid if grid.max() >= 100 else None


def one_in_nm(value: float, unit: str) -> float:
    """Returns a single value in nm, or 0 if it is not a wavelength."""
    nm = in_nm([value], unit)
    return 0.0 if nm is None else float(nm[0])


def are_indices(numbers: np.ndarray, unit: str) -> bool:
    """Returns whether numbers are all 0, or count up from 0 or 1 and have no real unit."""
    counts = numbers[0] in (0, 1) and np.all(np.diff(numbers) == 1)
    return not numbers.any() or bool(counts and unit.lower() in (*_NO_UNIT, "index"))


def are_consecutive(numbers: np.ndarray) -> bool:
    """Returns whether most of the numbers are one apart."""
    return bool(np.median(np.diff(np.sort(numbers))) == 1)


def plain_units(text: str) -> str:
    """Returns text in lower case, with unit symbols in ASCII."""
    text = unicodedata.normalize("NFKC", text).lower().replace("\N{MINUS SIGN}", "-")
    text = re.sub("å(ngstr.m)?", "angstrom", text)
    return re.sub("[μ\ufffd]+m", "um", text).strip()  # A µ in an old encoding arrives as U+FFFD.


def can_be_visible(cube: Cube) -> bool:
    """Returns whether a cube has 31 bands without wavelengths or names."""
    unlabelled = cube.wavelengths is None and cube.band_names is None
    return unlabelled and cube.data.shape[-1] == len(VISIBLE)


def parse_grid(text: str) -> np.ndarray:
    """Parses `FIRST:LAST:STEP` or a comma-separated list, in nm."""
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
    """Returns a cube's wavelengths. 31 bands without any are assumed to be 400-700 nm."""
    if can_be_visible(cube):
        logger.warning("%s has no wavelengths, so its 31 bands are taken as 400-700 nm.", name)
        return VISIBLE
    return cube.wavelengths


def required(cube: Cube, name: object, option: str = "--wavelengths") -> np.ndarray:
    """Like `known_or_assumed`, but a cube without wavelengths is an error."""
    if (wavelengths := known_or_assumed(cube, name)) is None:
        raise InputError(f"{name} has no wavelengths. Pass them with {option}.")
    return wavelengths


def has_unit(label: str) -> bool:
    """Returns whether a label contains a number with a unit of wavelength."""
    return bool(_MEASURE.search(plain_units(label)))


def labelled_wavelengths(labels: Sequence[str]) -> np.ndarray | None:
    """Returns the wavelengths in nm, if every label contains one."""
    texts = [plain_units(label) for label in labels]
    for column in zip(*map(_MEASURE.findall, texts), strict=False):
        centres = np.array([_centre(*measure) for measure in column])
        if len(set(centres)) > 1 or len(texts) == 1:  # A value that all labels share is not a band.
            return centres if (centres > 0).all() else None

    explicit = [match[1] for match in map(_EXPLICIT_WAVELENGTH.search, texts) if match]
    if len(explicit) == len(texts):
        numbers = np.array(explicit, float)
        if numbers.min() >= 200 and numbers.max() <= 2600:
            years = numbers.min() > 1900 and numbers.max() < 2100 and "." not in explicit[0]
            return None if years or _are_frames(texts, explicit) else numbers
        if (numbers % 1).any() and numbers.min() >= 0.2:
            return in_nm(numbers)

    for digits in reversed(number_columns(texts)):
        numbers = np.array(digits, float)
        longest = 2600 if (numbers % 10).any() else 15_000  # Thermal bands come in round numbers.
        if numbers.min() >= 200 and numbers.max() <= longest and not are_consecutive(numbers):
            return None if _are_frames(texts, digits) else numbers
    return None


def number_columns(labels: Sequence[str]) -> list[tuple[str, ...]]:
    """Returns the labels' first numbers, second numbers and so on, except those that all share."""
    found = [re.findall(NUMBER, label) for label in labels]
    if len({len(numbers) for numbers in found}) > 1:
        return []
    return [column for column in zip(*found, strict=True) if len(set(map(float, column))) > 1]


def descriptive_names(labels: Sequence[str]) -> np.ndarray | None:
    """Returns the labels, unless they only number the bands or give their wavelengths."""
    rest = (_MEASURE.sub("", plain_units(label)).strip(" ()") for label in labels)
    if all(_BAND_NUMBER.fullmatch(text) for text in rest):
        return None
    return np.array(labels, str)


def _centre(low: str, high: str, unit: str) -> float:
    value = float(high.replace(",", "."))
    if low and value / 2 < float(low) < value:  # A range, and not `band 1 - 450 nm`.
        value = (value + float(low)) / 2
    return one_in_nm(value, unit)


def _are_frames(texts: Sequence[str], digits: Sequence[str]) -> bool:
    """Returns whether numbers without a unit are a camera's frame numbers, not wavelengths."""
    steps = np.diff(np.sort(np.array(digits, float)))
    padded = any(number.startswith("0") for number in digits)
    if not steps.size:
        return padded
    if np.all(np.array(digits, float) % 5 == 0):
        return False
    return bool(_FRAME.search(texts[0]) or (padded and np.median(steps) < 5))
