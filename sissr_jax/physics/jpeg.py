"""Simulates the artefacts of baseline JPEG (ITU-T T.81) on the device, without writing a file."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from sissr_jax.physics.camera import as_float, project

# The example tables of the standard's Annex K, which nearly every encoder scales.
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


def compress(
    encoded: Real[ArrayLike, "*batch height width 3"], quality: Real[ArrayLike, ""]
) -> Float[Array, "*batch height width 3"]:
    """Returns an image in [0, 1] after JPEG with 4:2:0 chroma, at a quality of 1 to 100."""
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
