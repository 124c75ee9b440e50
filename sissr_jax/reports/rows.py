"""The main table as data: each series' scores with their intervals, its cost and its gaps."""

import dataclasses
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

from sissr_jax.errors import InputError
from sissr_jax.reports.cells import are_best
from sissr_jax.reports.series import Series
from sissr_jax.studies.cost import Cost
from sissr_jax.studies.uncertainty import Estimate, estimate, gap


@dataclasses.dataclass(frozen=True)
class Row:
    """One experiment, over all its seeds.

    Attributes:
        backbone: The network, or `classical`.
        method: The method that was scored.
        variant: What sets it apart from other runs of its network, if anything.
        scenario: The scenario of training and test.
        runs: The folder of each seed.
        scenes: How many scenes were scored.
        scores: Each measure's mean at gain 1, with its 95% interval.
        best: The measures in which no comparable row is better.
        baseline: The name of the row that it is tested against, if any.
        gaps: Each measure less the baseline's, with its interval and p-value.
        cost: Its parameters, arithmetic and time, if those were recorded.
    """

    backbone: str
    method: str
    variant: str
    scenario: str
    runs: list[Path]
    scenes: int
    scores: dict[str, Estimate]
    best: list[str]
    baseline: str
    gaps: dict[str, Estimate]
    cost: Cost | None


def summarise(series: Sequence[Series], measures: Sequence[str], baseline: str = "") -> list[Row]:
    """Returns a row for each series, in their order."""
    rows = [_row(entry, measures, _baseline_of(entry, series, baseline)) for entry in series]
    if baseline and not any(row.baseline for row in rows):
        names = ", ".join(dict.fromkeys(repr(_full_name(entry)) for entry in series))
        raise InputError(
            f"The baseline {baseline!r} is not one row that others can be set against, on the "
            f"same scenes in the same scenario. Name a run's folder, or one of: {names}."
        )
    for contest in {entry.contest for entry in series}:
        alike = [row for row, entry in zip(rows, series, strict=True) if entry.contest == contest]
        for measure in measures:
            rivals = [row for row in alike if measure in row.scores]
            won = are_best([row.scores[measure].mean for row in rivals], measure)
            for row, wins in zip(rivals, won, strict=True):
                row.best.extend([measure] if wins else [])
    return rows


def _row(entry: Series, measures: Sequence[str], baseline: Series | None) -> Row:
    scores, gaps = {}, {}
    for measure in measures:
        own, other = entry.per_scene(measure), baseline.per_scene(measure) if baseline else None
        if own is not None:
            scores[measure] = estimate(own)
            if baseline and other is not None:
                gaps[measure] = gap(own, other, same_seeds=entry.seeds == baseline.seeds)
    return Row(
        *(entry.backbone, entry.method, entry.variant, entry.scenario),
        runs=[result.run.folder for result in entry.results],
        scenes=entry.results[0].scene_count,
        scores=scores,
        best=[],
        baseline=_full_name(baseline) if baseline else "",
        gaps=gaps,
        cost=_cost(entry),
    )


def _cost(entry: Series) -> Cost | None:
    """Returns the first seed's, with the median time of the seeds on its device."""
    costs = [result.cost for result in entry.results if result.cost]
    seconds = [cost.seconds for cost in costs if cost.device == costs[0].device]
    return costs[0]._replace(seconds=statistics.median(seconds)) if costs else None


def _baseline_of(entry: Series, series: Sequence[Series], name: str) -> Series | None:
    """Of the comparable series that a name may mean, returns the one that is most like `entry`."""
    meant = [s for s in series if s.contest == entry.contest and name in _names(s)]
    preferences: list[Callable[[Series], bool]] = [
        lambda other: other.backbone == entry.backbone,
        lambda other: other.method == entry.method,
        lambda other: other is not entry and other.variant == entry.variant,
        lambda other: not other.variant,
    ]
    for prefers in preferences:
        meant = list(filter(prefers, meant)) or meant
    return meant[0] if len(meant) == 1 and meant[0] is not entry else None


def _names(entry: Series) -> set[str]:
    """Returns all that a series may be called. A run's folder means its own method."""
    names = {entry.backbone, entry.method, entry.variant, entry.label, _full_name(entry)}
    names |= {f"{entry.backbone}/{entry.method}", *entry.variant.split(", ")}
    for result in entry.results:
        config, folder = result.run.config, result.run.folder
        names |= {config.backbone, result.method}
        if result.method == config.method:
            names |= {str(folder), folder.resolve().name}
    return names - {""}


def _full_name(entry: Series) -> str:
    return f"{entry.backbone}/{entry.label}"
