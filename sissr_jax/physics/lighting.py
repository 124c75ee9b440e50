"""Folds a light into a camera, and balances it so that white stays (1, 1, 1)."""

import os

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from sissr_jax.errors import InputError
from sissr_jax.physics.camera import Camera, as_float, project
from sissr_jax.physics.colour import XYZ_TO_SRGB

Response = Float[Array, "bands 3"]

_XYZ_TO_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
).T
_BRADFORD_TO_SRGB = np.linalg.inv(_XYZ_TO_BRADFORD) @ XYZ_TO_SRGB


def lit_response(camera: Camera, light: str | os.PathLike[str] | ArrayLike | list) -> Response:
    """Returns the response of `camera.under(light)`."""
    response = as_float(camera.response)
    if isinstance(light, str | os.PathLike) or np.ndim(light) == 0:
        from sissr_jax.optics import illuminants

        name, grid = str(light), np.asarray(camera.wavelengths, float)
        power = as_float(illuminants.load_light(name, grid))
    else:
        name, power = None, _checked(as_float(jnp.asarray(light)), len(response))
    lit = response * power[:, None]
    if _is_traced(camera.response) or np.min(camera.response) < 0:  # No sensor's curves dip so.
        bands = camera.wavelengths
        xyz = _xyz("E", bands) * power[:, None] if name is None else _xyz(name, bands)
        lit = _unless_srgb(lit, response, xyz, _xyz("D65", bands))
    white = lit.sum(axis=0)
    if not _is_traced(white) and not (white > 0).all():
        raise InputError("A channel of the camera sees nothing under this light. Use another.")
    return lit / white


@jax.jit
def _unless_srgb(lit: Array, response: Array, xyz: Array, daylight_xyz: Array) -> Array:
    """Returns `lit`, or for the `srgb` camera, sRGB with the light of `xyz` in the place of D65.

    A camera's white balance is near to Bradford's adaptation. Scaling sRGB's own channels is not:
    under a warm light it would double the error of a picture's spectra.
    """
    cones, daylight = project(xyz, _XYZ_TO_BRADFORD), project(daylight_xyz, _XYZ_TO_BRADFORD)
    adapted = project(_balanced(cones) * daylight.sum(axis=0), _BRADFORD_TO_SRGB)
    srgb = _balanced(project(daylight_xyz, XYZ_TO_SRGB))
    return jnp.where(jnp.abs(_balanced(response) - srgb).sum() < 0.01, adapted, lit)


def _xyz(light: str, wavelengths: ArrayLike) -> Array:
    """Returns the XYZ of each band. For a smooth light, the wavelengths may be traced."""
    from sissr_jax.optics import illuminants

    grid = illuminants.SEEN if _is_traced(wavelengths) else np.asarray(wavelengths, float)
    source = illuminants.read_light(light, grid)
    if source.smooth:
        return _at_centres(
            illuminants.SEEN, illuminants.lit_observer(source, "cie1931"), wavelengths
        )
    return as_float(illuminants.integrated_weights(source, "cie1931", grid))


@jax.jit
def _at_centres(known: Array, curves: Array, wavelengths: Array) -> Array:
    order = jnp.argsort(wavelengths)
    widths = jnp.gradient(as_float(wavelengths)[order])[jnp.argsort(order)]
    channels = [jnp.interp(wavelengths, known, curve, 0, 0) * widths for curve in curves.T]
    return jnp.stack(channels, axis=-1)


def _checked(power: Array, bands: int) -> Array:
    if power.shape != (bands,):
        raise InputError(
            f"The light has shape {power.shape}. Give a power for each of the {bands} bands."
        )
    if not _is_traced(power) and not (jnp.isfinite(power) & (power >= 0)).all():
        raise InputError("The light has a power that is negative or not finite. Mend it.")
    return power


def _balanced(response: Array) -> Array:
    return response / response.sum(axis=0)


def _is_traced(values: ArrayLike) -> bool:
    return isinstance(values, jax.core.Tracer)
