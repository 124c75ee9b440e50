"""What the `sissr_plus` methods do to an image."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sissr_jax.physics.camera import Camera, as_float

Image = Float[Array, "*batch height width 3"]
Bands = Float[Array, "*batch height width bands"]
Values = Array | np.ndarray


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
