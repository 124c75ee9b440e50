"""The measures of a spectrum's shape: the spectral information divergence, and the angle.

SAM, MAngE and APPSA are three names for the angle.
"""

import jax.numpy as jnp
from jaxtyping import Array

from sissr_jax.measures.base import Conditions, Measure, Spectra, Terms, known_directions
from sissr_jax.physics.scale import normalize, safe_sqrt


def _angle(reference: Spectra, estimate: Spectra, conditions: Conditions) -> Terms:
    # The arccosine of a float32 cannot resolve angles under 0.02 degrees; the two diagonals of
    # the unit vectors' rhombus can. They also make a zero estimate a right angle.
    (u, known), v = known_directions(reference), normalize(estimate)
    short, long = (safe_sqrt(jnp.sum(d * d, axis=-1, keepdims=True)) for d in (u - v, u + v))
    return Terms(2 * jnp.arctan2(short, long), known)


def _degrees(mean: Array, conditions: Conditions) -> Array:
    return jnp.degrees(mean)


sam = Measure("SAM", "angular", "degree", _angle, _degrees)
mange = Measure("MAngE", "angular", "degree", _angle, _degrees)
appsa = Measure("APPSA", "angular", "radian", _angle)


_MIN_PROBABILITY = 1e-15


def _distribution(unit: Spectra) -> Spectra:
    """Divides by the sum of the bands' magnitudes. A negative band keeps its sign."""
    total = jnp.sum(jnp.abs(unit), axis=-1, keepdims=True)
    return unit / jnp.where(total == 0, 1, total)


def _divergence(reference: Spectra, estimate: Spectra, conditions: Conditions) -> Terms:
    direction, known = known_directions(reference)
    p, q = _distribution(direction), _distribution(normalize(estimate))
    # Only the logarithm is floored, so that the first factor still pulls a negative band up.
    log_ratio = jnp.log(jnp.maximum(p, _MIN_PROBABILITY) / jnp.maximum(q, _MIN_PROBABILITY))
    return Terms(jnp.sum((p - q) * log_ratio, axis=-1, keepdims=True), known)


msid = Measure("MSID", "other", "nat", _divergence)
