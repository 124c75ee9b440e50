"""Reads a table of spectra, with the wavelengths along a row or down a column."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.tables import SUMMARY, Grid, read_grid, to_array, transposed

_WORD = re.compile(r"(?!nan$|inf|n/?a$)[^\W\d]\D*", re.IGNORECASE)


class Spectra(NamedTuple):
    """Named spectra on rising wavelengths in nm. The values have shape (spectra, bands)."""

    names: list[str]
    wavelengths: np.ndarray
    values: np.ndarray


def read_spectra(path: str | os.PathLike[str]) -> Spectra:
    """Any usual separator, decimal commas, titles, comments and empty rows are understood."""
    path = Path(path)
    rows = read_grid(path)
    grids = (rows, transposed(rows))
    layouts = [(grid, at) for grid in grids if (at := _wavelength_axis(grid)) is not None]
    if not layouts:
        raise InputError(
            f"{path} has no wavelengths. Put them, in nm, in order and each once, in the header "
            "row or in the first column."
        )
    if len(layouts) > 1:
        raise InputError(
            f"In {path} both a row and a column could be the wavelengths. Scale the values to "
            "under 100."
        )
    return _extract(path, *layouts[0])


def _wavelength_axis(grid: Grid) -> int | None:
    """Finds the first line of three or more plausible wavelengths, if they are in order."""
    for index, cells in enumerate(grid[:60]):
        numbers = np.array([cell.number for cell in cells if cell.number is not None])
        if len(numbers) >= 3 and numbers.min() >= 100 and numbers.max() <= 30_000:
            steps = np.diff(numbers)
            return index if (steps > 0).all() or (steps < 0).all() else None
    return None


def _extract(path: Path, grid: Grid, axis: int) -> Spectra:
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
            raise InputError(f"{path}, line {line}: {head.text!r} is no wavelength. Mend it.")

    names, table = [], []
    for cells in body:
        labels = [cell.text for cell in cells[: places[0]] if cell.text]
        picked = [cells[i] for i in places]
        if all(cell.number is None for cell in picked) or any(map(SUMMARY.fullmatch, labels)):
            continue
        if [cell.text for cell in picked] == [heads[i].text for i in places]:
            continue  # The wavelengths again, as where two files were joined.
        for cell, head in zip(picked, (heads[i] for i in places), strict=True):
            if cell.number is None:
                raise InputError(
                    f"{path}, line {max(head.line, cell.line, cells[0].line)}: the value at "
                    f"{head.text} is {cell.text!r}, not a number. Fill it in or remove it."
                )
        names.append(labels[-1] if labels else "")
        table.append(picked)
    if not table:
        raise InputError(f"{path} has wavelengths but no spectra. Add them after the wavelengths.")
    wavelengths = np.array([heads[i].number for i in places], float)
    order = np.argsort(wavelengths)
    return Spectra(names, wavelengths[order], to_array(path, table)[:, order])
