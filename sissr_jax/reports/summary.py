"""The main table and the comparison with a baseline: for the page, a terminal and a program."""

import math
from collections.abc import Sequence

from sissr_jax import measures as known_measures
from sissr_jax.reports import text
from sissr_jax.reports.cells import Table, decimals
from sissr_jax.reports.rows import Row
from sissr_jax.studies.cost import SIDE, Cost
from sissr_jax.studies.uncertainty import Estimate

_LABELS = ["backbone", "method", "scenario"]
_COSTS = ["parameters", "FLOPs (G)", "time (ms)"]
_MEASURES_SIDE_BY_SIDE = 3
_CHANCE = "† marks a gap to the baseline that may be chance (p of 0.05 or more)."


def results_table(rows: Sequence[Row], measures: Sequence[str], costs: bool = True) -> Table:
    """Each measure with its interval, and what each method costs."""
    cells = [
        [*_labels(row), *(_score(row, rows, measure) for measure in measures)]
        + ([str(len(row.runs)), *_costs(row.cost)] if costs else [])
        for row in rows
    ]
    header = [*_LABELS, *map(_heading, measures), *(["seeds", *_COSTS] if costs else [])]
    best = {
        (i, len(_LABELS) + j)
        for i, row in enumerate(rows)
        for j, measure in enumerate(measures)
        if measure in row.best
    }
    return Table("results", "Results", header, cells, len(_LABELS), best, " ".join(_notes(rows)))


def comparison_table(rows: Sequence[Row]) -> Table:
    """The paired test of each row against its baseline."""
    cells = [
        [
            *(*_labels(row), _heading(measure), _verdict(measure, gap), row.baseline),
            _interval(gap, decimals(measure, row.scores[measure].mean), sign="+"),
            "" if math.isnan(gap.p) else f"{gap.p:.2g}",
        ]
        for row in rows
        for measure, gap in row.gaps.items()
    ]
    header = [*_LABELS, "measure", "verdict", "baseline", "gap [95% interval]", "p"]
    note = (
        "A gap is a row's score less the baseline's, on the same scenes. p is how often chance "
        "alone would give a gap as large. Each test stands alone, so about one chance gap in "
        "twenty passes for real."
    )
    return Table.of("baseline", "Against the baseline", header, cells, len(header) - 2, note)


def estimates(rows: Sequence[Row]) -> tuple[list[str], list[list[object]]]:
    """Returns the header and rows of both tables unrounded, one line for each measure."""
    header = ["backbone", "method", "variant", "scenario", "seeds", "scenes", "measure", "mean"]
    header += ["low", "high", "best", "baseline", "gap", "gap_low", "gap_high", "p"]
    header += ["may_be_chance", *Cost._fields]
    lines: list[list[object]] = []
    for row in rows:
        labels = row.backbone, row.method, row.variant, row.scenario, len(row.runs), row.scenes
        for measure, score in row.scores.items():
            gap = row.gaps.get(measure)
            test = [row.baseline, *gap, gap.may_be_chance] if gap else [""] * 6
            own = measure, score.mean, score.low, score.high, measure in row.best
            lines.append([*labels, *own, *test, *(row.cost or [""] * len(Cost._fields))])
    return header, lines


def for_terminal(rows: Sequence[Row], measures: Sequence[str]) -> str:
    """Returns both tables as text, a few measures at a time. A star marks the best."""
    step = _MEASURES_SIDE_BY_SIDE
    tables = [
        results_table(rows, measures[first : first + step], costs=not first)
        for first in range(0, len(measures), step)
    ]
    star = ["* marks the best of a scenario."] if any(row.best for row in rows) else []
    blocks = [*map(_as_text, tables), "\n".join(star + _notes(rows))]
    if (comparison := comparison_table(rows)).rows:
        blocks.append(_as_text(comparison))
    return "\n\n".join(blocks)


def _as_text(table: Table) -> str:
    rows = [
        [f"* {cell}" if (i, j) in table.best else cell for j, cell in enumerate(row)]
        for i, row in enumerate(table.rows)
    ]
    return text.table(table.header, rows, table.labels)


def _notes(rows: Sequence[Row]) -> list[str]:
    notes = ["In brackets is the 95% interval of the mean, over scenes and seeds."]
    if any(len(row.runs) == 1 for row in rows):
        notes.append("With one seed it cannot show how much another training would differ.")
    if any(row.gaps for row in rows):
        notes.append(_CHANCE)
    if devices := sorted({row.cost.device for row in rows if row.cost}):
        notes.append(
            f"FLOPs are multiply-accumulates for one {SIDE}x{SIDE} image. Time is for one scene, "
            f"on {' or '.join(devices)}."
        )
    if not all(row.cost for row in rows):
        notes.append("A result without costs is from an earlier sissr. Delete it to get them.")
    return notes


def _labels(row: Row) -> list[str]:
    method = f"{row.method} ({row.variant})" if row.variant else row.method
    return [row.backbone, method, row.scenario]


def _heading(measure: str) -> str:
    return text.heading(known_measures.get(measure))


def _score(row: Row, rows: Sequence[Row], measure: str) -> str:
    if measure not in row.scores:
        return ""
    smallest = min(abs(other.scores[measure].mean) for other in rows if measure in other.scores)
    cell = _interval(row.scores[measure], decimals(measure, smallest))
    return f"{cell} †" if measure in row.gaps and row.gaps[measure].may_be_chance else cell


def _interval(value: Estimate, digits: int, sign: str = "") -> str:
    mean, low, high = (f"{x:{sign}.{digits}f}" for x in (value.mean, value.low, value.high))
    return mean if math.isnan(value.low) else f"{mean} [{low}, {high}]"


def _verdict(measure: str, gap: Estimate) -> str:
    if gap.may_be_chance:
        return "may be chance"
    return "better" if (gap.mean < 0) == (known_measures.get(measure).best == "low") else "worse"


def _costs(cost: Cost | None) -> list[str]:
    if cost is None:
        return [""] * len(_COSTS)
    giga, milliseconds = cost.macs / 1e9, cost.seconds * 1e3
    amounts = (f"{x:.2f}" if x >= 1 else f"{x:.2g}" for x in (giga, milliseconds))
    return [f"{cost.parameters:,}", *amounts]
