"""The main table, its notes and the tests between its rows, for the page, a terminal and CSV."""

import math
from collections.abc import Sequence

from sissr_jax import measures as known_measures
from sissr_jax.evaluation.scale import scale_line
from sissr_jax.registry import without_folders
from sissr_jax.reports import paper, text
from sissr_jax.reports.cells import CLOSE_LEAD, ReportTable, decimals
from sissr_jax.reports.rows import Row, full_name
from sissr_jax.reports.series import NO_NETWORK, OWN_RECIPE, PREDICTIONS, Series
from sissr_jax.studies.cost import SIDE, Cost
from sissr_jax.studies.uncertainty import Estimate

CLOSE_GAP = "† marks a gap to the baseline that is not significant or not tested."
_LABELS = ["backbone", "method", "scenario"]
_COSTS = ["parameters", "FLOPs (G)", "time (ms)"]
_MEASURES_SIDE_BY_SIDE = 3


def results_table(
    rows: Sequence[Row], measures: Sequence[str], with_costs: bool = True
) -> ReportTable:
    """Returns the table of each measure with its interval, and each method's cost."""
    fields = list(rows[0].settings)
    labels = [*_LABELS, *fields]
    header = [*labels, *map(_heading, measures), *(["seeds", *_COSTS] if with_costs else [])]
    cells, best = list[list[str]](), set[tuple[int, int]]()
    published = paper.placed(row.published for row in rows)
    for number, row in enumerate(rows):
        best |= {(len(cells), len(labels) + j) for j, m in enumerate(measures) if m in row.best}
        names = row.backbone, row.short_label, row.scenario, *row.settings.values()
        scores = (score_cell(row, rows, measure) for measure in measures)
        cells.append([*names, *scores, str(len(row.runs)), *costs(row.cost)])
        if quote := published.get(number):
            for scenario, figures in quote.figures.items():
                keys = *fields, *measures, "seeds", "parameters", "flops", "time"
                quoted = (figures.get(key, "") for key in keys)
                cells.append([quote.backbone, quote.label, scenario, *quoted])
    cells = [line[: len(header)] for line in cells]
    note = " ".join(result_notes(rows))
    return ReportTable("results", "Results", header, cells, len(labels), best, note)


def recipe_table(rows: Sequence[Row]) -> ReportTable:
    """Returns the table of the backbones' recipes, if any is too long for its rows' labels."""
    is_needed = any(OWN_RECIPE in row.label for row in rows)
    recipes = dict.fromkeys((row.backbone, row.recipe) for row in rows if row.recipe and is_needed)
    note = "The backbones also differ in these settings, which may explain a gap between them."
    return ReportTable.of("recipes", "Recipes", ["backbone", "recipe"], list(recipes), 2, note)


def comparison_table(rows: Sequence[Row]) -> ReportTable:
    """Returns the table of paired tests of each row against its baseline."""
    tests = [(row, m, row.baseline, gap) for row in rows for m, gap in row.gaps.items()]
    return _test_table("baseline", "baseline", "Against the baseline", tests, rows)


def runner_up_table(rows: Sequence[Row]) -> ReportTable:
    """Returns the table of paired tests of each best row against the runner-up."""
    tests = [(row, m, row.runners_up[m], gap) for row in rows for m, gap in row.leads.items()]
    return _test_table("runner_up", "runner-up", "The best against the runner-up", tests, rows)


def estimates(rows: Sequence[Row]) -> tuple[list[str], list[list[object]]]:
    """Returns the header and rows of the unrounded scores and tests, one line per measure."""
    header = ["backbone", "method", "variant", "scenario", "seeds", "scenes", "measure", "mean"]
    header += ["low", "high", "best", "baseline", "gap", "gap_low", "gap_high", "p"]
    header += ["may_be_chance", *Cost._fields, "budget"]
    header += ["runner_up", "lead", "lead_low", "lead_high", "lead_p", "scale", *rows[0].settings]
    lines: list[list[object]] = []
    for row in rows:
        labels = row.backbone, row.method, row.variant, row.scenario, len(row.runs), row.scenes
        cost = row.cost or [""] * len(Cost._fields)
        for measure, score in row.scores.items():
            gap, lead = row.gaps.get(measure), row.leads.get(measure)
            test = [row.baseline, *gap, gap.may_be_chance] if gap else [""] * 6
            next_best = [row.runners_up[measure], *lead] if lead else [""] * 5
            values = measure, score.mean, score.low, score.high, measure in row.best
            rest = row.budget, *next_best, row.scale, *row.settings.values()
            lines.append([*labels, *values, *test, *cost, *rest])
    return header, lines


def for_terminal(rows: Sequence[Row], measures: Sequence[str]) -> str:
    """Returns the tables as text, a few measures at a time. A star marks the best."""
    step = _MEASURES_SIDE_BY_SIDE
    tables = [
        results_table(rows, measures[first : first + step], with_costs=not first)
        for first in range(0, len(measures), step)
    ]
    star = ["* marks the best mean of a scenario."] if any(row.best for row in rows) else []
    blocks = [*map(_as_text, tables), "\n".join(star + result_notes(rows))]
    for table in (recipe_table(rows), runner_up_table(rows), comparison_table(rows)):
        if table.rows:
            blocks.append(f"{table.title}\n{_as_text(table)}")
    return "\n\n".join(blocks)


def _test_table(
    name: str,
    other_role: str,
    title: str,
    tests: Sequence[tuple[Row, str, str, Estimate]],
    rows: Sequence[Row],
) -> ReportTable:
    """Lays out tests, each given as a row, a measure, the other row's name and their gap."""
    named = {full_name(row): row for row in rows}
    cells = [
        [
            *(*_labels(row), _heading(measure), _verdict(measure, gap, row, named[other]), other),
            _interval(gap, decimals(measure, row.scores[measure].mean), sign="+"),
            "" if math.isnan(gap.p) else f"{gap.p:.2g}",
        ]
        for row, measure, other, gap in tests
    ]
    header = [*_LABELS, "measure", "verdict", other_role, "gap [95% interval]", "p"]
    note = (
        f"A gap is a row's score minus the {other_role}'s, on the same scenes. p is the p-value of "
        "a paired test. There is no correction for multiple tests, so up to one in twenty chance "
        "gaps appears significant."
    )
    return ReportTable.of(name, title, header, cells, len(header) - 2, note)


def _as_text(table: ReportTable) -> str:
    rows = [
        [f"* {cell}" if (i, j) in table.best else cell for j, cell in enumerate(row)]
        for i, row in enumerate(table.rows)
    ]
    return text.table(table.header, rows, table.labels)


def _labels(row: Row) -> list[str]:
    return [row.backbone, row.label, row.scenario]


def _heading(measure: str) -> str:
    return text.heading(known_measures.get(measure))


def score_cell(row: Row, rows: Sequence[Row], measure: str) -> str:
    """Returns a mean with its interval and its symbols."""
    if measure not in row.scores:
        return ""
    return _interval(row.scores[measure], digits_of(rows, measure)) + symbols(row, measure)


def digits_of(rows: Sequence[Row], measure: str) -> int:
    """Returns the number of decimals in a measure's column."""
    means = [abs(row.scores[measure].mean) for row in rows if measure in row.scores]
    return decimals(measure, min((mean for mean in means if not math.isnan(mean)), default=0))


def symbols(row: Row, measure: str) -> str:
    """Returns the symbols that say which of a score's gaps may be due to chance."""
    tests = {" †": row.gaps.get(measure), " ‡": row.leads.get(measure)}
    return "".join(symbol for symbol, gap in tests.items() if gap and gap.may_be_chance)


def _interval(value: Estimate, digits: int, sign: str = "") -> str:
    mean, low, high = (f"{x:{sign}.{digits}f}" for x in (value.mean, value.low, value.high))
    return mean if math.isnan(value.low) else f"{mean} [{low}, {high}]"


def _verdict(measure: str, gap: Estimate, row: Row, other: Row) -> str:
    if math.isnan(gap.p):
        return "too few seeds" if row.needs_seeds or other.needs_seeds else "not tested"
    if gap.may_be_chance:
        return "may be chance"
    word = "better" if (gap.mean < 0) == (known_measures.get(measure).best == "low") else "worse"
    two_networks = len({row.backbone, other.backbone} - {NO_NETWORK, PREDICTIONS}) == 2
    same_settings = set(row.variant.split(", ")) == set(other.variant.split(", "))
    return f"{word}, with other settings" if two_networks and not same_settings else word


def costs(cost: Cost | None) -> list[str]:
    """Returns the parameters, the FLOPs and the time, as text."""
    if cost is None:
        return [""] * len(_COSTS)
    giga, milliseconds = cost.macs / 1e9, cost.seconds * 1e3
    amounts = (f"{x:.2f}" if x >= 1 else f"{x:.2g}" for x in (giga, milliseconds))
    return [f"{cost.parameters:,}", *amounts]


_BUDGETS = {
    "tiny": ", which only checks that a setup runs. The scores do not reflect the methods",
    "cpu": ", which by default makes a built-in backbone smaller and its training shorter",
}


def budget_notes(rows: Sequence[Row]) -> list[str]:
    """Returns a sentence for each budget that the rows were trained with."""
    budgets = dict.fromkeys(row.budget for row in rows if row.budget)
    return [f"Trained with budget={name}{_BUDGETS.get(name, '')}." for name in budgets]


def scale_note(series: Sequence[Series], measures: Sequence[str]) -> str:
    """Returns the line on scale and PSNR. If the series differ in it, each has its settings."""
    lines: dict[str, list[str]] = {}
    for entry in series:
        config = entry.results[0].run.config
        data, protocol = without_folders(config.data.name), config.evaluate.protocol
        setting = f"{data}, white_percentile={config.data.white_percentile:g}, protocol={protocol}"
        lines.setdefault(scale_line(entry.scale, protocol, measures), []).append(setting)
    if len(lines) == 1:
        return next(iter(lines))
    return " ".join(f"({'; '.join(dict.fromkeys(x))}) {line}" for line, x in lines.items())


def result_notes(rows: Sequence[Row]) -> list[str]:
    """Returns the sentences that explain the main table's intervals, symbols and costs."""
    notes = ["Brackets give the 95% confidence interval of the mean, over scenes and seeds."]
    if any(row.scenes == 1 for row in rows):
        notes.append("With a single scene or table, intervals and tests reflect only the seeds.")
    if any(row.needs_seeds for row in rows):
        notes.append(
            "A single seed does not show the variance between trainings. Such a row has an "
            "interval over scenes only, and is neither tested nor ranked. Train more seeds with "
            "`sissr sweep --seeds 0,1,2`."
        )
    if stored := [row for row in rows if row.backbone == PREDICTIONS]:
        notes.append("Stored predictions have no cost, stress tests or scores at other gains.")
        if any(row.needs_seeds for row in stored):
            notes.append("Their seeds are folders: repeat --predictions with the same label.")
    if any(row.published for row in rows):
        notes.append(paper.TOOLBOX_NOTE)
    if any(lead.may_be_chance for row in rows for lead in row.leads.values()):
        notes.append(CLOSE_LEAD)
    if any(row.gaps for row in rows):
        notes.append(CLOSE_GAP)
        baselines = {row.baseline for row in rows}
        if any(not row.baseline and full_name(row) not in baselines for row in rows):
            notes.append(
                "Some rows are not tested, since no single comparable row is the baseline."
            )
    elif len(rows) > 1:
        notes.append(
            "To test the rows against a baseline, pass --baseline with a method, a backbone or a "
            "run's folder."
        )
    if devices := sorted({row.cost.device for row in rows if row.cost}):
        notes.append(
            f"FLOPs are multiply-accumulates for one {SIDE}x{SIDE} image. Time is for one scene, "
            f"on {' or '.join(devices)}."
        )
    if not all(row.cost or row.backbone == PREDICTIONS for row in rows):
        notes.append(
            "Results from an earlier sissr have no costs. Delete them to score them again."
        )
    return notes
