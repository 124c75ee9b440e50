"""How far a mean over scenes and seeds can be trusted, and whether a gap may be chance.

Both the scenes and the seeds are samples. The variance of a mean is that of the scenes' means, plus
what the seeds differ by beyond the scatter within a scene: the two-way analysis of variance with
random effects. Each part is widened by Student's t for its own size of sample (Banerjee's rule).
Pooling their degrees of freedom would make the interval too narrow for three seeds.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

LEVEL = 0.95
_LEAST_P = 1e-30


class Estimate(NamedTuple):
    """A mean, its 95% interval, and the two-sided p-value of its being zero.

    All but the mean are NaN if there is only one value, or one that is not finite.
    """

    mean: float
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan

    @property
    def may_be_chance(self) -> bool:
        """Whether the interval fails to rule out zero."""
        return not self.p < 1 - LEVEL


def estimate(*terms: np.ndarray) -> Estimate:
    """Estimates a sum of means. Each term is (seeds, scenes), with the same scenes as the others.

    With one seed this is Student's t over the scenes, and with one scene that over the seeds.
    """
    by_scene = np.sum([term.mean(axis=0) for term in terms], axis=0)
    mean, scenes = float(by_scene.mean()), len(by_scene)
    if not math.isfinite(mean):
        return Estimate(mean)
    parts = [_of_seeds(term) for term in terms if len(term) > 1]
    if scenes > 1:
        parts.append((by_scene.var(ddof=1) / scenes, scenes - 1))
    if not parts:
        return Estimate(mean)
    variances, freedoms = np.transpose(parts)

    def margin(p: float) -> float:
        return math.sqrt(np.sum(variances * stdtrit(freedoms, p / 2) ** 2))

    # The p-value is the level at which the interval just reaches zero.
    if abs(mean) <= margin(1):
        p = 1.0
    elif abs(mean) >= margin(_LEAST_P):
        p = _LEAST_P
    else:
        p = math.exp(brentq(lambda x: margin(math.exp(x)) - abs(mean), math.log(_LEAST_P), 0))
    return Estimate(mean, mean - margin(1 - LEVEL), mean + margin(1 - LEVEL), p)


def gap(scores: np.ndarray, baseline: np.ndarray, same_seeds: bool) -> Estimate:
    """Estimates `scores` less `baseline`, paired by scene, and by seed if those are the same."""
    with np.errstate(invalid="ignore"):
        return estimate(scores - baseline) if same_seeds else estimate(scores, -baseline)


def _of_seeds(scores: np.ndarray) -> tuple[float, int]:
    """Returns the variance that the seeds add, and its degrees of freedom."""
    seeds, scenes = scores.shape
    by_seed = scores.mean(axis=1, keepdims=True)
    residuals = scores - by_seed - scores.mean(axis=0) + scores.mean()
    scatter = np.sum(residuals**2) / ((seeds - 1) * max(scenes - 1, 1))
    added = max(by_seed.var(ddof=1) - scatter / scenes, 0) / seeds
    return added, seeds - 1
