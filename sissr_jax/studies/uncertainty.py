"""Confidence intervals and tests for a mean over scenes and seeds.

Both the scenes and the seeds are random samples. The variance of the mean comes from a two-way
analysis of variance with random effects, and each of its parts is scaled by Student's t for its own
sample size (Banerjee's rule). A few seeds often agree by chance, which hides their part. So the
interval is never narrower than Student's t interval over the seeds alone.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

LEVEL = 0.95
_LEAST_P = 1e-30


class Estimate(NamedTuple):
    """A mean, its 95% confidence interval, and the two-sided p-value for a true mean of zero.

    All but the mean are NaN where no test is possible: for a single value, for a value that is not
    finite, and for a gap between rows of which one has too few seeds.
    """

    mean: float
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan

    @property
    def may_be_chance(self) -> bool:
        """Whether the interval includes zero, or there is no interval."""
        return not self.p < 1 - LEVEL


def estimate(*terms: np.ndarray) -> Estimate:
    """Estimates a sum of means. Each term is (seeds, scenes), with the same scenes as the others.

    A term with one seed is taken to be deterministic. If all are, this is Student's t over the
    scenes.
    """
    mean = float(sum(term.mean() for term in terms))
    if not math.isfinite(mean) or all(term.size == 1 for term in terms):
        return Estimate(mean)
    margin = half_width(*terms)
    # The p-value is the level at which the interval just reaches zero.
    if abs(mean) <= margin(1):
        p = 1.0
    elif abs(mean) >= margin(_LEAST_P):
        p = _LEAST_P
    else:
        p = math.exp(brentq(lambda x: margin(math.exp(x)) - abs(mean), math.log(_LEAST_P), 0))
    half = float(margin(1 - LEVEL))
    return Estimate(mean, mean - half, mean + half, p)


def gap(scores: np.ndarray, baseline: np.ndarray, same_seeds: bool) -> Estimate:
    """Estimates `scores` minus `baseline`, paired by scene, and by seed if those are the same."""
    with np.errstate(invalid="ignore"):
        return estimate(scores - baseline) if same_seeds else estimate(scores, -baseline)


def half_width(*terms: np.ndarray) -> Callable[[float], np.ndarray]:
    """Returns a function from a significance level to half the width of the interval.

    Each term is (..., seeds, scenes). Leading axes are independent experiments.
    """
    by_scene = np.sum([term.mean(axis=-2) for term in terms], axis=0)
    of_scenes = _variance_of_mean(by_scene), by_scene.shape[-1]
    seeded = [term for term in terms if term.shape[-2] > 1]
    of_seeds = [(_variance_of_mean(term.mean(axis=-1)), term.shape[-2]) for term in seeded]
    # The residual is in the variance of the scenes too, and must count only once.
    added = [
        (np.maximum(variance - _residual(term), 0), seeds)
        for term, (variance, seeds) in zip(seeded, of_seeds, strict=True)
    ]

    def margin(p: float) -> np.ndarray:
        def squared(variance: np.ndarray, size: int) -> np.ndarray:
            return variance * stdtrit(max(size - 1, 1), p / 2) ** 2

        jointly = np.sum([squared(*part) for part in (of_scenes, *added)], axis=0)
        return np.sqrt(np.max([jointly, *(squared(*part) for part in of_seeds)], axis=0))

    return margin


def _variance_of_mean(values: np.ndarray) -> np.ndarray:
    """Returns the squared standard error along the last axis, or 0 for a single value."""
    return values.var(axis=-1) / max(values.shape[-1] - 1, 1)


def _residual(scores: np.ndarray) -> np.ndarray:
    """Returns the variance of the mean that neither the seeds nor the scenes explain."""
    centred = scores - scores.mean(axis=-2, keepdims=True)
    return _variance_of_mean(centred).mean(axis=-1) / (scores.shape[-2] - 1)
