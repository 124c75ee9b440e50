"""Splits text into cells at commas, semicolons, tabs, bars or spaces."""

import csv
import re
from collections.abc import Iterator

from sissr_jax.files.tables.cells import Cell, Grid, to_cell

_LINES_IN_A_ROW = 20
_JOINER = "\N{WORD JOINER}"
# Between spaces, "# name" and "name (unit)" are one cell each.
_INNER_SPACE = re.compile(r"(?<=^[#%]) +(?=[^\W\d])|(?<=[^\W\d]) (?=[(\[])")


def delimited_rows(lines: list[str]) -> Grid:
    """Splits at the separator that Excel's `sep=` line names, or that yields the most numbers."""
    declared = re.fullmatch(r'"?sep=([;\t,| ])"?', lines[0])
    if declared:
        return list(_rows(["", *lines[1:]], declared[1]))
    sample = lines[:: len(lines) // 60 + 1]
    samples = dict.fromkeys(";\t,|", sample)
    samples[" "] = [line for line in sample if not re.search(r"\d(\t|, )", line)]  # Not padding.
    separator = max(samples, key=lambda mark: sum(map(_score, _rows(samples[mark], mark))))
    if separator == " ":
        lines = [_INNER_SPACE.sub(_JOINER, line) for line in lines]
    return list(_rows(lines, separator))


def _score(row: list[Cell]) -> float:
    """Scores a row by its numeric characters times their fraction, so that prose counts little."""
    numeric = sum(len(cell.text) + 1 for cell in row if cell.number is not None)
    return numeric**2 / sum(len(cell.text) + 1 for cell in row) if len(row) > 1 else 0.0


def _rows(lines: list[str], separator: str) -> Iterator[list[Cell]]:
    start = 0
    while start < len(lines):
        texts, length = _first_row(lines[start : start + _LINES_IN_A_ROW], separator)
        yield [to_cell(text.replace(_JOINER, " "), start + 1) for text in texts]
        start += length


def _first_row(lines: list[str], separator: str) -> tuple[list[str], int]:
    """Returns the cells of the first row, and the number of lines that it takes.

    A quoted cell may hold line breaks, but no row of numbers. Otherwise a stray quotation mark
    would swallow the data below it.
    """
    if '"' not in lines[0] and separator != " ":
        return lines[0].split(separator), 1
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        texts = next(reader)
    except csv.Error:
        pass
    else:
        quoted = (line for text in texts if "\n" in text for line in text.split("\n"))
        cells = ([to_cell(part, 0) for part in line.split(separator)] for line in quoted)
        if not any(sum(cell.number is not None for cell in row) > 1 for row in cells):
            return texts, reader.line_num
    alone = lines[0].replace('"', "") if lines[0].count('"') % 2 else lines[0]
    return next(csv.reader([alone], delimiter=separator, skipinitialspace=True)), 1
