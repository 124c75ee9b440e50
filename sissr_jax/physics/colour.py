"""Colorimetry: from spectra to XYZ, and from XYZ to CIELAB, proLab and sRGB."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from sissr_jax.physics.camera import as_float, project

Colours = Float[Array, "*batch 3"]

XYZ_TO_SRGB = np.array(
    [
        [3.2404542, -1.5371385, -0.4985314],
        [-0.9692660, 1.8760108, 0.0415560],
        [0.0556434, -0.2040259, 1.0572252],
    ]
).T
"""Maps row vectors of XYZ to linear sRGB."""

_PROLAB = np.array(
    [
        [75.54, 486.66, 167.39],
        [617.72, -595.45, -22.27],
        [48.34, 194.94, -243.28],
        [0.7554, 3.8666, 1.6739],
    ]
).T


def xyz_weights(
    observer: Real[ArrayLike, "bands 3"],
    illuminant: Real[ArrayLike, " bands"],
    widths: Real[ArrayLike, "*#bands_or_one"] = 1.0,
) -> Float[Array, "bands 3"]:
    """Returns the response that projects a reflectance to XYZ, with Y = 1 for a perfect white.

    The sum of its rows is the white point. `widths` weights the bands of an uneven grid.
    """
    weights = as_float(observer) * (as_float(illuminant) * widths)[:, None]
    return weights / jnp.sum(weights[:, 1])


def xyz_to_lab(xyz: Real[ArrayLike, "*batch 3"], white: Real[ArrayLike, "3"]) -> Colours:
    """Returns CIELAB."""
    ratio, knee = _relative(xyz, white), (6 / 29) ** 3
    curved = jnp.where(
        ratio > knee, jnp.exp(jnp.log(jnp.maximum(ratio, knee)) / 3), ratio * (841 / 108) + 4 / 29
    )
    x, y, z = jnp.unstack(curved, axis=-1)
    return jnp.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=-1)


def xyz_to_prolab(xyz: Real[ArrayLike, "*batch 3"], white: Real[ArrayLike, "3"]) -> Colours:
    """Returns proLab (Konovalenko et al.), in which white is (100, 0, 0)."""
    homogeneous = project(_relative(xyz, white), _PROLAB)
    return homogeneous[..., :3] / (homogeneous[..., 3:] + 1)


def xyz_to_srgb(xyz: Real[ArrayLike, "*batch 3"]) -> Colours:
    """Returns sRGB for display."""
    return encode_srgb(project(xyz, XYZ_TO_SRGB))


def encode_srgb(rgb: Real[ArrayLike, "*batch 3"]) -> Colours:
    """Clips linear sRGB to [0, 1] and applies the sRGB curve."""
    linear, knee = jnp.clip(as_float(rgb), 0, 1), 0.0031308
    return jnp.where(
        linear > knee, 1.055 * jnp.maximum(linear, knee) ** (1 / 2.4) - 0.055, 12.92 * linear
    )


def decode_srgb(encoded: Real[ArrayLike, "*batch 3"]) -> Colours:
    """Undoes the sRGB curve."""
    x, knee = as_float(encoded), 0.04045
    return jnp.where(x > knee, ((jnp.maximum(x, knee) + 0.055) / 1.055) ** 2.4, x / 12.92)


def _relative(xyz: Real[ArrayLike, "*batch 3"], white: Real[ArrayLike, "3"]) -> Colours:
    return as_float(xyz) / jnp.broadcast_to(as_float(white), jnp.shape(xyz))
