"""Decides which comparisons the seeds can support, and tests those."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sissr_jax import measures
from sissr_jax.reports.series import Series
from sissr_jax.studies.uncertainty import Estimate, gap

Scores = Mapping[Series, np.ndarray]
"""One measure of some series, each as (seeds, scenes)."""

_ROUNDING = 1e-6


class Lead(NamedTuple):
    """The runner-up, and the best score less the runner-up's."""

    runner_up: Series
    gap: Estimate


def paired_difference(entry: Series, other: Series, scores: Scores) -> Estimate:
    """Returns the first series' score less the other's, with a test if both have enough seeds."""
    first, second = scores[entry], scores[other]
    if entry.needs_seeds or other.needs_seeds or _differ_by_sample(entry, other):
        return Estimate(float(first.mean()) - float(second.mean()))
    same_seeds = entry.seeds == other.seeds
    if same_seeds and np.allclose(first, second, rtol=10 * _ROUNDING, atol=0):
        second = first  # Rescaling a spectrum, for example, changes its angle only by rounding.
    return gap(first, second, same_seeds)


def leads(scores: Scores, measure: str) -> dict[Series, Lead]:
    """Returns the series with the best mean among those comparable to it, and its lead.

    There is no best where a series has too few seeds, or no rival. Series that tie are all best.
    """
    sign = 1 if measures.get(measure).best == "low" else -1
    means = {entry: float(values.mean()) for entry, values in scores.items()}
    ranked = sorted((e for e in means if not math.isnan(means[e])), key=lambda e: sign * means[e])
    found = {}
    for key in {entry.comparison_key for entry in ranked}:
        comparable = [entry for entry in ranked if entry.comparison_key == key]
        if len(comparable) < 2 or any(entry.needs_seeds for entry in comparable):
            continue
        for entry in comparable:
            if math.isclose(means[entry], means[comparable[0]], rel_tol=_ROUNDING):
                runner_up = comparable[1] if entry is comparable[0] else comparable[0]
                found[entry] = Lead(runner_up, paired_difference(entry, runner_up, scores))
    return found


def _differ_by_sample(entry: Series, other: Series) -> bool:
    """The pixels drawn for a regression matter little, except against the same regression."""
    samples = [(s.seeds, s.results[0].run.config.train.pixels) for s in (entry, other)]
    has_one_seed = any(len(seeds) == 1 for seeds, _ in samples)
    return entry.method == other.method and has_one_seed and samples[0] != samples[1]
