"""Recognises the files of a report from 0.2.0, which kept no checksums, by the page beside them."""

import base64
import csv
import html
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from sissr_jax.reports import export

TextRows = list[list[str]]


def is_from_earlier_report(path: Path, scores: Iterable[Sequence[object]]) -> bool:
    """Tells whether a file holds just what the page shows. `scores` are today's, with a header."""
    page_path = path.with_name("report.html")
    page = _text(page_path) if page_path.is_file() else ""
    if ": sissr report</title>" not in page:
        return False
    if path == page_path:
        return page.endswith("</details>\n</body>\n</html>")
    if path.suffix == ".png":
        return f'base64,{base64.b64encode(path.read_bytes()).decode()}"' in page
    if path.name == "scores.csv":
        return _are_whole_runs(_rows(path), [[str(cell) for cell in row] for row in scores])
    table, labels = _table(page, path.stem)
    if not table:
        return False
    if path.suffix == ".tex":
        return _text(path) == export.to_latex(table[0], table[1:], labels)
    return _rows(path) == table


def _are_whole_runs(found: TextRows, scores: TextRows) -> bool:
    """The page lacks the unrounded scores, but those of a run stay as other runs are added."""

    def figures(row: list[str]) -> tuple[str, ...]:
        return (*row[:2], *row[3:])  # The variant's label depends on the other runs.

    old, new = set(map(figures, found)), set(map(figures, scores))
    runs = {row[:4] for row in old}
    return len(old) > 1 and old == {row for row in new if row[:4] in runs}


def _table(page: str, name: str) -> tuple[TextRows, int]:
    """Returns the cells of one of the page's tables, and how many columns are labels."""
    section = page.partition(f'<details id="{name}"')[2].partition("</table>")[0]
    rows = re.findall(r"<tr>(.*?)</tr>", section)
    cells = [re.findall(r"<t[hd][^>]*>([^<]*)</t[hd]>", row) for row in rows]
    return [list(map(html.unescape, row)) for row in cells], section.count("<th class=text")


def _rows(path: Path) -> TextRows:
    try:
        rows = list(csv.reader(_text(path).splitlines()))
    except csv.Error:
        return []
    return [[cell.removeprefix("'") for cell in row] for row in rows]


def _text(path: Path) -> str:
    return path.read_text("utf-8", errors="replace")
