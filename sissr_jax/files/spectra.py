"""Reads tables of spectra, as instruments and spreadsheets save them."""

import csv
import dataclasses
import itertools
import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.errors import InputError

MAX_BYTES = 2**26
_SEPARATORS = ";\t,| "
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)\s*(nm|%)?", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Spectra:
    """Named spectra on rising wavelengths in nm. The values have shape (spectra, bands)."""

    names: list[str]
    wavelengths: np.ndarray
    values: np.ndarray

    def at(self, wavelengths: ArrayLike) -> np.ndarray:
        """Returns the values at other wavelengths, linearly between the known ones."""
        wanted, known = np.asarray(wavelengths, float), self.wavelengths
        if wanted.min() < known[0] or wanted.max() > known[-1]:
            raise InputError(
                f"The table covers {known[0]:g}-{known[-1]:g} nm, but {wanted.min():g}-"
                f"{wanted.max():g} nm are needed. Use one that covers them."
            )
        return np.stack([np.interp(wanted, known, row) for row in self.values])


class _Cell(NamedTuple):
    text: str = ""
    line: int = 0
    number: float | None = None


def read_spectra(path: str | os.PathLike[str]) -> Spectra:
    """Reads a UTF-8 table with the wavelengths along a row or down a column.

    Any usual separator, decimal commas, titles, comments and empty rows are understood.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Use fewer spectra.")
    try:
        rows = _split(path.read_text(encoding="utf-8-sig").splitlines())
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path} is not a UTF-8 text table. Save it as 'CSV UTF-8'.") from error

    columns = [list(cells) for cells in itertools.zip_longest(*rows, fillvalue=_Cell())]
    rows = [list(cells) for cells in zip(*columns, strict=True)]
    layouts = [(grid, at) for grid in (rows, columns) if (at := _wavelength_axis(grid)) is not None]
    if not layouts:
        raise InputError(
            f"{path} has no wavelengths. Put them, in nm and in order, in the header row or in "
            "the first column."
        )
    if len(layouts) > 1:
        raise InputError(
            f"In {path} both a row and a column could be the wavelengths. Scale the values to "
            "under 100."
        )
    return _extract(path, *layouts[0])


def _split(lines: list[str]) -> list[list[_Cell]]:
    def parse(separator: str, count: int | None = None) -> list[list[_Cell]]:
        reader = csv.reader(lines[:count], delimiter=separator, skipinitialspace=True)
        rows = ([_cell(text.strip(), reader.line_num) for text in row] for row in reader)
        return [row for row in rows if any(cell.text for cell in row)]

    def numeric_text(separator: str) -> float:
        rows = parse(separator, 60)
        lengths = [(len(c.text), c.number is not None) for row in rows for c in row if len(row) > 1]
        return sum(length + 1 for length, numeric in lengths if numeric)

    return parse(max(_SEPARATORS, key=numeric_text))


def _cell(text: str, line: int) -> _Cell:
    if not (match := _NUMBER.fullmatch(text.replace("\N{MINUS SIGN}", "-"))):
        return _Cell(text, line)
    return _Cell(text, line, float(match[1].replace(",", ".")) / (100 if match[2] == "%" else 1))


def _wavelength_axis(grid: list[list[_Cell]]) -> int | None:
    """Finds the first line of three or more plausible wavelengths in order."""
    for index, cells in enumerate(grid[:60]):
        numbers = np.array([cell.number for cell in cells if cell.number is not None])
        if len(numbers) >= 3 and numbers.min() >= 100 and numbers.max() <= 30_000:
            steps = np.diff(numbers)
            return index if (steps > 0).all() or (steps < 0).all() else None
    return None


def _extract(path: Path, grid: list[list[_Cell]], axis: int) -> Spectra:
    places = [i for i, cell in enumerate(grid[axis]) if cell.number is not None]
    for cell in grid[axis][places[0] : places[-1]]:
        if cell.number is None and cell.text and not cell.text.startswith("#"):
            raise InputError(f"{path}, line {cell.line}: {cell.text!r} is no wavelength. Mend it.")

    names, table = [], []
    for cells in grid[axis + 1 :]:
        labels = [cell.text for cell in cells[: places[0]] if cell.text]
        picked = [cells[i] for i in places]
        if all(cell.number is None for cell in picked) or any(map(_SUMMARY.fullmatch, labels)):
            continue
        if [cell.text for cell in picked] == [grid[axis][i].text for i in places]:
            continue  # The wavelengths again, as where two files were joined.
        for cell, wavelength in zip(picked, (grid[axis][i] for i in places), strict=True):
            if cell.number is None:
                line = max(wavelength.line, cell.line, cells[0].line)
                raise InputError(
                    f"{path}, line {line}: the value at {wavelength.text} is {cell.text!r}, not a "
                    "number. Fill it in or remove that spectrum."
                )
        names.append(labels[-1] if labels else "")
        table.append(picked)
    if not table:
        raise InputError(f"{path} has wavelengths but no spectra. Add them after the wavelengths.")

    commas = [cell for cells in table for cell in cells if "," in cell.text]
    if commas and any("." in cell.text for cells in table for cell in cells):
        raise InputError(
            f"{path}, line {commas[0].line}: {commas[0].text!r} has a comma where other numbers "
            "have a point. Use one decimal mark, and no thousands separator."
        )
    wavelengths = np.array([grid[axis][i].number for i in places], float)
    order = np.argsort(wavelengths)
    values = np.array([[cell.number for cell in cells] for cells in table], float)
    return Spectra(names, wavelengths[order], values[:, order])
