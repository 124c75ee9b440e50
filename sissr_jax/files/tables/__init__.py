"""Reads the tables in a text file, a CGATS file or a workbook, and chooses among them."""

import csv
import json
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from sissr_jax.errors import InputError, unknown
from sissr_jax.files.atomic import split_choice
from sissr_jax.files.damage import reading
from sissr_jax.files.tables.cells import MISSING, Cell, Grid, OtherContentError, Table, to_cell
from sissr_jax.files.tables.cgats import cgats_tables, is_cgats

Content = TypeVar("Content")

_MAX_FILE_BYTES = 2**25
_MAX_CELLS = 2**24
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # Some instruments name text ".xls".
_OTHER_FORMATS = {
    "a JCAMP-DX file": rb"(?is)\s*##TITLE ?=.*##(JCAMP|XYDATA|XYPOINTS)",
    "an XML or HTML file": rb"(?i)\s*<(\?xml|!doctype|html|table|\S+ xmlns)",
    "a JSON file": rb'\s*(\[\s*)*\{\s*"',
    "a PDF file": rb"%PDF-",
    "a binary file (neither text nor a workbook)": rb"([^\x01-\x08]*[\x01-\x08]){5}",
}

_LINES_IN_A_ROW = 20
_JOINER = "\N{WORD JOINER}"
# Between spaces, "# name" and "name (unit)" are one cell each.
_INNER_SPACE = re.compile(r"(?<=^[#%]) +(?=[^\W\d])|(?<=[^\W\d]) (?=[(\[])")


def read_table(name: str | os.PathLike[str], parse: Callable[[Table], Content]) -> Content:
    """Parses the table named as `FILE:SHEET`, or else the only one that `parse` accepts."""
    path, choice = split_choice(name)
    tables = read_tables(path)
    if choice:
        if choice not in tables:
            raise unknown(f"table of {path}", choice, tables)
        return parse(tables[choice])

    found = parse_each(tables, parse)
    if len(found) > 1:
        raise InputError(
            f"{path} has several tables that fit: {', '.join(found)}. Choose one, as in "
            f"'{path}:{next(iter(found))}'."
        )
    return next(iter(found.values()))


def parse_each(tables: dict[str, Table], parse: Callable[[Table], Content]) -> dict[str, Content]:
    """Parses every table that `parse` accepts, and raises an error if there is none."""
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
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a table. Pass one of the files in it.")
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise InputError(f"{path} exceeds {_MAX_FILE_BYTES >> 20} MiB. Use fewer spectra.")
    content = path.read_bytes()
    if content.startswith(_WORKBOOK_SIGNATURES):
        return _sheets(path)

    lines = re.split(r"\r\n|\r|\n", _text(path, content))
    if is_cgats(lines):
        return cgats_tables(path, lines)
    try:
        return {"1": _tidied(str(path), _delimited_rows(lines))}
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Save it as CSV or .xlsx.") from error


def _text(path: Path, content: bytes) -> str:
    import charset_normalizer

    # A short table has too little text to identify a code page, so valid Unicode is preferred.
    unicode = json.detect_encoding(content).removesuffix("-sig")
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=[unicode, "cp1252"], threshold=0.5
    )
    text = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    start = content[:4096] if text is None else str(text)[:4096].encode()
    for kind, signature in _OTHER_FORMATS.items():
        if re.match(signature, start):
            raise _not_a_table(path, kind)
    if text is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(text)


def _not_a_table(path: Path, kind: str) -> InputError:
    return InputError(
        f"{path} is {kind}, which sissr does not read as a table. Export it as CSV or .xlsx."
    )


def _sheets(path: Path) -> dict[str, Table]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    tables = {}
    with reading(path), path.open("rb") as file:
        if file.read(2) == b"PK":
            names = zipfile.ZipFile(file).namelist()
            if not any(name.startswith(("xl/", "content.xml")) for name in names):
                raise _not_a_table(path, "a zip archive")
        file.seek(0)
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


def _tidied(source: str, rows: Grid) -> Table:
    """Removes empty rows, sets comments aside, and pads the rows to the same length."""
    rows = [row for row in rows if any(cell.text for cell in row)]
    width = max(map(len, rows), default=0)
    _check_size(source, len(rows) * width)
    kept, comments, in_numbers = [], [], False
    for row in rows:
        row += [Cell(line=row[0].line)] * (width - len(row))
        if not row[0].text.startswith("#") or MISSING.fullmatch(row[0].text):
            in_numbers |= sum(cell.number is not None for cell in row) > 1
            kept.append(row)
        elif not in_numbers:  # Above the numbers, a comment may be the header.
            kept.append(row)
        else:
            comments.append(row)
    return Table(source, kept, comments=comments)


def _check_size(source: str, cells: int) -> None:
    if cells > _MAX_CELLS:
        raise InputError(f"{source} has over {_MAX_CELLS:,} cells. Use fewer spectra.")


def _delimited_rows(lines: list[str]) -> Grid:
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
