"""Finds the table that is meant in a text file, a CGATS file or a workbook."""

import csv
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from sissr_jax.errors import InputError, unknown
from sissr_jax.files.atomic import split_choice
from sissr_jax.files.cells import Grid, OtherContentError, Table, to_cell, transposed
from sissr_jax.files.cgats import cgats_tables, is_cgats
from sissr_jax.files.damage import reading

Content = TypeVar("Content")

MAX_BYTES = 2**25
MAX_CELLS = 2**24
_SEPARATORS = ";\t,| "
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # Instruments call text ".xls" too.


def read_table(name: str | os.PathLike[str], parse: Callable[[Table], Content]) -> Content:
    """Parses the table named as `FILE:SHEET`, or else the file's only one that `parse` takes."""
    path, choice = split_choice(name)
    tables = read_tables(path)
    if choice:
        if choice not in tables:
            raise unknown(f"table of {path}", choice, tables)
        return parse(tables[choice])

    found = parse_each(tables, parse)
    if len(found) > 1:
        raise InputError(
            f"{path} has several tables that could be meant: {', '.join(found)}. Name one, as in "
            f"'{path}:{next(iter(found))}'."
        )
    return next(iter(found.values()))


def parse_each(tables: dict[str, Table], parse: Callable[[Table], Content]) -> dict[str, Content]:
    """Parses the tables that hold what is sought. It is an error if none does."""
    found, refusals = {}, []
    for name, table in tables.items():
        try:
            found[name] = parse(table)
        except OtherContentError as error:
            refusals.append((len(table.rows), error))
    if not found:
        _, of_longest = max(refusals, key=lambda refusal: refusal[0])
        raise of_longest
    return found


def read_tables(path: Path) -> dict[str, Table]:
    """Returns a workbook's visible sheets by name, or a text file's tables by number."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Use fewer spectra.")
    content = path.read_bytes()
    if content.startswith(_WORKBOOK_SIGNATURES):
        return _sheets(path)

    import charset_normalizer

    text = charset_normalizer.from_bytes(content).best()
    if text is None:
        raise InputError(f"{path} is neither text nor a workbook. Save the table as CSV or .xlsx.")
    lines = str(text).splitlines()
    if is_cgats(lines):
        return cgats_tables(path, lines)
    try:
        return {"1": _tidied(str(path), _separated(lines))}
    except csv.Error as error:
        raise InputError(f"{path} is no table ({error}). Save it as CSV or .xlsx.") from error


def _sheets(path: Path) -> dict[str, Table]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    tables = {}
    with reading(path), path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
        for about in workbook.sheets_metadata:
            if (about.typ, about.visible) != (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible):
                continue
            sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=False)
            source = f"{path}:{about.name}"
            _check_size(source, sheet.total_height * sheet.total_width)
            rows = [
                [to_cell(_as_shown(value), line) for value in values]
                for line, values in enumerate(sheet.to_python(skip_empty_area=False), start=1)
                if any(value != "" for value in values)
            ]
            tables[about.name] = _tidied(source, rows)
    if not tables:
        raise InputError(f"{path} has no visible sheet of cells. Unhide the one with the table.")
    return tables


def _as_shown(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _separated(lines: list[str]) -> Grid:
    """Splits at the separator that Excel's `sep=` line names, or that yields the most numbers."""

    def split(lines: list[str], separator: str) -> Grid:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return [[to_cell(text, reader.line_num) for text in row] for row in reader]

    def numeric_text(separator: str) -> int:
        cells = (cell for row in split(sample, separator) if len(row) > 1 for cell in row)
        return sum(len(cell.text) + 1 for cell in cells if cell.number is not None)

    declared = re.fullmatch(r'"?sep=([;\t,| ])"?', lines[0]) if lines else None
    if declared:
        return split(["", *lines[1:]], declared[1])
    sample = lines[:: len(lines) // 60 + 1]
    return split(lines, max(_SEPARATORS, key=numeric_text))


def _tidied(source: str, rows: Grid) -> Table:
    """Keeps the rows that hold anything but a comment, filled up to one length."""
    rows = [row for row in rows if any(cell.text for cell in row)]
    _check_size(source, len(rows) * max(map(len, rows), default=0))
    kept, comments, in_numbers = [], [], False
    for row in rows:
        if not row[0].text.startswith("#"):
            in_numbers |= sum(cell.number is not None for cell in row) > 1
            kept.append(row)
        elif not in_numbers:  # Above the numbers, a comment may be the header.
            kept.append(row)
        else:
            comments.append(row)
    return Table(source, transposed(transposed(kept)), comments=comments)


def _check_size(source: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{source} has over {MAX_CELLS:,} cells. Use fewer spectra.")
