"""The paper's methods. Each turns a backbone's `apply(variables, rgb)` into a new one."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from sissr_jax.methods.method import Apply, Contextual, Variables
from sissr_jax.methods.network import wrapper
from sissr_jax.physics.camera import Camera, as_float
from sissr_jax.physics.scale import normalize, propagate_scale

Signals = Real[ArrayLike, "*pixels 3"]
Spectra = Float[Array, "*pixels bands"]


@wrapper(reach=0)
def ssr(backbone: Apply, camera: Camera) -> Apply:
    """The bare network. It is not invariant to exposure."""

    def apply(variables: Variables, rgb: Signals) -> Spectra:
        return backbone(variables, as_float(rgb))

    return apply


@wrapper(reach=0, trained_as="ssr")
def ssr_n(backbone: Apply, camera: Camera) -> Apply:
    """Rescales each SSR spectrum to fit its pixel. Its shape still varies with gain."""

    def apply(variables: Variables, rgb: Signals) -> Spectra:
        return propagate_scale(backbone(variables, as_float(rgb)), rgb, camera.response)

    return apply


@wrapper(reach=0)
def sissr(backbone: Apply, camera: Camera) -> Apply:
    """Shows the network only each pixel's direction, and takes the scale from the input.

    The result follows any gain of 0 or more, even one that differs at every pixel.
    """

    def apply(variables: Variables, rgb: Signals) -> Spectra:
        return propagate_scale(backbone(variables, normalize(rgb)), rgb, camera.response)

    return apply


@wrapper(reach=0, trained_as="ssr")
def ssr_n_input(backbone: Apply, camera: Camera) -> Apply:
    """The computation of `sissr`, for weights that were trained as `ssr`."""
    return sissr(backbone, camera)


@wrapper(reach=0)
def ssr_min_max(backbone: Apply, camera: Camera) -> Contextual:
    """The bare network on an image that is stretched to span [0, 1], as the MST++ toolbox has it.

    Its result is the same at every gain, so it has to guess the scale.
    """

    def extremes(rgb: Array | np.ndarray) -> Array:
        axes = (-3, -2, -1)
        return jnp.concat([rgb.min(axes, keepdims=True), rgb.max(axes, keepdims=True)], axis=-1)

    def apply(variables: Variables, rgb: Signals, level: ArrayLike) -> Spectra:
        low, high = jnp.split(as_float(level), 2, axis=-1)
        return backbone(variables, (as_float(rgb) - low) / jnp.where(high > low, high - low, 1))

    return Contextual(apply, extremes)
