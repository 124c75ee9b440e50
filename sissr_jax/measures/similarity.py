"""The similarity measures, whose best value is 1: GFC and MSSIM."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from sissr_jax.errors import InputError
from sissr_jax.measures.base import (
    Conditions,
    Measure,
    Spectra,
    Terms,
    known_directions,
    known_values,
    one_minus,
)
from sissr_jax.physics.scale import normalize

_UNIFORM = np.full(7, 1 / 7)
_BELL = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))


def _cosine(reference: Spectra, estimate: Spectra, conditions: Conditions) -> Terms:
    direction, known = known_directions(reference)
    cosine = jnp.sum(direction * normalize(estimate), axis=-1, keepdims=True)
    return Terms(jnp.abs(cosine), known)


def _ssim(
    reference: Spectra,
    estimate: Spectra,
    conditions: Conditions,
    window: np.ndarray = _UNIFORM,
    correction: float = 49 / 48,
) -> Terms:
    """Returns the SSIM of each band in each window that is fully inside the image."""
    if reference.ndim < 3 or min(reference.shape[-3:-1]) < len(window):
        raise InputError(
            f"MSSIM needs images of at least {len(window)}x{len(window)} pixels, not shape "
            f"{reference.shape}. Use larger images or another measure."
        )
    reference, known = known_values(reference)
    average = functools.partial(_window_mean, window=window)

    # In terms of the sum and the difference, SSIM takes four window means instead of five, and
    # the small variance of the difference is not lost to rounding.
    total = (reference + estimate) / conditions.peak
    error = (reference - estimate) / conditions.peak
    mean_total, mean_error = average(total) ** 2, average(error) ** 2
    spread_total = correction * (average(total**2) - mean_total)
    spread_error = correction * (average(error**2) - mean_error)
    luminance = 1 - 2 * mean_error / (mean_total + mean_error + 2 * 0.01**2)
    structure = 1 - 2 * spread_error / (spread_total + spread_error + 2 * 0.03**2)
    whole = jax.lax.cond(
        jnp.all(known),
        lambda: jnp.ones(luminance.shape, bool),
        lambda: average((~known).astype(total.dtype)) == 0,
    )
    return Terms(luminance * structure, whole)


def _window_mean(image: Array, window: np.ndarray) -> Array:
    """Filters rows and then columns. XLA sums a uniform window far faster than shifted copies."""
    for axis in (image.ndim - 3, image.ndim - 2):
        if np.ptp(window):
            size = image.shape[axis] - len(window) + 1
            shifts = (
                jax.lax.slice_in_dim(image, i, i + size, axis=axis) for i in range(len(window))
            )
            image = functools.reduce(jnp.add, map(jnp.multiply, window.tolist(), shifts))
        else:
            shape = [len(window) if other == axis else 1 for other in range(image.ndim)]
            image = jax.lax.reduce_window(image, 0.0, jax.lax.add, shape, [1] * image.ndim, "VALID")
    return image if np.ptp(window) else image / len(window) ** 2


gfc = Measure("GFC", "similarity", "", _cosine, to_loss=one_minus)
mssim = Measure("MSSIM", "similarity", "", _ssim, to_loss=one_minus, counts="windows", overlap=6)
gaussian_mssim = dataclasses.replace(
    mssim, terms=functools.partial(_ssim, window=_BELL / _BELL.sum(), correction=1.0), overlap=10
)
"""MSSIM with the 11x11 Gaussian window of Wang et al. (2004) in place of the uniform 7x7."""
