"""`sissr_plus`: exact invariance that leaves the network the brightness it needs to denoise."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from sissr_jax.errors import InputError
from sissr_jax.methods.method import Apply, Contextual, Values, Variables
from sissr_jax.methods.network import wrapper
from sissr_jax.physics.camera import Camera, as_float, project

Image = Float[Array, "*batch height width 3"]
Bands = Float[Array, "*batch height width bands"]

OFFSET = 0.001
"""The share of the level that is added before the logarithm, so that it does not amplify noise."""

LOCAL_OFFSET = 0.1
"""The share of the neighbourhood's brightness that is added too. It follows a shadow."""

COLOUR_WEIGHT, DETAIL_WEIGHT, BRIGHTNESS_WEIGHT = 3.75, 3.75, 0.375
"""The weights of the input's parts. Only the last depends on the level, and so it is small."""

OUTPUT_SCALE = 0.2


@wrapper(reach=3, pads_once=False, level_jitter=(-1.5, 3.5))
def sissr_plus(backbone: Apply, camera: Camera) -> Contextual:
    """Shows the network each pixel relative to its neighbours and to the image's level.

    The result follows any one gain of 0 or more, and is never negative.
    """

    def apply(variables: Variables, rgb: Image, level: Real[ArrayLike, "..."]) -> Bands:
        level = as_float(level)
        relative = balanced(rgb, camera) / jnp.where(level > 0, level, 1)
        local_mean = box_mean(jnp.mean(relative, axis=-1, keepdims=True), 3)
        lifted = relative + OFFSET + LOCAL_OFFSET * local_mean
        initial = project(lifted, interpolation_basis(camera))
        spectra = factors(backbone(variables, encode(lifted, camera))) * initial * level
        return jnp.where(local_mean > 0, spectra, 0)  # A black pixel beside light may be noise.

    return Contextual(apply, lambda rgb: robust_level(rgb, camera))


def encode(lifted: Image, camera: Camera) -> Image:
    """Returns log colour, with local contrast and a little log brightness in all channels."""
    logs = jnp.log(lifted)
    grey = jnp.mean(logs, axis=-1, keepdims=True)
    colour = project(logs - grey, _unmixing(camera))
    detail = grey - box_mean(grey, 5)
    return COLOUR_WEIGHT * colour + DETAIL_WEIGHT * detail + BRIGHTNESS_WEIGHT * (grey + 2)


def factors(output: Bands) -> Bands:
    """Returns exp(even bands - odd bands), each interpolated to all bands.

    A network that gives zeros thus starts at the initial spectrum, and one that ends in a ReLU can
    lower a band as well as raise it.
    """
    index = np.arange(output.shape[-1])
    tent = np.maximum(2 - np.abs(index[:, None] - index), 0)
    even, odd = (tent * (index[:, None] % 2 == parity) for parity in (0, 1))
    signed = even / even.sum(axis=0) - odd / np.maximum(odd.sum(axis=0), 1)
    return jnp.exp(jnp.minimum(project(output, OUTPUT_SCALE * signed), 10))


def robust_level(rgb: Values, camera: Camera) -> Values:
    """Returns a brightness of each image that a small lamp hardly moves, as (..., 1, 1, 1).

    It lies between the geometric mean and the 95th percentile, and is scaled to be near the white
    of a usual scene. A frame that is over 95% black takes its largest brightness instead. A numpy
    image stays in numpy.
    """
    xp, axes, plane = rgb.__array_namespace__(), (-2, -1), brightness(rgb, camera)
    step = math.isqrt(math.prod(plane.shape[-2:]) >> 14) or 1  # Sorting all would be slow.
    sample = eroded(plane)[..., ::step, ::step]
    bright = xp.quantile(sample, 0.95, axis=axes, keepdims=True)
    relative = xp.maximum(sample / xp.where(bright > 0, bright, 1), 1e-3)
    halfway = xp.exp(xp.log(relative).mean(axis=axes, keepdims=True) / 2)
    level = xp.where(bright > 0, 5.2 * halfway * bright, plane.max(axis=axes, keepdims=True))
    return level.astype(rgb.dtype)[..., None]


def _unmixing(camera: Camera) -> Float[Array, "3 3"]:
    """Undoes the overlap of the camera's curves. Nearly equal channels are left mixed."""
    response = jnp.asarray(camera.response)
    return jnp.linalg.pinv(
        project(interpolation_basis(camera), response / response.sum(axis=0)), rtol=0.02
    )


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


def balanced(rgb: Image, camera: Camera) -> Image:
    """Scales the channels so that a flat spectrum of 1 is white. Negative ones count as zero."""
    return jnp.maximum(rgb, 0) / jnp.sum(jnp.asarray(camera.response), axis=0)


def brightness(rgb: Values, camera: Camera) -> Values:
    """Returns the mean of the balanced channels, as (..., H, W). A numpy image stays in numpy."""
    xp = rgb.__array_namespace__()
    white = xp.asarray(camera.response).sum(axis=0)
    red, green, blue = (xp.maximum(rgb[..., c], 0) / (3 * white[c]) for c in range(3))
    return red + green + blue


def eroded(plane: Values) -> Values:
    """Removes hot pixels, by taking the least of each 2x2."""
    xp = plane.__array_namespace__()
    if plane.shape[-2] > 1:
        plane = xp.minimum(plane[..., 1:, :], plane[..., :-1, :])
    if plane.shape[-1] > 1:
        plane = xp.minimum(plane[..., 1:], plane[..., :-1])
    return plane


def interpolation_basis(camera: Camera) -> Float[Array, "3 bands"]:
    """Returns the spectra that join the channels by straight lines between their wavelengths."""
    wavelengths, weights = as_float(camera.wavelengths), jnp.maximum(camera.response, 0) ** 2
    centres = jnp.sum(wavelengths[:, None] * weights, axis=0) / jnp.sum(weights, axis=0)
    order = jnp.argsort(centres)
    return jax.vmap(lambda row: jnp.interp(wavelengths, centres[order], row[order]))(jnp.eye(3))


def box_mean(x: Array, side: int) -> Array:
    """Averages the square around each pixel, with the edge repeated."""
    *batch, height, width, _ = x.shape
    x = jnp.pad(x, [(0, 0)] * len(batch) + [(side // 2, side // 2)] * 2 + [(0, 0)], "edge")
    x = jnp.asarray(sum(x[..., i : i + height, :, :] for i in range(side)))
    return jnp.asarray(sum(x[..., i : i + width, :] for i in range(side))) / side**2
