"""The main table as a paper prints it: chosen columns, with the best and second best marked."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sissr_jax import measures
from sissr_jax.errors import unknown
from sissr_jax.registry import names_code
from sissr_jax.reports import latex, paper, summary, text
from sissr_jax.reports.cells import CLOSE_LEAD
from sissr_jax.reports.names import short_names
from sissr_jax.reports.rows import Row
from sissr_jax.reports.series import Series, distinct, varied_fields

UNCERTAINTIES = {
    "seeds": "± is the standard deviation over seeds.",
    "interval": "Brackets give the 95% confidence interval, over scenes and seeds.",
    "none": "",
}
_TEXTS = {"name": "Method", "backbone": "Backbone", "method": "Method", "scenario": "Scenario"}
_COSTS = {"parameters": "Parameters", "flops": "FLOPs (G)", "time": "Time (ms)"}
_MARKS = ("textbf", "underline")


class Column(NamedTuple):
    """A measure, a config field, or one of the names, costs and `seeds`; and the user's heading."""

    key: str
    heading: str = ""

    @property
    def is_measure(self) -> bool:
        """Whether it has to be scored."""
        return self.key in measures.BUILT_IN or names_code(self.key)


def parse_columns(given: Sequence[str] | str) -> list[Column]:
    """Reads columns of the form `KEY` or `HEADING=KEY`, which may be separated by commas."""
    words = given.split(",") if isinstance(given, str) else given
    pairs = (word.rpartition("=") for word in words)
    return [
        Column(key.strip().removeprefix("train."), heading.strip()) for heading, _, key in pairs
    ]


def paper_table(
    rows: dict[Series, Row], columns: Sequence[Column], uncertainty: str, comments: Sequence[str]
) -> str:
    """Returns the LaTeX. Rows that are ranked against each other stand together, between rules."""
    series = list(rows)
    shown = {_as_part(entry, column.key) for entry in series for column in columns}
    names, groups = short_names(series, shown), dict[object, list[Series]]()
    for entry in series:
        groups.setdefault(entry.comparison_key, []).append(entry)

    lines, marks, rules = list[list[str]](), dict[tuple[int, int], str](), set[int]()
    for group in groups.values():
        rules.add(len(lines))
        published = paper.placed(rows[entry].published for entry in group)
        for number, entry in enumerate(group):
            for place, column in enumerate(columns):
                if column.is_measure and (mark := _mark(entry, group, rows, column.key)):
                    marks[len(lines), place] = mark
            lines.append([_cell(x, entry, rows, names[entry], uncertainty) for x in columns])
            if quote := published.get(number):
                lines += _quoted(quote, columns)

    is_number = (x.is_measure or x.key in (*_COSTS, "seeds") for x in columns)
    alignment = "".join("r" if number else "l" for number in is_number)
    notes = [*comments, *_notes(lines, uncertainty)]
    return latex.tabular(list(map(_heading, columns)), lines, alignment, marks, notes, rules)


def default_columns(series: Sequence[Series], scored: Sequence[str]) -> list[Column]:
    """Returns the name, whatever varies, the measures, and the size of each method."""
    scenario = ["scenario"] if len(distinct(series, "scenario")) > 1 else []
    keys = ["name", *varied_fields(series), *scenario, *scored, "parameters", "flops"]
    return [Column(key) for key in keys]


def check_columns(columns: Sequence[Column], series: Sequence[Series]) -> None:
    """Raises `InputError` for a column that no series has."""
    fields = dict.fromkeys(field for entry in series for field in entry.settings)
    known = [*_TEXTS, "seeds", *_COSTS, *measures.BUILT_IN, *fields]
    for column in columns:
        if not column.is_measure and column.key not in known:
            raise unknown("column", column.key, known)


def _heading(column: Column) -> str:
    if column.heading:
        return column.heading
    if not column.is_measure:
        return (_TEXTS | _COSTS | {"seeds": "Seeds"}).get(column.key, column.key)
    measure = measures.get(column.key)
    return f"{text.heading(measure)} {'↓' if measure.best == 'low' else '↑'}"


def _as_part(entry: Series, key: str) -> str:
    """Returns what a column says of a series, as its name would say it."""
    if key in ("backbone", "method", "scenario"):
        return getattr(entry, key)
    return f"{key}={entry.setting(key)}"


def _cell(column: Column, entry: Series, rows: dict[Series, Row], name: str, kind: str) -> str:
    row, key = rows[entry], column.key
    if column.is_measure:
        return _score(entry, rows, key, kind)
    cells = {"name": name, "backbone": row.backbone, "method": row.method, "scenario": row.scenario}
    cells |= {"seeds": str(len(row.runs))} | dict(zip(_COSTS, summary.costs(row.cost), strict=True))
    return cells[key] if key in cells else entry.setting(key)


def _score(entry: Series, rows: dict[Series, Row], measure: str, uncertainty: str) -> str:
    row, scores = rows[entry], entry.per_scene(measure)
    if uncertainty == "interval" or scores is None:
        return summary.score_cell(row, list(rows.values()), measure)
    digits = summary.digits_of(list(rows.values()), measure)
    cell = f"{row.scores[measure].mean:.{digits}f}"
    if uncertainty == "none":
        return cell
    if len(scores) > 1:
        cell += f" ± {scores.mean(axis=1).std(ddof=1):.{digits}f}"
    return cell + summary.symbols(row, measure)


def _mark(entry: Series, group: Sequence[Series], rows: dict[Series, Row], measure: str) -> str:
    """Returns the mark of the best or second best mean. Means that print alike share a mark."""
    sign = 1 if measures.get(measure).best == "low" else -1
    digits = summary.digits_of(list(rows.values()), measure)
    means = {
        other: sign * round(score.mean, digits)
        for other in group
        if (score := rows[other].scores.get(measure)) and not math.isnan(score.mean)
    }
    marks = dict(zip(sorted(set(means.values())), _MARKS, strict=False))
    return marks.get(means[entry], "") if entry in means and len(means) > 1 else ""


def _quoted(quote: paper.Quote, columns: Sequence[Column]) -> list[list[str]]:
    names = {"name": f"{quote.backbone}, {quote.label}", "backbone": quote.backbone}
    names["method"] = quote.label
    return [
        [(figures | names | {"scenario": scenario}).get(column.key, "") for column in columns]
        for scenario, figures in quote.figures.items()
    ]


def _notes(lines: Sequence[Sequence[str]], uncertainty: str) -> list[str]:
    cells = "".join(cell for line in lines for cell in line)
    symbols = (
        note
        for symbol, note in {"†": summary.CLOSE_GAP, "‡": CLOSE_LEAD}.items()
        if symbol in cells
    )
    marks = "The best mean is bold and the second best underlined, even if the gap may be chance."
    return [marks, UNCERTAINTIES[uncertainty], *symbols]
