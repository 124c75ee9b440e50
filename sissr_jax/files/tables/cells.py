"""The cells of a table, whichever kind of file it came from."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError

_NUMBER = re.compile(r"'?([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)\s*(nm|%)?", re.IGNORECASE)
# A mark is certainly a thousands separator if a decimal mark follows, as in 1.234,5 or 1 234.5.
_GROUPED = re.compile(r"[-+]?\d{1,3}([.,'\s])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)
"""The label of a row or column that a spreadsheet's user computed from the others."""
MISSING = re.compile(r"[-+]?(nan|inf\w*)|n/?a|null|none|#n/a|#[\w/]+[!?]", re.IGNORECASE)
"""What programs and spreadsheets write in place of a number."""


class Cell(NamedTuple):
    """A cell's text, its line in the file, and its value if it is a number."""

    text: str = ""
    line: int = 0
    number: float | None = None


Grid = list[list[Cell]]


class Table(NamedTuple):
    """Rows of equal length. `source` names them in messages, and only CGATS has `keywords`.

    `comments` are the rows among or below the numbers that start with `#`.
    """

    source: str
    rows: Grid
    keywords: Mapping[str, str] = {}
    comments: Sequence[list[Cell]] = ()


class OtherContentError(InputError):
    """A table has the wrong kind of content, so the caller may try the file's other tables."""


def line_error(
    source: str, cell: Cell, cause: str, remedy: str = "Fix it or remove it."
) -> InputError:
    """Returns the error for a fault on a cell's line."""
    return InputError(f"{source}, line {cell.line}: {cause}. {remedy}")


def to_cell(text: str, line: int) -> Cell:
    """Reads a number with either decimal mark, and with `nm` or `%` after it."""
    text = text.strip()
    match = _NUMBER.fullmatch(text.replace("\N{MINUS SIGN}", "-"))
    if not match:
        grouped = _GROUPED.fullmatch(text)
        return to_cell(text.replace(grouped[1], ""), line) if grouped else Cell(text, line)
    number = float(match[1].replace(",", ".")) / (100 if match[2] == "%" else 1)
    return Cell(text, line, number if abs(number) < 1e100 else None)  # Larger ones overflow.


def is_word(text: str) -> bool:
    """Returns whether text is a name or a note, which has a letter before any digit."""
    return bool(re.match(r"\D*[^\W\d]", text)) and not MISSING.fullmatch(text)


def transposed(grid: Grid) -> Grid:
    return [list(cells) for cells in zip(*grid, strict=True)]


def to_array(source: str, rows: Sequence[Sequence[Cell]]) -> np.ndarray:
    """Returns the cells' numbers, and raises an error if a mark might separate thousands."""
    cells = list(itertools.chain.from_iterable(rows))
    commas = [cell for cell in cells if "," in cell.text]
    points = [cell for cell in cells if "." in cell.text]
    doubtful = [cell for cell in commas + points if _THOUSANDS.fullmatch(cell.text)]
    if doubtful and commas and points:
        cause = f"{commas[0].text!r} has a comma where other numbers have a point"
        remedy = "Use one decimal mark, and no thousands separator."
        raise line_error(source, commas[0], cause, remedy)
    counts = any(cell.text.isdecimal() and 100 < float(cell.text) < 1000 for cell in cells)
    if doubtful and counts and len(doubtful) == len(commas + points):
        cause = f"{doubtful[0].text!r} could be thousands or a decimal"
        remedy = "Remove the thousands separators, or give all numbers the same decimals."
        raise line_error(source, doubtful[0], cause, remedy)
    return np.array([[cell.number for cell in row] for row in rows], float)
