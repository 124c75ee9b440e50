"""Reads a table of spectra, with the wavelengths along a row or down a column."""

import os
import re
from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.cells import (
    SUMMARY,
    Cell,
    Grid,
    OtherContentError,
    Table,
    to_array,
    to_cell,
    transposed,
)
from sissr_jax.files.tables import read_table

_WORD = re.compile(r"(?!nan$|inf|n/?a$)[^\W\d]\D*", re.IGNORECASE)
_AXIS_NAME = re.compile(r"(wave|wellenl|lambda|λ|wl\b).*|\W*nm\W*", re.IGNORECASE)
_SPECTRAL_FIELD = re.compile(
    r"(?:(?:spectral|spectrum|spec|r)[_ ]?(?:nm|dec|pct)?|nm)[_ ]?"
    r"((?:[2-9]|[12]\d)\d\d(?:[.,]\d+)?)(?:_?nm)?",  # 200 to 2999 nm
    re.IGNORECASE,
)
_HEADER_LINES = 200
LARGEST_FRACTION = 3.0
"""Instruments' values that go above this are on a scale such as percent. Fluorescence passes 1."""


class SpectraTable(NamedTuple):
    """Named spectra on rising wavelengths in nm. The values have shape (spectra, bands)."""

    names: list[str]
    wavelengths: np.ndarray
    values: np.ndarray


def read_spectra(path: str | os.PathLike[str]) -> SpectraTable:
    """Reads text, CGATS or a workbook. `FILE:SHEET` chooses among several tables."""
    return read_table(path, spectra_of)


def spectra_of(table: Table) -> SpectraTable:
    """Finds the wavelengths in a table, and the spectra beside them."""
    for index, row in enumerate(table.rows[:_HEADER_LINES]):
        if len(_spectral_fields(row)) >= 3:
            return _as_fractions(_from_fields(table, index), table, row)
        if "SPECTRAL_NM" in (cell.text for cell in row[:-1]):
            return _as_fractions(_from_pairs(table, index), table, row)

    grids = (table.rows, transposed(table.rows))
    layouts = [(grid, at) for grid in grids if (at := _wavelength_axis(grid)) is not None]
    if not layouts:
        raise OtherContentError(
            f"{table.source} has no wavelengths. Put them, in nm, in order and each once, in the "
            "header row or in the first column."
        )
    if len(layouts) > 1:
        raise InputError(
            f"In {table.source} both a row and a column could be the wavelengths. Scale the "
            "values to under 100."
        )
    return _extract(table.source, *layouts[0])


def _spectral_fields(row: list[Cell]) -> dict[int, Cell]:
    """Returns the wavelength in each name like `SPECTRAL_NM380`, `SPEC_380`, `nm380` or `R_380`."""
    if any(_AXIS_NAME.fullmatch(cell.text) for cell in row):
        return {}  # Beside a column of wavelengths, R401 is the name of a sample.
    matches = enumerate(_SPECTRAL_FIELD.fullmatch(cell.text) for cell in row)
    return {i: to_cell(match[1], row[i].line) for i, match in matches if match}


def _from_fields(table: Table, header: int) -> SpectraTable:
    heads, *body = table.rows[header:]
    bands = _spectral_fields(heads)
    if len({band.number for band in bands.values()}) < len(bands):
        raise InputError(f"{table.source} has a wavelength twice. Keep one set of spectral fields.")
    grid = [[Cell("name"), *bands.values()]]
    grid += [[_name(heads, row), *(row[i] for i in bands)] for row in body]
    spectra = _extract(table.source, grid, 0)

    # Argyll rounds the fields' names to whole nm, and declares the true range.
    first, last = (_keyword(table, f"SPECTRAL_{end}_NM") for end in ("START", "END"))
    declared = np.linspace(first, last, len(bands))
    if np.allclose(declared, spectra.wavelengths, rtol=0, atol=0.51):
        return spectra._replace(wavelengths=declared)
    return spectra


def _from_pairs(table: Table, header: int) -> SpectraTable:
    """Reads `SPECTRAL_NM` columns with the value after each, in one row a sample or in many."""
    heads, *body = table.rows[header:]
    places = [i for i, head in enumerate(heads[:-1]) if head.text == "SPECTRAL_NM"]
    samples: list[tuple[Cell, dict[float | None, Cell]]] = []
    for row in body:
        for i in places:
            if not samples or row[i].number in samples[-1][1]:
                samples.append((_name(heads, row), {}))
            samples[-1][1][row[i].number] = row[i + 1]
    bands = list(dict.fromkeys(band for _, values in samples for band in values))
    if len(bands) < 3 or None in bands:
        raise InputError(f"{table.source} lacks wavelengths under SPECTRAL_NM. Fill them in.")
    grid = [[Cell("name"), *(Cell(str(band), number=band) for band in bands)]]
    grid += [[name, *(values.get(band, Cell()) for band in bands)] for name, values in samples]
    return _extract(table.source, grid, 0)


def _name(heads: list[Cell], row: list[Cell]) -> Cell:
    for word in ("name", "loc", "id"):
        for head, cell in zip(heads, row, strict=True):
            if word in head.text.lower() and cell.text:
                return Cell(cell.text, cell.line)
    return row[0] if row[0].number is None else Cell(line=row[0].line)


def _as_fractions(spectra: SpectraTable, table: Table, heads: list[Cell]) -> SpectraTable:
    """Divides by the declared scale. Without one, instruments write fractions or percent."""
    percent = any("_PCT" in head.text for head in heads) or spectra.values.max() > LARGEST_FRACTION
    scale = _keyword(table, "SPECTRAL_NORM") or (100 if percent else 1)
    return spectra._replace(values=spectra.values / scale)


def _keyword(table: Table, name: str) -> float:
    return to_cell(table.keywords.get(name, ""), 0).number or 0.0


def _wavelength_axis(grid: Grid) -> int | None:
    """Finds the first line of three or more plausible wavelengths, if they are in order."""
    for index, cells in enumerate(grid[:_HEADER_LINES]):
        numbers = np.array([cell.number for cell in cells if cell.number is not None])
        if len(numbers) >= 3 and numbers.min() >= 100 and numbers.max() <= 30_000:
            steps = np.diff(numbers)
            return index if (steps > 0).all() or (steps < 0).all() else None
    return None


def _extract(source: str, grid: Grid, axis: int) -> SpectraTable:
    heads = grid[axis]
    places = [i for i, cell in enumerate(heads) if cell.number is not None]
    after = any(cells[i].number is not None for cells in grid[axis + 1 :] for i in places)
    body = grid[axis + 1 :] if after else grid[:axis]
    for place in range(max(places[0] - 1, 0), min(places[-1] + 2, len(heads))):
        head, values = heads[place], [row[place] for row in body if row[place].number is not None]
        # Next to the wavelengths, a named column or a count is something else, and no fault.
        other = _WORD.fullmatch(head.text) or all(cell.text.isdigit() for cell in values)
        if head.number is None and values and (places[0] < place < places[-1] or not other):
            line = head.line or values[0].line
            raise InputError(f"{source}, line {line}: {head.text!r} is no wavelength. Mend it.")

    label_places = [i for i in range(places[0]) if heads[i].text not in ("x", "y", "pixels")]
    names, table = [], []
    for cells in body:
        labels = [cells[i].text for i in label_places if cells[i].text]
        picked = [cells[i] for i in places]
        if all(cell.number is None for cell in picked) or any(map(SUMMARY.fullmatch, labels)):
            continue
        if [cell.text for cell in picked] == [heads[i].text for i in places]:
            continue  # The wavelengths again, as where two files were joined.
        for cell, head in zip(picked, (heads[i] for i in places), strict=True):
            if cell.number is None:
                raise InputError(
                    f"{source}, line {max(head.line, cell.line, cells[0].line)}: the value at "
                    f"{head.text} is {cell.text!r}, not a number. Fill it in or remove it."
                )
        names.append(labels)
        table.append(picked)
    if not table:
        raise OtherContentError(f"{source} has wavelengths but no spectra. Add them beside those.")
    wavelengths = np.array([heads[i].number for i in places], float)
    order = np.argsort(wavelengths)
    return SpectraTable(_distinct(names), wavelengths[order], to_array(source, table)[:, order])


def _distinct(labels: list[list[str]]) -> list[str]:
    """Names each spectrum by its last label, but not by one that all have, such as a unit."""
    common = set(labels[0]).intersection(*labels) if len(labels) > 1 else set()
    return [next((text for text in own[::-1] if text not in common), "") for own in labels]
