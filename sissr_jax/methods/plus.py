"""`sissr_plus`: exact invariance that leaves the network the brightness it needs to denoise."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from sissr_jax.errors import InputError
from sissr_jax.methods.method import Apply, Contextual, Variables
from sissr_jax.methods.network import wrapper
from sissr_jax.physics.camera import Camera, as_float, project

Image = Float[Array, "*batch height width 3"]
Bands = Float[Array, "*batch height width bands"]

FLOOR = 0.01
"""The share of the level below which the logarithm flattens, so that it does not amplify noise."""

WINDOW = 9


@wrapper(reach=1)
def sissr_plus(backbone: Apply, camera: Camera) -> Contextual:
    """Shows the network each pixel relative to the image's level. Spectra are never negative.

    The result follows any one gain of 0 or more.
    """

    def apply(variables: Variables, rgb: Image, level: Real[ArrayLike, "..."]) -> Bands:
        level = as_float(level)
        relative = balanced(rgb, camera) / jnp.where(level > 0, level, 1)
        factors = positive(backbone(variables, encode(relative)))
        return factors * rough_spectra(relative, camera) * level

    return Contextual(apply, lambda rgb: image_level(rgb, camera))


@wrapper(reach=WINDOW // 2, pads_once=False)
def sissr_plus_local(backbone: Apply, camera: Camera, window: int = WINDOW) -> Apply:
    """`sissr_plus` with each pixel's level taken from the `window` x `window` pixels around it.

    It also follows a gain that changes slowly, or away from its edges.
    """
    if window < 1 or window % 2 == 0:
        raise InputError(f"The window is an odd number of pixels, not {window}.")
    plus = sissr_plus(backbone, camera)

    def apply(variables: Variables, rgb: Real[ArrayLike, "*batch height width 3"]) -> Bands:
        brightness = jnp.mean(balanced(as_float(rgb), camera), axis=-1, keepdims=True)
        return plus(variables, rgb, box_mean(brightness, window))

    return apply


def image_level(rgb: Array | np.ndarray, camera: Camera) -> Array | np.ndarray:
    """Returns the 99th percentile of each image's brightness, with shape (..., 1, 1, 1).

    A hot pixel is removed first. In a mostly black frame the percentile would be noise, so the
    level is at least half the brightness-weighted mean. A numpy image stays in numpy.
    """
    xp, axes = (np if isinstance(rgb, np.ndarray) else jnp), (-2, -1)
    white = xp.asarray(camera.response).sum(axis=0)
    red, green, blue = (xp.maximum(rgb[..., c], 0) / (3 * white[c]) for c in range(3))
    brightness = eroded = red + green + blue
    if eroded.shape[-2] > 1:
        eroded = xp.minimum(eroded[..., 1:, :], eroded[..., :-1, :])
    if eroded.shape[-1] > 1:
        eroded = xp.minimum(eroded[..., 1:], eroded[..., :-1])

    peak = eroded.max(axis=axes, keepdims=True)
    eroded = eroded / xp.where(peak > 0, peak, 1)
    weighted = (eroded**2).sum(axis=axes) / xp.maximum(eroded.sum(axis=axes), 1)
    step = math.isqrt(math.prod(eroded.shape[-2:]) >> 14) + 1  # Sorting all would be slow.
    percentile = xp.quantile(eroded[..., ::step, ::step], 0.99, axis=axes)
    level = peak[..., 0, 0] * xp.maximum(percentile, weighted / 2)
    lone_points = xp.max(brightness, axis=axes)
    return xp.where(level > 0, level, lone_points).astype(rgb.dtype)[..., None, None, None]


def balanced(rgb: Image, camera: Camera) -> Image:
    """Scales the channels so that a flat spectrum of 1 is white. Negative ones count as zero."""
    return jnp.maximum(rgb, 0) / jnp.sum(jnp.asarray(camera.response), axis=0)


def encode(relative: Image) -> Image:
    """Returns log chromaticity, with a share of log brightness added to all three channels."""
    logs = jnp.log(relative + FLOOR)
    brightness = jnp.mean(logs, axis=-1, keepdims=True)
    return logs - brightness + 0.3 * (brightness + 2)


def rough_spectra(relative: Image, camera: Camera) -> Bands:
    """Joins the channels by straight lines between their wavelengths.

    A black pixel beside light may be noise, and gets the floor. One amid black stays zero.
    """
    wavelengths, weights = as_float(camera.wavelengths), jnp.maximum(camera.response, 0) ** 2
    centres = jnp.sum(wavelengths[:, None] * weights, axis=0) / jnp.sum(weights, axis=0)
    order = jnp.argsort(centres)
    lines = jax.vmap(lambda row: jnp.interp(wavelengths, centres[order], row[order]))(jnp.eye(3))
    lit = box_mean(jnp.sum(relative, axis=-1, keepdims=True), 3) > 0
    return project(relative + FLOOR * lit, lines)


def positive(x: Bands) -> Bands:
    """A smooth ReLU. It is 0.1 at 0, and so never lets a band die."""
    return jnp.maximum(x + jnp.sqrt(x * x + 0.04), 0) / 2


def box_mean(x: Array, side: int) -> Array:
    """Averages the square around each pixel, with the edge repeated."""
    *batch, height, width, _ = x.shape
    x = jnp.pad(x, [(0, 0)] * len(batch) + [(side // 2, side // 2)] * 2 + [(0, 0)], "edge")
    x = jnp.asarray(sum(x[..., i : i + height, :, :] for i in range(side)))
    return jnp.asarray(sum(x[..., i : i + width, :] for i in range(side))) / side**2
