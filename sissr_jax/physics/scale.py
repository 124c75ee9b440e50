"""Scale normalisation and scale propagation (Eqs. 11 to 13).

No epsilon is added anywhere: it would break invariance in dark pixels. Zero vectors are masked
before and after each division instead, which also keeps their gradients finite.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Real

from sissr_jax.physics.camera import as_float, project, require_channels


def polar(
    x: Real[ArrayLike, "*batch channels"],
) -> tuple[Float[Array, "*batch channels"], Float[Array, "*batch 1"]]:
    """Splits each vector on the last axis into its direction and its length. Zero gives zeros."""
    x = as_float(x)
    # Squares of very small or large values exceed float32's range, so divide by the peak first.
    peak = jax.lax.stop_gradient(jnp.max(jnp.abs(x), axis=-1, keepdims=True))
    is_zero = peak == 0
    x = x / jnp.where(is_zero, 1, peak)
    length = jnp.sqrt(jnp.where(is_zero, 1, jnp.sum(x * x, axis=-1, keepdims=True)))
    return jnp.where(is_zero, 0, x / length), length * peak


def normalize(x: Real[ArrayLike, "*batch channels"]) -> Float[Array, "*batch channels"]:
    """Scales each vector on the last axis to unit length. Zero stays zero."""
    return polar(x)[0]


def propagate_scale(
    spectra: Real[ArrayLike, "*batch bands"],
    rgb: Real[ArrayLike, "*batch channels"],
    response: Real[ArrayLike, "_bands channels"],
) -> Float[Array, "*batch bands"]:
    """Scales each spectrum so that its projection comes as close to `rgb` as it can.

    The factor is `<p, rgb> / |p|^2`, with `p` the projection. A spectrum that the camera cannot
    see, and any spectrum of a black pixel, becomes zero.
    """
    require_channels(rgb, jnp.shape(response)[-1])
    shape = normalize(spectra)
    direction, length = polar(project(shape, response))
    along = jnp.sum(direction * as_float(rgb), axis=-1, keepdims=True)
    return shape * (along / jnp.where(length == 0, 1, length))


def safe_sqrt(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Returns the square root, with value and gradient 0 for `x <= 0`. NaN stays NaN."""
    return jnp.where(x <= 0, 0, jnp.sqrt(jnp.where(x <= 0, 1, x)))
