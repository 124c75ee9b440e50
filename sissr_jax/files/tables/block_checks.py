"""Finds the damaged cells in and around a block of spectra."""

import difflib
import logging
import re

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.tables.cells import Cell, Grid, is_word
from sissr_jax.files.tables.wavelength_axis import Axis

logger = logging.getLogger(__name__)


def line_error(
    source: str, cell: Cell, cause: str, remedy: str = "Fix it or remove it."
) -> InputError:
    """Returns the error for a fault on a cell's line."""
    return InputError(f"{source}, line {cell.line}: {cause}. {remedy}")


def line_warning(source: str, cell: Cell, finding: str) -> None:
    """Warns of something on a cell's line."""
    logger.warning("%s, line %d: %s.", source, cell.line, finding)


def numbers_at(rows: Grid, places: np.ndarray) -> np.ndarray:
    """Returns the numbers at these places of each row, with NaN for any other cell."""
    return np.array([[row[place].number for place in places] for row in rows], float)


def check_neighbours(source: str, axis: Axis, part: np.ndarray, rows: Grid) -> None:
    """Refuses a cell among or next to the wavelengths that looks like a damaged one of them."""
    heads, places = axis.grid[axis.position], axis.places[part]
    steps = np.abs(np.diff(axis.wavelengths[part]))
    # In a header row, a cell too many moves the values beyond the end of the header.
    beyond = [len(heads) - 1] if axis.is_row and not heads[-1].text else []
    around = {*range(max(places[0] - 1, 0), min(places[-1] + 2, len(heads))), *beyond}
    for place in sorted(around.difference(axis.places)):
        cell, after = heads[place], int(np.searchsorted(places, place))
        values = [row[place] for row in rows if row[place].number is not None]
        labels = [row[place] for row in axis.grid[: axis.position + 1] if row[place].text]
        if 0 < after < len(places):  # A note may stand between two bands, but not in a gap.
            others = np.delete(steps, after - 1)[max(after - 2, 0) : after]
            is_gap = bool(labels) and steps[after - 1] > 1.5 * others.min()
            is_damaged = is_gap or cell.number is not None
        else:
            end, inner = part[:2] if after == 0 else part[:-3:-1]
            is_damaged = _continues(axis, labels, end, inner)
            if place == len(heads) - 1 and not axis.is_row and labels:
                is_damaged |= labels[0].number is not None  # The file is cut short.
            if not is_damaged and _has_like_values(rows, place, *axis.places[[end, inner]]):
                line_warning(
                    source, cell, f"{cell.text!r} is no wavelength, so its values are left out"
                )
            may_number_spectra = after == 0 and cell.text in ("", "#") and not axis.is_stated
            if may_number_spectra and all(value.text.isdigit() for value in values):
                values = []
        if is_damaged and cell.number is not None and not values:
            raise _no_number(source, cell, rows[0][place])
        if values and not cell.text:
            raise line_error(source, values[0], f"the value {values[0].text} has no wavelength")
        if is_damaged or (values and not is_word(cell.text)):
            raise line_error(source, cell, f"{(labels or [cell])[-1].text!r} is no wavelength")


def _continues(axis: Axis, labels: list[Cell], end: int, inner: int) -> bool:
    """Tells whether some text holds the wavelength that would follow these two bands."""
    text, nm = " ".join(cell.text for cell in labels), axis.wavelengths
    if axis.words and difflib.SequenceMatcher(None, text, axis.label(end).text).ratio() > 0.8:
        return True
    numbers = np.array(re.findall(r"\d+(?:\.\d+)?", text), float)
    numbers *= 1000 if re.match(r"\D*\d[.,]", axis.label(end).text) else 1  # Micrometres.
    steps_beyond = (numbers - nm[end]) / (nm[end] - nm[inner])
    return not axis.is_row and bool(np.any(np.abs(steps_beyond - 1) < 0.25))


def _has_like_values(rows: Grid, place: int, end: int, inner: int) -> bool:
    """Tells whether the numbers at a place carry on every spectrum."""
    own, last, before = numbers_at(rows, np.array([place, end, inner])).T
    return bool(np.all(np.abs(own - last) <= 3 * np.abs(last - before) + 0.1 * np.abs(last)))


def check_values(source: str, axis: Axis, cells: list[Cell]) -> None:
    """Refuses a spectrum that lacks a number for some wavelength."""
    lacking = [i for i, cell in enumerate(cells) if cell.number is None]
    if lacking and len(cells) - len(lacking) == 1 and not axis.is_row:
        stray = next(cell for cell in cells if cell.number is not None)
        raise line_error(source, stray, "it has more values than the other lines")
    if lacking:
        raise _no_number(source, axis.label(lacking[0]), cells[lacking[0]])


def _no_number(source: str, label: Cell, cell: Cell) -> InputError:
    return line_error(source, cell, f"the value at {label.text} is {cell.text!r}, not a number")
