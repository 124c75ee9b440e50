"""The mean spectral information divergence."""

import jax.numpy as jnp

from sissr_jax.measures.base import Conditions, Measure, Spectra, Terms, known_spectra
from sissr_jax.physics.scale import normalize

_FLOOR = 1e-15


def _shares(spectra: Spectra) -> Spectra:
    """Each band's share of the total magnitude. A negative band keeps its sign."""
    unit = normalize(spectra)
    total = jnp.sum(jnp.abs(unit), axis=-1, keepdims=True)
    return unit / jnp.where(total == 0, 1, total)


def _divergence(reference: Spectra, estimate: Spectra, conditions: Conditions) -> Terms:
    reference, known = known_spectra(reference, nonzero=True)
    p, q = _shares(reference), _shares(estimate)
    # Only the logarithm is floored, so that the first factor still pulls a negative band up.
    log_ratio = jnp.log(jnp.maximum(p, _FLOOR) / jnp.maximum(q, _FLOOR))
    return Terms(jnp.sum((p - q) * log_ratio, axis=-1, keepdims=True), known)


msid = Measure("MSID", "other", "nat", _divergence)
