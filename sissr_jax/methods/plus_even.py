"""Two simpler relatives of `sissr_plus`, whose network sees all of a pixel relative to a level."""

import math

import jax.numpy as jnp
from jaxtyping import ArrayLike, Real

from sissr_jax.errors import InputError
from sissr_jax.methods.images import (
    Bands,
    Image,
    Values,
    balanced,
    box_mean,
    brightness,
    eroded,
    interpolation_basis,
)
from sissr_jax.methods.method import Apply, Contextual, Variables
from sissr_jax.methods.network import wrapper
from sissr_jax.physics.camera import Camera, as_float, project

EVEN_OFFSET = 0.01
"""The share of the level below which the logarithm flattens, so that it does not amplify noise."""

WINDOW = 9


@wrapper(reach=1)
def sissr_plus_even(backbone: Apply, camera: Camera) -> Contextual:
    """Shows the network each pixel relative to the image's level. Spectra are never negative.

    The result follows any one gain of 0 or more, but a lamp or a shadow misleads it.
    """

    def apply(variables: Variables, rgb: Image, level: Real[ArrayLike, "..."]) -> Bands:
        level = as_float(level)
        relative = balanced(rgb, camera) / jnp.where(level > 0, level, 1)
        factors = positive(backbone(variables, encode_even(relative)))
        return factors * initial_estimate(relative, camera) * level

    return Contextual(apply, lambda rgb: percentile_level(rgb, camera))


@wrapper(reach=WINDOW // 2, pads_once=False)
def sissr_plus_local(backbone: Apply, camera: Camera, window: int = WINDOW) -> Apply:
    """`sissr_plus_even` with each pixel's level taken from a `window` of pixels around it.

    It also follows a gain that changes slowly, or away from its edges.
    """
    if window < 1 or window % 2 == 0:
        raise InputError(f"The window is an odd number of pixels, not {window}.")
    plus = sissr_plus_even(backbone, camera)

    def apply(variables: Variables, rgb: Real[ArrayLike, "*batch height width 3"]) -> Bands:
        grey = jnp.mean(balanced(as_float(rgb), camera), axis=-1, keepdims=True)
        return plus(variables, rgb, box_mean(grey, window))

    return apply


def percentile_level(rgb: Values, camera: Camera) -> Values:
    """Returns the 99th percentile of each image's brightness, with shape (..., 1, 1, 1).

    A hot pixel is removed first. In a mostly black frame the percentile would be noise, so the
    level is at least half the brightness-weighted mean. A numpy image stays in numpy.
    """
    xp, axes, plane = rgb.__array_namespace__(), (-2, -1), brightness(rgb, camera)
    kept = eroded(plane)
    peak = kept.max(axis=axes, keepdims=True)
    kept = kept / xp.where(peak > 0, peak, 1)
    weighted = (kept**2).sum(axis=axes) / xp.maximum(kept.sum(axis=axes), 1)
    step = math.isqrt(math.prod(kept.shape[-2:]) >> 14) + 1  # Sorting all would be slow.
    percentile = xp.quantile(kept[..., ::step, ::step], 0.99, axis=axes)
    level = peak[..., 0, 0] * xp.maximum(percentile, weighted / 2)
    lone_points = xp.max(plane, axis=axes)
    return xp.where(level > 0, level, lone_points).astype(rgb.dtype)[..., None, None, None]


def encode_even(relative: Image) -> Image:
    """Returns log chromaticity, with a share of log brightness added to all three channels."""
    logs = jnp.log(relative + EVEN_OFFSET)
    grey = jnp.mean(logs, axis=-1, keepdims=True)
    return logs - grey + 0.3 * (grey + 2)


def initial_estimate(relative: Image, camera: Camera) -> Bands:
    """Joins the channels by straight lines between their wavelengths.

    A black pixel beside light may be noise, and gets the floor. One amid black stays zero.
    """
    lit = box_mean(jnp.sum(relative, axis=-1, keepdims=True), 3) > 0
    return project(relative + EVEN_OFFSET * lit, interpolation_basis(camera))


def positive(x: Bands) -> Bands:
    """A smooth ReLU. It is 0.1 at 0, and so never lets a band die."""
    return jnp.maximum(x + jnp.sqrt(x * x + 0.04), 0) / 2
