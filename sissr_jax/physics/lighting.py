"""Applies an illuminant to a camera's response. `Camera.under` also takes illuminants by name."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sissr_jax.physics.camera import as_float, project
from sissr_jax.physics.colour import XYZ_TO_SRGB
from sissr_jax.physics.standards import BRADFORD

Response = Float[Array, "bands channels"]
XYZ = Float[Array, "bands 3"]

_BRADFORD_TO_SRGB = np.linalg.inv(BRADFORD.T) @ XYZ_TO_SRGB


@jax.jit
def adapt_if_srgb(lit: Response, response: Response, xyz: XYZ, d65_xyz: XYZ) -> Response:
    """Returns `lit`, unless `response` is sRGB's: then the illuminant of `xyz` replaces D65.

    It uses Bradford adaptation, which is close to a camera's white balance. Scaling the sRGB
    channels instead would double the spectral error under a warm illuminant.

    Args:
        lit: The response multiplied by the illuminant.
        response: The response alone.
        xyz: The XYZ of each band under the illuminant.
        d65_xyz: The same under D65.
    """
    if response.shape != xyz.shape:
        return lit
    cones, d65_cones = project(xyz, BRADFORD.T), project(d65_xyz, BRADFORD.T)
    adapted = project(_balanced(cones) * d65_cones.sum(axis=0), _BRADFORD_TO_SRGB)
    srgb = _balanced(project(d65_xyz, XYZ_TO_SRGB))
    return jnp.where(jnp.abs(_balanced(response) - srgb).sum() < 0.01, adapted, lit)


@jax.jit
def sample_at_centres(known: Array, table: Array, wavelengths: Array) -> Response:
    """Interpolates a table at the band centres, and weights each band by its width."""
    order = jnp.argsort(wavelengths)
    widths = jnp.gradient(as_float(wavelengths)[order])[jnp.argsort(order)]
    channels = [jnp.interp(wavelengths, known, column, 0, 0) * widths for column in table.T]
    return jnp.stack(channels, axis=-1)


def _balanced(response: Array) -> Array:
    return response / response.sum(axis=0)
