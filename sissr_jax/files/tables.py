"""Splits a text table into cells, as instruments and spreadsheets save it."""

import csv
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError

MAX_BYTES = 2**25
_SEPARATORS = ";\t,| "
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)\s*(nm|%)?", re.IGNORECASE)
SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)
"""The label of a row or column that a spreadsheet's user computed from the others."""


class Cell(NamedTuple):
    """A cell's text, its line in the file, and its value if it is a number."""

    text: str = ""
    line: int = 0
    number: float | None = None


Grid = list[list[Cell]]


def read_grid(path: Path) -> Grid:
    """Returns the rows that hold anything but a comment, filled up to one length."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Use fewer spectra.")

    def split(lines: list[str], separator: str) -> Grid:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = ([_cell(text.strip(), reader.line_num) for text in row] for row in reader)
        return [row for row in rows if any(cell.text for cell in row)]

    def numeric_text(separator: str) -> int:
        cells = (cell for row in split(lines[:60], separator) if len(row) > 1 for cell in row)
        return sum(len(cell.text) + 1 for cell in cells if cell.number is not None)

    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        rows = split(lines, max(_SEPARATORS, key=numeric_text))
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path} is not a UTF-8 text table. Save it as 'CSV UTF-8'.") from error
    if len(rows) * max(map(len, rows), default=0) > MAX_BYTES:
        raise InputError(f"{path} has over {MAX_BYTES:,} cells. Use fewer spectra.")
    # A comment may be the header, so it is only dropped once the numbers have begun.
    start = next((i for i, row in enumerate(rows) if _is_data(row)), 0)
    rows = rows[:start] + [row for row in rows[start:] if not row[0].text.startswith("#")]
    return transposed(transposed(rows))


def transposed(grid: Grid) -> Grid:
    """Returns the columns of a grid."""
    return [list(cells) for cells in itertools.zip_longest(*grid, fillvalue=Cell())]


def to_array(path: Path, table: Sequence[Sequence[Cell]]) -> np.ndarray:
    """Returns the numbers of cells that all have one, if they agree on the decimal mark."""
    commas = [cell for cells in table for cell in cells if "," in cell.text]
    if commas and any("." in cell.text for cells in table for cell in cells):
        raise InputError(
            f"{path}, line {commas[0].line}: {commas[0].text!r} has a comma where other numbers "
            "have a point. Use one decimal mark, and no thousands separator."
        )
    return np.array([[cell.number for cell in cells] for cells in table], float)


def _is_data(row: list[Cell]) -> bool:
    return not row[0].text.startswith("#") and sum(cell.number is not None for cell in row) > 1


def _cell(text: str, line: int) -> Cell:
    if not (match := _NUMBER.fullmatch(text.replace("\N{MINUS SIGN}", "-"))):
        return Cell(text, line)
    return Cell(text, line, float(match[1].replace(",", ".")) / (100 if match[2] == "%" else 1))
