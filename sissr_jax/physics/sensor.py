"""The stages of a sensor, each usable alone. A signal of 1 is the sensor's white level."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Real

from sissr_jax.errors import InputError
from sissr_jax.physics.camera import as_float

# In float32 the variance of `jax.random.poisson` is off by percents at a million counts. From
# this count on, a normal distribution differs from Poisson's only by a skew under 0.006.
_NORMAL_FROM = 30_000.0


def mosaic(rgb: Real[ArrayLike, "*batch height width 3"]) -> Float[Array, "*batch height width"]:
    """Keeps one channel per pixel, in the RGGB pattern: red at the top left."""
    rgb = as_float(rgb)
    channel = np.sum(np.indices(rgb.shape[-3:-1]) % 2, axis=0)
    return jnp.where(channel == 0, rgb[..., 0], jnp.where(channel == 1, rgb[..., 1], rgb[..., 2]))


def add_noise(
    key: PRNGKeyArray,
    signal: Real[ArrayLike, "*shape"],
    electrons: Real[ArrayLike, ""] = 10_000.0,
    dark_noise: Real[ArrayLike, ""] = 5.0,
) -> Float[Array, "*shape"]:
    """Adds shot noise (Poisson) and dark noise (normal). A negative signal counts as zero.

    The result has mean `signal` and variance `signal / electrons + (dark_noise / electrons)^2`.

    Args:
        key: The source of randomness.
        signal: The noise-free signal.
        electrons: The mean count for a signal of 1.
        dark_noise: The standard deviation of the dark noise, in electrons.
    """
    shot_key, bright_key, dark_key = jax.random.split(key, 3)
    mean = jnp.maximum(as_float(signal), 0) * electrons
    counts = jnp.where(
        mean < _NORMAL_FROM,
        jax.random.poisson(shot_key, jnp.minimum(mean, _NORMAL_FROM)).astype(mean.dtype),
        mean + jnp.sqrt(jnp.maximum(mean, 1)) * jax.random.normal(bright_key, mean.shape),
    )
    return (counts + dark_noise * jax.random.normal(dark_key, mean.shape)) / electrons


def quantize(
    signal: Real[ArrayLike, "*shape"], bits: int = 8, *, truncate: bool = False
) -> Float[Array, "*shape"]:
    """Clips to [0, 1] and rounds to `2^bits` levels: to the nearest, or down with `truncate`."""
    top = 2**bits - 1
    levels = jnp.clip(as_float(signal), 0, 1) * top
    return (jnp.floor(levels) if truncate else jnp.round(levels)) / top


def demosaic(raw: Real[ArrayLike, "*batch height width"]) -> Float[Array, "*batch height width 3"]:
    """Fills in the missing channels of an RGGB mosaic by bilinear interpolation."""
    raw = as_float(raw)
    height, width = raw.shape[-2:]
    if min(height, width) < 2:
        raise InputError(f"A {height}x{width} mosaic lacks a colour. It needs at least 2x2 pixels.")

    # Reflection about the edge pixel continues the pattern.
    padded = jnp.pad(raw, [(0, 0)] * (raw.ndim - 2) + [(1, 1), (1, 1)], mode="reflect")
    beside = (padded[..., :-2] + padded[..., 2:]) / 2
    across = beside[..., 1:-1, :]
    down = (padded[..., :-2, 1:-1] + padded[..., 2:, 1:-1]) / 2
    diagonal = (beside[..., :-2, :] + beside[..., 2:, :]) / 2

    odd_row, odd_column = np.indices((height, width)) % 2 == 1

    def from_sites(off_row: np.ndarray, off_column: np.ndarray) -> Array:
        return jnp.where(
            off_row, jnp.where(off_column, diagonal, down), jnp.where(off_column, across, raw)
        )

    green = jnp.where(odd_row != odd_column, raw, (across + down) / 2)
    return jnp.stack(
        [from_sites(odd_row, odd_column), green, from_sites(~odd_row, ~odd_column)], -1
    )
