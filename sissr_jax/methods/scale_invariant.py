"""The methods of Stiebel and Merhof (2020): SSR, SSR-N and the scale-invariant SISSR.

Each takes a backbone's `apply(variables, rgb)` and a camera, and returns a new `apply`.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from sissr_jax.methods.method import Apply, Contextual, Variables
from sissr_jax.methods.network import wrapper
from sissr_jax.physics.camera import Camera, as_float
from sissr_jax.physics.scale import normalize, propagate_scale

Signals = Real[ArrayLike, "*pixels channels"]
Spectra = Float[Array, "*pixels bands"]


@wrapper(reach=0)
def ssr(backbone: Apply, camera: Camera) -> Apply:
    """Spectral super-resolution (SSR) with the plain network. This baseline is not invariant."""

    def apply(variables: Variables, rgb: Signals) -> Spectra:
        return backbone(variables, as_float(rgb))

    return apply


@wrapper(reach=0, trained_as="ssr")
def ssr_n(backbone: Apply, camera: Camera) -> Apply:
    """SSR-N: rescales each spectrum of `ssr` so that its projection best fits the pixel's RGB.

    It is not invariant, since the shape of a spectrum still varies with the gain.
    """

    def apply(variables: Variables, rgb: Signals) -> Spectra:
        return propagate_scale(backbone(variables, as_float(rgb)), rgb, camera.response)

    return apply


@wrapper(reach=0)
def sissr(backbone: Apply, camera: Camera) -> Apply:
    """Scale-invariant SSR: normalises each pixel, runs the network, and restores the scale.

    The network sees only chromaticity. Each spectrum is then scaled so that its projection through
    the camera fits the input pixel in the least-squares sense. Hence `f(a * rgb) = a * f(rgb)` for
    any gain `a >= 0`, even one that differs at every pixel.
    """

    def apply(variables: Variables, rgb: Signals) -> Spectra:
        return propagate_scale(backbone(variables, normalize(rgb)), rgb, camera.response)

    return apply


@wrapper(reach=0, trained_as="ssr")
def ssr_n_input(backbone: Apply, camera: Camera) -> Apply:
    """SSR-N with normalised input: applies `sissr` to weights that were trained as `ssr`."""
    return sissr(backbone, camera)


@wrapper(reach=0)
def ssr_min_max(backbone: Apply, camera: Camera) -> Contextual:
    """The plain network on an image that is min-max normalised, as in the MST++ toolbox.

    Its output is the same at every gain, so the network has to guess the scale.
    """

    def extremes(rgb: Array | np.ndarray) -> Array:
        axes = (-3, -2, -1)
        return jnp.concat([rgb.min(axes, keepdims=True), rgb.max(axes, keepdims=True)], axis=-1)

    def apply(variables: Variables, rgb: Signals, level: ArrayLike) -> Spectra:
        low, high = jnp.split(as_float(level), 2, axis=-1)
        return backbone(variables, (as_float(rgb) - low) / jnp.where(high > low, high - low, 1))

    return Contextual(apply, extremes)
