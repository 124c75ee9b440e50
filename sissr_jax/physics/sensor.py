"""The stages of a camera, from mosaic to JPEG, each usable alone. A signal of 1 is white."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Real

from sissr_jax.errors import InputError
from sissr_jax.physics.camera import as_float, project

# In float32 the variance of `jax.random.poisson` is off by percents at a million counts. From
# this count on, a normal distribution differs from Poisson's only by a skew under 0.006.
_NORMAL_FROM = 30_000.0

# The example tables of JPEG (ITU-T T.81, Annex K), which nearly every encoder scales.
_LUMA = np.array(
    [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ]
)
_CHROMA = np.pad(
    [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]],
    (0, 4),
    constant_values=99,
)
_TO_YCBCR = np.array(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
).T
_DCT = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
_DCT[0] /= np.sqrt(2)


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


def compress(
    encoded: Real[ArrayLike, "*batch height width 3"], quality: Real[ArrayLike, ""]
) -> Float[Array, "*batch height width 3"]:
    """Returns an image in [0, 1] after simulated 4:2:0 baseline JPEG, at a quality of 1 to 100."""
    *batch, height, width, _ = jnp.shape(encoded)
    margins = [(0, 0)] * len(batch) + [(0, -height % 16), (0, -width % 16), (0, 0)]
    planes = project(jnp.pad(255 * as_float(encoded), margins, "edge"), _TO_YCBCR)
    luma, *chroma = jnp.unstack(jnp.round(planes), axis=-1)
    quality = as_float(quality)
    percent = jnp.where(quality < 50, 5000 / quality, 200 - 2 * quality)

    def coded(plane: Array, table: np.ndarray) -> Array:
        steps = jnp.clip(jnp.floor((table * percent + 50) / 100), 1, 255)[:, None, :]
        blocks = plane.reshape(*batch, -1, 8, plane.shape[-1] // 8, 8)
        terms = jnp.einsum("ui,...aibj,vj->...aubv", _DCT, blocks, _DCT, precision="highest")
        terms = jnp.round(terms / steps) * steps
        blocks = jnp.einsum("ui,...aubv,vj->...aibj", _DCT, terms, _DCT, precision="highest")
        return blocks.reshape(plane.shape)

    def halved(plane: Array) -> Array:
        return plane.reshape(*batch, -1, 2, plane.shape[-1] // 2, 2).mean(axis=(-3, -1))

    chroma = [_doubled(_doubled(coded(halved(plane), _CHROMA))) for plane in chroma]
    planes = jnp.stack([coded(luma - 128, _LUMA) + 128, *chroma], axis=-1)
    rgb = project(jnp.round(planes[..., :height, :width, :]), np.linalg.inv(_TO_YCBCR))
    return jnp.clip(jnp.round(rgb), 0, 255) / 255


def _doubled(plane: Array) -> Array:
    """Interpolates the last axis to twice its length, and swaps it with the one before."""
    padded = jnp.concat([plane[..., :1], plane, plane[..., -1:]], axis=-1)
    pairs = 0.75 * plane[..., None] + 0.25 * jnp.stack([padded[..., :-2], padded[..., 2:]], -1)
    return pairs.reshape(*plane.shape[:-1], -1).mT
