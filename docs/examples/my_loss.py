import jax.numpy as jnp

import sissr_jax


def curvature(reference, estimate):
    """Compares the second differences of two normalised spectra, each (..., bands)."""
    error = sissr_jax.normalize(estimate) - sissr_jax.normalize(reference)
    return jnp.mean(jnp.abs(jnp.diff(error, n=2)))
