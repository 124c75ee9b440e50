"""`sissr_plus`: exact invariance that leaves the network the brightness it needs to denoise."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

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
