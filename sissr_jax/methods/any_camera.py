"""`sissr_any`: one network for any camera, which docs/cameras.md describes.

A matrix turns the camera's channels into standard bands, and `sissr_plus` takes those bands as its
camera. The matrix depends only on the space that the spectral sensitivities span, so mixing the
channels of a camera does not change the result.
"""

import os

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from sissr_jax.methods.method import Apply, Contextual, Variables
from sissr_jax.methods.network import wrapper
from sissr_jax.methods.plus import Bands, Image, interpolation_basis, sissr_plus
from sissr_jax.physics.camera import Camera, as_float, project

X = dict(x.split("=") for x in os.environ.get("X", "").split())
_RGB_CENTRES = np.array([610.0, 540.0, 455.0], np.float32)
_RGB_SIGMA = float(X.get("sigma", 35))
_SMOOTHNESS = float(X.get("smooth", 60))


@wrapper(reach=3, pads_once=False, level_jitter=(-1.5, 3.5), any_camera=True)
def sissr_any(backbone: Apply, camera: Camera) -> Contextual:
    standard = standard_camera(camera)
    matrix = matrix_between(camera, standard)
    plus = sissr_plus(backbone, standard)

    def apply(variables: Variables, rgb: Image, level: Real[ArrayLike, "..."]) -> Bands:
        spectra = plus(variables, project(rgb, matrix), level)
        if "fix" in X:
            wanted = project(spectra, standard.response)
            got = project(spectra, project(camera.response, matrix))
            lit = wanted > 0
            ratio = jnp.clip(got / jnp.where(lit, wanted, 1), 0.5, 2)
            spectra = spectra * project(1 / ratio, interpolation_basis(standard))
        return spectra

    return Contextual(apply, lambda rgb: plus.level(project(rgb, matrix)))


def standard_camera(camera: Camera) -> Camera:
    wavelengths = as_float(camera.wavelengths)
    curves = jnp.exp(-0.5 * ((wavelengths[:, None] - _RGB_CENTRES) / _RGB_SIGMA) ** 2)
    return camera._replace(response=curves / curves.sum(axis=0))


def matrix_between(camera: Camera, target: Camera) -> Float[Array, "channels channels"]:
    prior = _smooth_spectra(as_float(camera.wavelengths))
    q, r = jnp.linalg.qr(project(prior, camera.response))
    return jax.scipy.linalg.solve_triangular(r, project(q.T, project(prior, target.response)))


def _smooth_spectra(wavelengths: Array) -> Array:
    place, span = wavelengths - wavelengths.min(), jnp.ptp(wavelengths)
    frequencies = jnp.pi * jnp.arange(2 * len(wavelengths))[:, None] / (2 * span)
    weights = (1 / (1 + (_SMOOTHNESS * frequencies) ** 2)) ** float(X.get("power", 1))
    weights = weights.at[0].set(float(X.get("grey", 10)))
    return weights * jnp.cos(frequencies * (place + span / 2))
