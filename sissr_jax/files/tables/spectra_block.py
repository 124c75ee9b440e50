"""Reads the block of numbers that a run of wavelengths labels, and refuses a damaged one."""

import itertools
import re
from typing import NamedTuple

import numpy as np

from sissr_jax.files.tables.block_checks import (
    check_neighbours,
    check_values,
    line_error,
    line_warning,
    numbers_at,
)
from sissr_jax.files.tables.cells import (
    MISSING,
    SUMMARY,
    Cell,
    Grid,
    OtherContentError,
    Table,
    to_array,
)
from sissr_jax.files.tables.cgats import unpaired
from sissr_jax.files.tables.labels import heading_of, names_other_axis, names_wavelengths
from sissr_jax.files.tables.wavelength_axis import LIMITS, Axis, find_axis, in_order
from sissr_jax.physics.bands import covered

_DETECTORS_OVERLAP = 0.25  # A block that repeats no more than this share continues the others.


class Block(NamedTuple):
    """Spectra on rising wavelengths. `rows` has each one's cells, as the axis's grid holds them."""

    table: Table
    axis: Axis
    rows: Grid
    wavelengths: np.ndarray
    values: np.ndarray


def read_block(table: Table) -> Block:
    """Returns the spectra beside the wavelengths. What is around them is not read."""
    table = unpaired(table)
    source, axis = table.source, find_axis(table)
    parts, rows = _parts(source, axis), _spectra(source, axis)
    for part in parts:
        check_neighbours(source, axis, part, rows)
    cells = [[row[place] for place in axis.places] for row in rows]
    for own in cells:
        check_values(source, axis, own)
    for row in table.comments:
        if sum(cell.number is not None for cell in row) >= min(len(rows), len(axis.places)):
            line_warning(source, row[0], "it starts with #, so its numbers are left out")
    return Block(table, axis, rows, *_merged(source, axis, parts, to_array(source, cells)))


def _parts(source: str, axis: Axis) -> list[np.ndarray]:
    """Splits the wavelengths where they start again."""
    nm, labels = axis.wavelengths, [axis.label(i) for i in range(len(axis.places))]
    for label, wavelength in zip(labels, nm, strict=True):
        if not LIMITS[0] <= wavelength <= LIMITS[1]:
            raise line_error(source, label, f"{label.text!r} is no wavelength")
    steps = np.diff(nm)
    starts = np.flatnonzero(steps * np.median(steps) <= 0) + 1
    parts = np.split(np.arange(len(nm)), starts)
    for start, (before, after) in zip(starts, itertools.pairwise(parts), strict=True):
        if min(len(before), len(after)) < 3 or covered(nm[before[:-1]], nm[after]).sum() < 2:
            cause = f"the wavelength {labels[start].text} follows {labels[start - 1].text}"
            raise line_error(source, labels[start], cause, "Give them in order, and each once.")
    return parts


def _spectra(source: str, axis: Axis) -> Grid:
    """Returns the grid's rows that hold a spectrum: those after the wavelengths, or else before."""
    before, after = axis.grid[: axis.position], axis.grid[axis.position + 1 :]
    if rows := _spectra_among(source, axis, after):
        for row, own in zip(before, numbers_at(before, axis.places), strict=True):
            if np.ptp(own) > 0 and not in_order(own):
                finding = "a series of numbers precedes the wavelengths, and is left out"
                line_warning(source, row[axis.places[0]], finding)
    elif not (rows := _spectra_among(source, axis, before)):
        raise OtherContentError(f"{source} has wavelengths but no spectra. Add them beside those.")
    return rows


def _spectra_among(source: str, axis: Axis, grid: Grid) -> Grid:
    numbers, start = numbers_at(grid, axis.places), axis.places[0]
    (repeat,) = numbers_at([axis.grid[axis.position]], axis.places)
    last = max((i for i, own in enumerate(numbers) if np.isnan(own).mean() <= 0.5), default=-1)
    rows, has_ended = [], False
    for i, row in enumerate(grid):
        own, heading = numbers[i][~np.isnan(numbers[i])], heading_of(row[:start])
        is_summary = any(SUMMARY.fullmatch(cell.text) for cell in row[:start])
        is_other_axis = names_other_axis(heading) and (in_order(own) or "fwhm" in heading)
        if not own.size:
            has_ended |= i > last >= 0
            _report_empty(source, axis, row, is_inside=i < last)
        elif is_summary or is_other_axis or np.array_equal(own, repeat):
            continue
        elif _are_wavelengths(own, heading, axis):
            cause = f"other wavelengths start at {row[start].text}, besides those before"
            raise line_error(source, row[start], cause, "Put each set in a file of its own.")
        elif has_ended:  # A few numbers beyond a marker or an empty column.
            line_warning(source, row[start], "the numbers beyond the spectra are left out")
        else:
            rows.append(row)
    return rows


def _are_wavelengths(numbers: np.ndarray, heading: str, axis: Axis) -> bool:
    if not in_order(numbers):
        return False
    if names_wavelengths(heading) and numbers.min() >= LIMITS[0]:
        return True
    ends = numbers[[0, -1]] * (1000 if names_wavelengths(heading) else 1)
    return np.allclose(np.sort(ends), [axis.wavelengths.min(), axis.wavelengths.max()], rtol=0.15)


def _report_empty(source: str, axis: Axis, row: list[Cell], is_inside: bool) -> None:
    """Lets notes and columns of words pass, but not a spectrum whose numbers are lost."""
    texts, name = [row[i].text for i in axis.places], heading_of(row[: axis.places[0]])
    separators = re.findall(r"\d[ ,;|\t]+(?=[-.\d])", " ".join(cell.text for cell in row))
    if axis.is_row and len(separators) >= len(texts) - 1:
        raise line_error(source, row[0], "its numbers are all in one cell", "Use one separator.")
    if all(map(MISSING.fullmatch, texts)) or (is_inside and name and not any(texts)):
        line_warning(source, row[axis.places[0]], f"{name!r} has no values, and is left out")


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
        repeats = np.any([covered(nm[own], nm[part]) for own in merged], axis=0)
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
