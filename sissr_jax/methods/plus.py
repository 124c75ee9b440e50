"""`sissr_plus` and its two simpler variants, which docs/plus.md describes.

`sissr` hides all brightness from the network, although it helps with denoising. These methods
divide the image by one brightness `level` instead, which also gives exact invariance. The network
predicts a positive factor for each band of an initial estimate that is interpolated from the RGB.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from sissr_jax.errors import InputError
from sissr_jax.methods.method import Apply, Contextual, Values, Variables
from sissr_jax.methods.network import wrapper
from sissr_jax.physics.camera import Camera, as_float, project, require_channels

Image = Float[Array, "*batch height width channels"]
Bands = Float[Array, "*batch height width bands"]

# Offsets are added before the logarithm, so that it does not amplify noise in dark pixels.
OFFSET = 0.001  # Relative to the image brightness.
LOCAL_OFFSET = 0.1  # Relative to the local brightness, so it shrinks in a shadow.
EVEN_OFFSET = 0.01  # The only offset of `sissr_plus_even`, relative to the image brightness.

# The weights of the input features. The last is small, since it depends on the image brightness.
COLOUR_WEIGHT, DETAIL_WEIGHT, BRIGHTNESS_WEIGHT = 3.75, 3.75, 0.375
OUTPUT_SCALE = 0.2
WINDOW = 9
_SAME_CENTRE = 1.0  # The distance in nm below which the centres of two channels begin to merge.


@wrapper(reach=3, pads_once=False, level_jitter=(-1.5, 3.5))
def sissr_plus(backbone: Apply, camera: Camera) -> Contextual:
    """An invariant method whose network sees colour, local contrast and relative brightness.

    `f(a * rgb) = a * f(rgb)` holds for any gain `a >= 0` that is uniform over the image. The
    spectra are never negative.
    """

    def apply(variables: Variables, rgb: Image, level: Real[ArrayLike, "..."]) -> Bands:
        level = as_float(level)
        relative = balanced(rgb, camera) / jnp.where(level > 0, level, 1)
        local_mean = box_mean(jnp.mean(relative, axis=-1, keepdims=True), 3)
        lifted = relative + OFFSET + LOCAL_OFFSET * local_mean
        initial = project(lifted, interpolation_basis(camera))
        spectra = decode(backbone(variables, encode(lifted, camera))) * initial * level
        return jnp.where(local_mean > 0, spectra, 0)  # Only all-black areas map to zero.

    return Contextual(apply, lambda rgb: robust_level(rgb, camera))


def encode(lifted: Image, camera: Camera) -> Image:
    """Returns the network's input: log chromaticity plus local contrast and log brightness."""
    logs = jnp.log(lifted)
    grey = jnp.mean(logs, axis=-1, keepdims=True)
    colour = project(logs - grey, _unmixing(camera))
    detail = grey - box_mean(grey, 5)
    return COLOUR_WEIGHT * colour + DETAIL_WEIGHT * detail + BRIGHTNESS_WEIGHT * (grey + 2)


def decode(output: Bands) -> Bands:
    """Returns exp(even minus odd output channels), each set interpolated to all bands.

    An output of zeros thus leaves the initial estimate unchanged, and a network that ends in a ReLU
    can lower a band as well as raise it.
    """
    index = np.arange(output.shape[-1])
    tent = np.maximum(2 - np.abs(index[:, None] - index), 0)
    even, odd = (tent * (index[:, None] % 2 == parity) for parity in (0, 1))
    signed = even / even.sum(axis=0) - odd / np.maximum(odd.sum(axis=0), 1)
    return jnp.exp(jnp.minimum(project(output, OUTPUT_SCALE * signed), 10))


def robust_level(rgb: Values, camera: Camera) -> Values:
    """Returns each image's brightness as (..., 1, 1, 1), robustly against small light sources.

    It is the geometric mean of the 95th percentile and the image's geometric mean, scaled to be
    near the white of a typical scene. An image that is over 95% black uses its maximum instead.
    """
    xp, axes, plane = rgb.__array_namespace__(), (-2, -1), brightness(rgb, camera)
    step = math.isqrt(math.prod(plane.shape[-2:]) >> 14) or 1  # Sorting all would be slow.
    sample = eroded(plane)[..., ::step, ::step]
    bright = xp.quantile(sample, 0.95, axis=axes, keepdims=True)
    relative = xp.maximum(sample / xp.where(bright > 0, bright, 1), 1e-3)
    halfway = xp.exp(xp.log(relative).mean(axis=axes, keepdims=True) / 2)
    level = xp.where(bright > 0, 5.2 * halfway * bright, plane.max(axis=axes, keepdims=True))
    return level.astype(rgb.dtype)[..., None]


def _unmixing(camera: Camera) -> Float[Array, "channels channels"]:
    """Returns the matrix that undoes channel crosstalk. Nearly equal channels stay mixed."""
    response = jnp.asarray(camera.response)
    crosstalk = project(interpolation_basis(camera), response / response.sum(axis=0))
    return jnp.linalg.pinv(crosstalk, rtol=0.02)


@wrapper(reach=1)
def sissr_plus_even(backbone: Apply, camera: Camera) -> Contextual:
    """A simpler `sissr_plus` for evenly lit scenes, whose input has no local contrast.

    It is also invariant to a uniform gain and never negative, but lamps and shadows mislead it.
    """

    def apply(variables: Variables, rgb: Image, level: Real[ArrayLike, "..."]) -> Bands:
        level = as_float(level)
        relative = balanced(rgb, camera) / jnp.where(level > 0, level, 1)
        factors = positive(backbone(variables, encode_even(relative)))
        return factors * initial_estimate(relative, camera) * level

    return Contextual(apply, lambda rgb: percentile_level(rgb, camera))


@wrapper(reach=WINDOW // 2, pads_once=False)
def sissr_plus_local(backbone: Apply, camera: Camera, window: int = WINDOW) -> Apply:
    """`sissr_plus_even` with the brightness averaged over a `window` around each pixel.

    It also tolerates a gain that varies over the image, if that is nearly constant in a window.
    """
    if window < 1 or window % 2 == 0:
        raise InputError(f"The window must be a positive odd number of pixels, not {window}.")
    plus = sissr_plus_even(backbone, camera)

    def apply(variables: Variables, rgb: Real[ArrayLike, "*batch height width channels"]) -> Bands:
        grey = jnp.mean(balanced(as_float(rgb), camera), axis=-1, keepdims=True)
        return plus(variables, rgb, box_mean(grey, window))

    return apply


def percentile_level(rgb: Values, camera: Camera) -> Values:
    """Returns the 99th percentile of each image's brightness, with shape (..., 1, 1, 1).

    Hot pixels are removed first. In a mostly black image the percentile would be noise, so the
    result is at least half of the brightness-weighted mean.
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
    """Returns the input of `sissr_plus_even`: log chromaticity plus scaled log brightness."""
    logs = jnp.log(relative + EVEN_OFFSET)
    grey = jnp.mean(logs, axis=-1, keepdims=True)
    return logs - grey + 0.3 * (grey + 2)


def initial_estimate(relative: Image, camera: Camera) -> Bands:
    """Returns the initial spectra of `sissr_plus_even`, interpolated linearly from the RGB.

    A black pixel with a lit neighbour may be noise, so it gets the offset. Black areas stay zero.
    """
    lit = box_mean(jnp.sum(relative, axis=-1, keepdims=True), 3) > 0
    return project(relative + EVEN_OFFSET * lit, interpolation_basis(camera))


def positive(x: Bands) -> Bands:
    """A smooth ReLU. It is 0.1 at 0, so every band keeps a gradient."""
    return jnp.maximum(x + jnp.sqrt(x * x + 0.04), 0) / 2


def balanced(rgb: Image, camera: Camera) -> Image:
    """Clips at zero, and white-balances so that a flat spectrum of 1 gives 1 in every channel."""
    require_channels(rgb, camera.channels)
    return jnp.maximum(rgb, 0) / jnp.sum(jnp.asarray(camera.response), axis=0)


def brightness(rgb: Values, camera: Camera) -> Values:
    """Returns the mean of the white-balanced channels, with shape (..., H, W)."""
    require_channels(rgb, camera.channels)
    xp, count = rgb.__array_namespace__(), camera.channels
    white = xp.asarray(camera.response).sum(axis=0)
    first, *others = (xp.maximum(rgb[..., c], 0) / (count * white[c]) for c in range(count))
    return sum(others, first)


def eroded(plane: Values) -> Values:
    """Removes hot pixels with a 2x2 minimum filter."""
    xp = plane.__array_namespace__()
    if plane.shape[-2] > 1:
        plane = xp.minimum(plane[..., 1:, :], plane[..., :-1, :])
    if plane.shape[-1] > 1:
        plane = xp.minimum(plane[..., 1:], plane[..., :-1])
    return plane


def interpolation_basis(camera: Camera) -> Float[Array, "channels bands"]:
    """Returns the matrix that interpolates linearly between the channels' centre wavelengths.

    Channels with the same centre are averaged, so that rounding errors do not decide their order.
    """
    wavelengths, weights = as_float(camera.wavelengths), jnp.maximum(camera.response, 0) ** 2
    centres = jnp.sum(wavelengths[:, None] * weights, axis=0) / jnp.sum(weights, axis=0)
    nearness = jnp.maximum(1 - jnp.abs(centres[:, None] - centres) / _SAME_CENTRE, 0)
    shares, order = nearness / nearness.sum(axis=0), jnp.argsort(centres)
    return jax.vmap(lambda row: jnp.interp(wavelengths, centres[order], row[order]))(shares)


def box_mean(x: Array, side: int) -> Array:
    """Applies a square box filter, with edge padding."""
    *batch, height, width, _ = x.shape
    x = jnp.pad(x, [(0, 0)] * len(batch) + [(side // 2, side // 2)] * 2 + [(0, 0)], "edge")
    x = jnp.asarray(sum(x[..., i : i + height, :, :] for i in range(side)))
    return jnp.asarray(sum(x[..., i : i + width, :] for i in range(side))) / side**2
