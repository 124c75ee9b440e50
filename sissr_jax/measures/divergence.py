"""The mean spectral information divergence."""

import jax.numpy as jnp

from sissr_jax.measures.base import Conditions, Measure, Spectra, Terms, known_directions
from sissr_jax.physics.scale import normalize

_MIN_PROBABILITY = 1e-15


def _distribution(unit: Spectra) -> Spectra:
    """Each band's share of the total magnitude. A negative band keeps its sign."""
    total = jnp.sum(jnp.abs(unit), axis=-1, keepdims=True)
    return unit / jnp.where(total == 0, 1, total)


def _divergence(reference: Spectra, estimate: Spectra, conditions: Conditions) -> Terms:
    direction, known = known_directions(reference)
    p, q = _distribution(direction), _distribution(normalize(estimate))
    # Only the logarithm is floored, so that the first factor still pulls a negative band up.
    log_ratio = jnp.log(jnp.maximum(p, _MIN_PROBABILITY) / jnp.maximum(q, _MIN_PROBABILITY))
    return Terms(jnp.sum((p - q) * log_ratio, axis=-1, keepdims=True), known)


msid = Measure("MSID", "other", "nat", _divergence)
