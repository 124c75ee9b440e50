"""Finds wavelengths in what bands are called: `Band 3 (551.0 Nanometers)`, `leaf_450nm`."""

import re
from collections.abc import Sequence

import numpy as np

from sissr_jax.files.wavelengths import in_nm, plain_units

NUMBER = r"\d+(?:\.\d+)?"
_UNIT = r"nm|nanomet(?:er|re)s?|um|microns?|micromet(?:er|re)s?|angstroms?|wavenumber|cm\^?-1|ghz"
_MEASURE = re.compile(
    rf"(?:({NUMBER}) ?- ?)?(\d+(?:[.,]\d+)?(?:e[-+]\d+)?)\.?[ _(\[-]{{0,2}}({_UNIT})(?![a-z])"
)
_SAID_OUTRIGHT = re.compile(
    rf"(?:^|\(|(?:wavelength|lambda|wl|wvl)(?:[ _(\[]+(?:nm|um))?[ _=:)\]]*)({NUMBER})\)?$"
)
_FRAME = re.compile(r"(img|dsc[fn]?|_mg|_dsc|dji|pict|gopr|^p)[ _-]?\d{4}|(frame|shot)[ _-]?\d")
_MERE_NUMBER = re.compile(r"(band|b|channel|ch|c|layer|slice)?[ _:#-]*[\d/:]*")


def has_unit(label: str) -> bool:
    """Tells whether a label holds a number with a unit of wavelength."""
    return bool(_MEASURE.search(plain_units(label)))


def labelled_wavelengths(labels: Sequence[str]) -> np.ndarray | None:
    """Returns the wavelengths in nm, if every label holds one."""
    texts = [plain_units(label) for label in labels]
    for column in zip(*map(_MEASURE.findall, texts), strict=False):
        centres = np.array([_centre(*measure) for measure in column])
        if len(set(centres)) > 1 or len(texts) == 1:  # The same in all is no band's own.
            return centres if (centres > 0).all() else None

    outright = [match[1] for match in map(_SAID_OUTRIGHT.search, texts) if match]
    if len(outright) == len(texts):
        numbers = np.array(outright, float)
        if numbers.min() >= 200 and numbers.max() <= 2600:
            years = numbers.min() > 1900 and numbers.max() < 2100 and "." not in outright[0]
            return None if years or _are_frames(texts, outright) else numbers
        if (numbers % 1).any() and numbers.min() >= 0.2:
            return in_nm(numbers)

    for digits in reversed(number_columns(texts)):
        numbers = np.array(digits, float)
        counted = np.median(np.diff(np.sort(numbers))) == 1
        longest = 2600 if (numbers % 10).any() else 15_000  # Thermal bands come in round numbers.
        if numbers.min() >= 200 and numbers.max() <= longest and not counted:
            return None if _are_frames(texts, digits) else numbers
    return None


def number_columns(labels: Sequence[str]) -> list[tuple[str, ...]]:
    """Returns the first numbers of the labels, the second ones and so on, where they differ."""
    found = [re.findall(NUMBER, label) for label in labels]
    if len({len(numbers) for numbers in found}) > 1:
        return []
    return [column for column in zip(*found, strict=True) if len(set(map(float, column))) > 1]


def telling_names(labels: Sequence[str]) -> np.ndarray | None:
    """Returns the labels, unless they only number the bands or give their wavelengths."""
    rest = (_MEASURE.sub("", plain_units(label)).strip(" ()") for label in labels)
    if all(_MERE_NUMBER.fullmatch(text) for text in rest):
        return None
    return np.array(labels, str)


def _centre(low: str, high: str, unit: str) -> float:
    value = float(high.replace(",", "."))
    if low and value / 2 < float(low) < value:  # A range, and not `band 1 - 450 nm`.
        value = (value + float(low)) / 2
    centre = in_nm([value], unit) if value else None
    return 0.0 if centre is None else float(centre[0])


def _are_frames(texts: Sequence[str], digits: Sequence[str]) -> bool:
    """Tells a camera's file numbers from wavelengths without a unit."""
    steps = np.diff(np.sort(np.array(digits, float)))
    padded = any(number.startswith("0") for number in digits)
    if not steps.size:
        return padded
    if np.all(np.array(digits, float) % 5 == 0):
        return False
    return bool(_FRAME.search(texts[0]) or (padded and np.median(steps) < 5))
