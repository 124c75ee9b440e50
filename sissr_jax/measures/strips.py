"""Computes several measures of a large image in horizontal strips.

The intermediate arrays then stay in the cache, and memory does not grow with the image's height.
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array

from sissr_jax.measures.base import Conditions, Measure, Terms

STRIP_VALUES = 2**19


def score_in_strips(
    measures: Mapping[str, Measure], reference: Array, estimate: Array, conditions: Conditions
) -> dict[str, Array]:
    """Returns the same values as calling each measure. All must have the same `overlap`."""
    (overlap,) = {measure.overlap for measure in measures.values()}
    large = reference.ndim >= 3 and reference.shape == estimate.shape and reference.size > 0
    height = reference.shape[-3] if large else 0
    rows = max(STRIP_VALUES * height // max(reference.size, 1), 16)
    if overlap is None or height < 2 * rows + overlap:
        return {
            name: measure(reference, estimate, conditions) for name, measure in measures.items()
        }

    def sums(first: Array) -> dict[str, tuple[Array, Array]]:
        # The last strip is moved up to fit, and leaves out the rows that it then repeats.
        start = jnp.minimum(first, height - overlap - rows)
        new = (start + jnp.arange(rows) >= first).reshape(*[1] * (reference.ndim - 3), rows, 1, 1)
        x, y = (
            jax.lax.dynamic_slice_in_dim(c, start, rows + overlap, -3)
            for c in (reference, estimate)
        )
        terms = {name: measure.unreduced(x, y, conditions) for name, measure in measures.items()}
        return {
            name: Terms(t.values, t.defined & new).sums((-3, -2, -1)) for name, t in terms.items()
        }

    strips = jax.lax.map(sums, jnp.arange(0, height - overlap, rows))
    return {
        name: measures[name].finish(totals.sum(axis=0) / counts.sum(axis=0), conditions)
        for name, (totals, counts) in strips.items()
    }
