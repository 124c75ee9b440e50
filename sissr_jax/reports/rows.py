"""The main table as data: each experiment's scores, confidence intervals, cost and tests."""

import collections
import dataclasses
import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sissr_jax import measures as known_measures
from sissr_jax.errors import InputError
from sissr_jax.reports import paper
from sissr_jax.reports.names import matches
from sissr_jax.reports.series import Lead, Scores, Series, leads, paired_difference, varied_fields
from sissr_jax.studies.cost import Cost
from sissr_jax.studies.uncertainty import Estimate, estimate

_RANGES = {"gfc": (0.0, 1.0), "mssim": (-1.0, 1.0)}


@dataclasses.dataclass(frozen=True)
class Row:
    """The results of one experiment, over all its seeds.

    Attributes:
        backbone: The network, `classical`, or `predictions` for stored predictions.
        method: The method that was scored, or the label of the predictions.
        variant: The settings and other facts in which it differs from other rows, if any.
        scenario: The scenario of training and test.
        runs: The folder of each seed.
        scenes: How many scenes were scored.
        scores: Each measure's mean at gain 1, with its 95% interval.
        best: The measures in which no comparable row has a better mean. It is empty if any of
            those rows `needs_seeds`.
        baseline: The name of the row that it is tested against, if any.
        gaps: Each measure minus the baseline's. The interval and the p-value are NaN if either row
            `needs_seeds`.
        cost: Its parameter count, operations and run time, if they were recorded.
        label: The method and the variant, as the tables show them.
        recipe: The part of the variant that all rows of its backbone share.
        budget: The budget of its training; empty for imported weights and stored predictions.
        needs_seeds: Whether its training is random and has only one seed, so it cannot be tested.
        runners_up: For each measure in `best`, the name of the next best row.
        leads: Each of those measures minus the runner-up's, with its interval and p-value.
        scale: The scale of the cubes that it was scored on.
        published: What the MST++ toolbox publishes for its backbone, if it was scored like that.
        settings: Its value of each config field that varies in the report, as text.
        short_label: The label without those settings.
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
    label: str
    recipe: str
    budget: str
    needs_seeds: bool
    runners_up: dict[str, str]
    leads: dict[str, Estimate]
    scale: str = ""
    published: paper.Quote | None = None
    settings: dict[str, str] = dataclasses.field(default_factory=dict)
    short_label: str = ""


def summarise(series: Sequence[Series], measures: Sequence[str], baseline: str = "") -> list[Row]:
    """Returns a row for each series, in their order."""
    candidates = [entry for entry in series if matches(entry, baseline)]
    counts = collections.Counter(setting for entry in series for setting in entry.differences)
    baselines = [_baseline_of(entry, candidates, counts) for entry in series]
    if baseline and not any(baselines):
        names = ", ".join(dict.fromkeys(repr(full_name(entry)) for entry in series))
        raise InputError(
            f"The baseline {baseline!r} matches no single row that the others can be compared "
            f"with. Pass a setting, a run's folder, or one of: {names}."
        )
    scores = {m: {s: x for s in series if (x := s.per_scene(m)) is not None} for m in measures}
    best = {measure: leads(scores[measure], measure) for measure in measures}
    fields = varied_fields(series)
    return [
        _row(entry, other, scores, {m: x[entry] for m, x in best.items() if entry in x}, fields)
        for entry, other in zip(series, baselines, strict=True)
    ]


def full_name(entry: Series | Row) -> str:
    """Returns the name by which one row refers to another."""
    return f"{entry.backbone}/{entry.label}"


def _row(
    entry: Series,
    baseline: Series | None,
    scores: Mapping[str, Scores],
    won: Mapping[str, Lead],
    fields: Sequence[str],
) -> Row:
    taken = {measure: found for measure, found in scores.items() if entry in found}
    shared = {measure: found for measure, found in taken.items() if baseline in found}
    gaps = {m: paired_difference(entry, baseline, x) for m, x in shared.items() if baseline}
    run = entry.results[0].run
    return Row(
        *(entry.backbone, entry.method, entry.variant, entry.scenario),
        runs=[result.predictions or result.run.folder for result in entry.results],
        scenes=entry.results[0].scene_count,
        scores={measure: _score(found[entry], measure) for measure, found in taken.items()},
        best=list(won),
        baseline=full_name(baseline) if baseline else "",
        gaps=gaps,
        cost=_cost(entry),
        label=entry.label,
        recipe=", ".join(entry.recipe),
        budget=run.config.budget if run.final_step and not entry.is_stored else "",
        needs_seeds=entry.needs_seeds,
        runners_up={measure: full_name(lead.runner_up) for measure, lead in won.items()},
        leads={measure: lead.gap for measure, lead in won.items()},
        scale=entry.scale,
        published=paper.from_toolbox(entry),
        settings={field: entry.setting(field) for field in fields},
        short_label=entry.label_beside(fields),
    )


def _score(scores: np.ndarray, measure: str) -> Estimate:
    """Returns the mean, with its interval clipped to the measure's range."""
    is_error = known_measures.get(measure).best == "low" and scores.min() >= 0
    minimum, maximum = _RANGES.get(measure, (0.0 if is_error else -math.inf, math.inf))
    found = estimate(scores)
    return found._replace(low=max(found.low, minimum), high=min(found.high, maximum))


def _cost(entry: Series) -> Cost | None:
    """Returns the first seed's cost, with the median time of all seeds on the same device."""
    costs = [result.cost for result in entry.results if result.cost]
    seconds = [cost.seconds for cost in costs if cost.device == costs[0].device]
    return costs[0]._replace(seconds=statistics.median(seconds)) if costs else None


def _baseline_of(
    entry: Series, candidates: Sequence[Series], counts: Mapping[str, int]
) -> Series | None:
    """Returns the candidate most similar to `entry`, or None for a tie or `entry` itself."""
    is_candidate, settings = entry in candidates, {*entry.differences, *entry.recipe}

    def similarity(other: Series) -> tuple[int, ...]:
        unshared = 0 if is_candidate else len(set(other.differences) - settings)
        # In a tie, prefer the series with the fewest and most common differences.
        frequency = sum(counts[setting] for setting in other.differences)
        same = other.backbone == entry.backbone, other.method == entry.method
        return *same, -unshared, -len(other.differences), frequency

    ranks = {other: similarity(other) for other in candidates if other.is_comparable(entry)}
    highest = max(ranks.values(), default=None)
    closest = [other for other, rank in ranks.items() if rank == highest]
    return closest[0] if len(closest) == 1 and closest[0] is not entry else None
