"""Reads CGATS.17 text, which includes IT8 files and Argyll's .ti3 and .sp files."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from sissr_jax.errors import InputError
from sissr_jax.files.tables.cells import Cell, Grid, Table, line_error, to_cell

FORMAT = "FORMAT"
"""The keyword under which a table keeps the file's first word, such as `CTI3`."""

_TOKEN = re.compile(r'"((?:[^"]|"")*)"|#.*|(\S+)')
_START = re.compile(r"\s*BEGIN_DATA_FORMAT(\s|$)")

Lines = Iterator[tuple[int, str]]


def is_cgats(lines: list[str]) -> bool:
    return any(map(_START.match, lines))


def cgats_tables(path: Path, lines: list[str]) -> dict[str, Table]:
    """Returns each table under its number, with the field names as its first row."""
    tables: list[tuple[Grid, dict[str, str]]] = []
    keywords: dict[str, str] = {}
    fields: list[Cell] = []
    numbered = enumerate(lines, start=1)
    for line, text in numbered:
        words = [cell.text for cell in _tokens(text, line)]
        if not words:
            continue
        keywords.setdefault(FORMAT, words[0])
        if words[0] == "BEGIN_DATA_FORMAT":
            block = _block(path, (line, text), numbered)
            fields = [cell for line, text in block for cell in _tokens(text, line)]
        elif words[0] == "BEGIN_DATA" and fields:
            rows = _sets(path, _block(path, (line, text), numbered), len(fields))
            tables.append(([fields, *rows], keywords))
            keywords = {FORMAT: keywords[FORMAT]}
        elif len(words) > 1:
            keywords[words[0]] = words[1]
    if not tables:
        raise InputError(f"{path} has no BEGIN_DATA after its fields. Export it again.")
    return {
        str(number): Table(f"{path}:{number}" if len(tables) > 1 else str(path), *table)
        for number, table in enumerate(tables, start=1)
    }


def _tokens(text: str, line: int) -> list[Cell]:
    matches = (match for match in _TOKEN.finditer(text) if not match[0].startswith("#"))
    return [to_cell(match[2] or match[1].replace('""', '"'), line) for match in matches]


def _block(path: Path, opening: tuple[int, str], rest: Lines) -> Lines:
    """Yields the text from a `BEGIN_` word to its `END_` word."""
    line, text = opening
    begin = text.split()[0]
    end = begin.replace("BEGIN", "END")
    text = text.replace(begin, "", 1)
    while end not in text:
        yield line, text
        line, text = next(rest, (0, ""))
        if not line:
            raise InputError(f"{path} ends before {end}, so it is truncated. Export it again.")
    yield line, text.partition(end)[0]


def _sets(path: Path, block: Lines, fields: int) -> Grid:
    """Splits the data into sets. A set may span several lines, but ends at the end of a line."""
    rows: Grid = []
    for line, text in block:
        cells, tabbed = _tokens(text, line), text.rstrip().split("\t")
        if not cells:
            continue
        if len(cells) != fields == len(tabbed):  # An empty cell, or a name that lacks its quotes.
            cells = [to_cell(part.strip().strip('"'), line) for part in tabbed]
        if rows and len(rows[-1]) < fields:
            rows[-1] += cells
        else:
            rows.append(cells)
    for row in rows:
        if len(row) != fields:
            cause = f"the set does not have {fields} values, one for each field"
            raise line_error(str(path), row[0], cause, "Fix it, and quote names with spaces.")
    return rows


def unpaired(table: Table) -> Table:
    """Turns `SPECTRAL_NM` fields with a value after each into one field for each wavelength.

    A sample's pairs may be in one row or in many. Any other table is returned as it is.
    """
    heads, *body = table.rows or [[]]
    places = [i for i, head in enumerate(heads[:-1]) if head.text == "SPECTRAL_NM"]
    if not places:
        return table
    samples: list[tuple[list[Cell], dict[float, Cell]]] = []
    for row, i in itertools.product(body, places):
        if (band := row[i].number) is None:
            raise line_error(table.source, row[i], f"{row[i].text!r} is not a wavelength")
        if not samples or band in samples[-1][1]:
            samples.append((row, {}))
        samples[-1][1][band] = row[i + 1]
    bands = sorted({band for _, values in samples for band in values})
    labels = [i for i in range(len(heads)) if i not in places and i - 1 not in places]
    field = "SPECTRAL_PCT" if "PCT" in heads[places[0] + 1].text else "SPECTRAL_NM"
    rows = [[heads[i] for i in labels] + [Cell(f"{field}{x:g}", heads[0].line) for x in bands]]
    for row, values in samples:
        lacking = Cell(line=row[0].line)
        rows.append([row[i] for i in labels] + [values.get(band, lacking) for band in bands])
    return table._replace(rows=rows)
