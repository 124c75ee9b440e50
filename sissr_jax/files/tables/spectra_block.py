"""Reads the block of spectra beside a table's wavelengths, and checks it for damaged cells."""

import difflib
import itertools
import logging
import re
from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.tables.cells import (
    MISSING,
    SUMMARY,
    Cell,
    Grid,
    OtherContentError,
    Table,
    is_word,
    line_error,
    to_array,
)
from sissr_jax.files.tables.cgats import unpaired
from sissr_jax.files.tables.wavelength_axis import (
    MAX_NM,
    MIN_NM,
    Axis,
    find_axis,
    heading_of,
    in_order,
    names_other_axis,
    names_wavelengths,
)
from sissr_jax.physics.bands import covered

logger = logging.getLogger(__name__)

_DETECTORS_OVERLAP = 0.25  # A block that repeats at most this fraction continues the others.


class Block(NamedTuple):
    """Spectra on increasing wavelengths. `rows` holds their cells, as in the axis's grid."""

    table: Table
    axis: Axis
    rows: Grid
    wavelengths: np.ndarray
    values: np.ndarray


def read_block(table: Table) -> Block:
    """Returns the spectra beside the wavelengths, and ignores the cells around them."""
    table = unpaired(table)
    source, axis = table.source, find_axis(table)
    parts, rows = _parts(source, axis), _spectra(source, axis)
    for part in parts:
        _check_neighbours(source, axis, part, rows)
    cells = [[row[place] for place in axis.places] for row in rows]
    for spectrum in cells:
        _check_values(source, axis, spectrum)
    for row in table.comments:
        if sum(cell.number is not None for cell in row) >= min(len(rows), len(axis.places)):
            _line_warning(source, row[0], "it starts with #, so its numbers are ignored")
    return Block(table, axis, rows, *_merged(source, axis, parts, to_array(source, cells)))


def _parts(source: str, axis: Axis) -> list[np.ndarray]:
    """Splits the wavelengths where they start again."""
    nm, labels = axis.wavelengths, [axis.label(i) for i in range(len(axis.places))]
    for label, wavelength in zip(labels, nm, strict=True):
        if not MIN_NM <= wavelength <= MAX_NM:
            raise line_error(source, label, f"{label.text!r} is not a wavelength")
    steps = np.diff(nm)
    starts = np.flatnonzero(steps * np.median(steps) <= 0) + 1
    parts = np.split(np.arange(len(nm)), starts)
    for start, (before, after) in zip(starts, itertools.pairwise(parts), strict=True):
        if min(len(before), len(after)) < 3 or covered(nm[before[:-1]], nm[after]).sum() < 2:
            cause = f"the wavelength {labels[start].text} follows {labels[start - 1].text}"
            raise line_error(source, labels[start], cause, "List them in order, without repeats.")
    return parts


def _spectra(source: str, axis: Axis) -> Grid:
    """Returns the grid's rows that hold a spectrum: those after the wavelengths, or else before."""
    before, after = axis.grid[: axis.position], axis.grid[axis.position + 1 :]
    if rows := _spectra_among(source, axis, after):
        for row, values in zip(before, _numbers_at(before, axis.places), strict=True):
            if np.ptp(values) > 0 and not in_order(values):
                finding = "a series of numbers precedes the wavelengths, and is ignored"
                _line_warning(source, row[axis.places[0]], finding)
    elif not (rows := _spectra_among(source, axis, before)):
        raise OtherContentError(f"{source} has wavelengths but no spectra. Add the values.")
    return rows


def _spectra_among(source: str, axis: Axis, grid: Grid) -> Grid:
    numbers, start = _numbers_at(grid, axis.places), axis.places[0]
    (repeat,) = _numbers_at([axis.grid[axis.position]], axis.places)
    filled = [i for i, values in enumerate(numbers) if np.isnan(values).mean() <= 0.5]
    last = max(filled, default=-1)
    patterns = {_label_pattern(heading_of(grid[i][:start])) for i in filled}
    rows, has_ended = [], False
    for i, row in enumerate(grid):
        values, heading = numbers[i][~np.isnan(numbers[i])], heading_of(row[:start])
        is_summary = any(SUMMARY.fullmatch(cell.text) for cell in row[:start])
        is_other_axis = names_other_axis(heading) and (in_order(values) or "fwhm" in heading)
        if not values.size:
            has_ended |= i > last >= 0
            is_expected = i < last or _label_pattern(heading) in patterns
            _report_empty(source, axis, row, is_expected)
        elif is_summary or is_other_axis or np.array_equal(values, repeat):
            continue
        elif _are_wavelengths(values, heading, axis):
            cause = f"other wavelengths start at {row[start].text}, besides those before"
            raise line_error(source, row[start], cause, "Put each set in a separate file.")
        elif has_ended:  # A few numbers beyond a marker or an empty column.
            _line_warning(source, row[start], "the numbers beyond the spectra are ignored")
        else:
            rows.append(row)
    return rows


def _label_pattern(heading: str) -> str:
    """Returns what labels such as `band 4` and `band 5` have in common."""
    return re.sub(r"\d+", "#", heading)


def _are_wavelengths(numbers: np.ndarray, heading: str, axis: Axis) -> bool:
    if not in_order(numbers):
        return False
    if names_wavelengths(heading) and numbers.min() >= MIN_NM:
        return True
    ends = numbers[[0, -1]] * (1000 if names_wavelengths(heading) else 1)
    return np.allclose(np.sort(ends), [axis.wavelengths.min(), axis.wavelengths.max()], rtol=0.15)


def _report_empty(source: str, axis: Axis, row: list[Cell], is_expected: bool) -> None:
    """Reports a spectrum whose numbers are missing, but accepts notes and columns of words."""
    texts, name = [row[i].text for i in axis.places], heading_of(row[: axis.places[0]])
    separators = re.findall(r"\d[ ,;|\t]+(?=[-.\d])", " ".join(cell.text for cell in row))
    if axis.is_row and len(separators) >= len(texts) - 1:
        raise line_error(source, row[0], "its numbers are all in one cell", "Use one separator.")
    if all(map(MISSING.fullmatch, texts)) or (is_expected and name and not any(texts)):
        _line_warning(source, row[axis.places[0]], f"{name!r} has no values, and is ignored")


def _merged(
    source: str, axis: Axis, parts: list[np.ndarray], values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the finest of several blocks, which the others must repeat."""
    nm = axis.wavelengths
    steps = [np.median(np.abs(np.diff(nm[part]))) for part in parts]
    (fine_step, fine), *others = sorted(zip(steps, parts, strict=True), key=lambda pair: pair[0])
    kept, merged = fine, [fine]
    for step, part in others:
        # A coarser sample may be any mean of the finer ones around it.
        reach, tolerance = (step, 0.02) if step >= 1.5 * fine_step else (0, 1e-6)
        margin = tolerance * np.abs(values[:, fine]).max(axis=1)
        repeats = np.any([covered(nm[block], nm[part]) for block in merged], axis=0)
        is_other_detector = reach and repeats.mean() <= _DETECTORS_OVERLAP
        for i in [] if is_other_detector else part[repeats | (not reach)]:
            near = values[:, kept[np.abs(nm[kept] - nm[i]) <= reach]]
            low, high = near.min(axis=1, initial=np.inf), near.max(axis=1, initial=-np.inf)
            if np.any((values[:, i] < low - margin) | (values[:, i] > high + margin)):
                label, other = axis.label(i), axis.label(fine[0])
                cause = f"the values at {label.text} disagree with the block from line {other.line}"
                raise line_error(source, label, cause, "Keep one block, or put them side by side.")
        kept, merged = np.append(kept, part[~repeats]), [*merged, part]
    order = kept[np.argsort(nm[kept])]
    return nm[order], values[:, order]


def _line_warning(source: str, cell: Cell, finding: str) -> None:
    logger.warning("%s, line %d: %s.", source, cell.line, finding)


def _numbers_at(rows: Grid, places: np.ndarray) -> np.ndarray:
    return np.array([[row[place].number for place in places] for row in rows], float)


def _check_neighbours(source: str, axis: Axis, part: np.ndarray, rows: Grid) -> None:
    """Raises an error for a cell beside the wavelengths that looks like a damaged wavelength."""
    heads, places = axis.grid[axis.position], axis.places[part]
    steps = np.abs(np.diff(axis.wavelengths[part]))
    # In a header row, a cell too many moves the values beyond the end of the header.
    beyond = [len(heads) - 1] if axis.is_row and not heads[-1].text else []
    around = {*range(max(places[0] - 1, 0), min(places[-1] + 2, len(heads))), *beyond}
    for place in sorted(around.difference(axis.places)):
        cell, after = heads[place], int(np.searchsorted(places, place))
        values = [row[place] for row in rows if row[place].number is not None]
        labels = [row[place] for row in axis.grid[: axis.position + 1] if row[place].text]
        if 0 < after < len(places):  # A note may be between two bands, but not in a gap.
            others = np.delete(steps, after - 1)[max(after - 2, 0) : after]
            is_gap = bool(labels) and steps[after - 1] > 1.5 * others.min()
            is_damaged = is_gap or cell.number is not None
        else:
            end, inner = part[:2] if after == 0 else part[:-3:-1]
            is_damaged = _continues(axis, labels, end, inner)
            if place == len(heads) - 1 and not axis.is_row and labels:
                is_damaged |= labels[0].number is not None  # The file is truncated.
            if not is_damaged and _has_similar_values(rows, place, *axis.places[[end, inner]]):
                finding = f"{cell.text!r} is not a wavelength, so its values are ignored"
                _line_warning(source, cell, finding)
            may_number_spectra = after == 0 and cell.text in ("", "#") and not axis.is_stated
            if may_number_spectra and all(value.text.isdigit() for value in values):
                values = []
        if is_damaged and cell.number is not None and not values:
            raise _no_number(source, cell, rows[0][place])
        if values and not cell.text:
            raise line_error(source, values[0], f"the value {values[0].text} has no wavelength")
        if is_damaged or (values and not is_word(cell.text)):
            raise line_error(source, cell, f"{(labels or [cell])[-1].text!r} is not a wavelength")


def _continues(axis: Axis, labels: list[Cell], end: int, inner: int) -> bool:
    """Returns whether the labels contain the wavelength that would follow two bands."""
    text, nm = " ".join(cell.text for cell in labels), axis.wavelengths
    if axis.words and difflib.SequenceMatcher(None, text, axis.label(end).text).ratio() > 0.8:
        return True
    numbers = np.array(re.findall(r"\d+(?:\.\d+)?", text), float)
    numbers *= 1000 if re.match(r"\D*\d[.,]", axis.label(end).text) else 1  # Micrometres.
    steps_beyond = (numbers - nm[end]) / (nm[end] - nm[inner])
    return not axis.is_row and bool(np.any(np.abs(steps_beyond - 1) < 0.25))


def _has_similar_values(rows: Grid, place: int, end: int, inner: int) -> bool:
    """Returns whether the numbers at a position continue every spectrum."""
    values, last, before = _numbers_at(rows, np.array([place, end, inner])).T
    return bool(np.all(np.abs(values - last) <= 3 * np.abs(last - before) + 0.1 * np.abs(last)))


def _check_values(source: str, axis: Axis, cells: list[Cell]) -> None:
    missing = [i for i, cell in enumerate(cells) if cell.number is None]
    if missing and len(cells) - len(missing) == 1 and not axis.is_row:
        stray = next(cell for cell in cells if cell.number is not None)
        raise line_error(source, stray, "it has more values than the other lines")
    if missing:
        raise _no_number(source, axis.label(missing[0]), cells[missing[0]])


def _no_number(source: str, label: Cell, cell: Cell) -> InputError:
    return line_error(source, cell, f"the value at {label.text} is {cell.text!r}, not a number")
