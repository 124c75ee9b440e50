"""A camera, and the image that it forms of a spectrum (Eq. 2)."""

import os
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree, Real

from sissr_jax.errors import InputError
from sissr_jax.physics.bands import same_bands


class Camera(NamedTuple):
    """A linear camera. It is a pytree, so it can be an argument of `jit` and `vmap`.

    Attributes:
        wavelengths: The band centres in nm.
        response: The weight of each band in each channel, the paper's S transposed.
    """

    wavelengths: Real[ArrayLike, " bands"]
    response: Float[ArrayLike, "bands channels"]

    @property
    def channels(self) -> int:
        """The number of channels, which is 3 for an RGB camera."""
        return np.shape(self.response)[-1]

    def under(self, light: str | os.PathLike[str] | ArrayLike | list) -> "Camera":
        """Returns the camera under an illuminant, balanced so that white is 1 in every channel.

        The `srgb` camera already includes D65, which the illuminant replaces, as in `srgb:LIGHT`.
        Any other camera's sensitivities are multiplied by the illuminant, so apply only one.

        Args:
            light: A CIE name, a temperature in kelvin, a file, or the power in each band. With an
                array of powers, both the array and the camera may be traced.
        """
        # Only `optics` can look up a name or read a file, and it imports this module.
        from sissr_jax.optics.illuminants import response_under

        return Camera(self.wavelengths, response_under(self, light))


def same_camera(first: Camera, second: Camera, *, tolerance: float = 1e-4) -> bool:
    """Returns whether the bands agree, and the responses to `tolerance` of each channel's peak.

    The default allows for the rounding by which a fitted camera differs between machines.
    """
    if first.channels != second.channels or not same_bands(first.wavelengths, second.wavelengths):
        return False
    one, other = np.asarray(first.response), np.asarray(second.response)
    peaks = np.abs([one, other]).max(axis=(0, 1))
    return bool((np.abs(one - other) <= tolerance * peaks).all())


def require_channels(rgb: Real[ArrayLike, "..."], channels: int) -> None:
    """Raises `InputError` unless an image has a camera's number of channels on its last axis."""
    if np.shape(rgb)[-1:] != (channels,):
        raise InputError(
            f"The image has shape {np.shape(rgb)}, but the camera has {channels} "
            f"channel{'s' * (channels != 1)}. Pass an image of that camera, with the channels last."
        )


def require_rgb(channels: int, subject: str, remedy: str) -> None:
    """Raises `InputError` unless there are the three channels that `subject` needs."""
    if channels != 3:
        raise InputError(f"{subject} needs a camera with 3 channels, not {channels}. {remedy}")


def project(
    spectra: Real[ArrayLike, "*batch _bands"], response: Real[ArrayLike, "_rows channels"]
) -> Float[Array, "*batch channels"]:
    """Returns the camera signal of each spectrum, at full precision on any device."""
    spectra, response = as_float(spectra), as_float(response)
    if spectra.shape[-1] != response.shape[0]:
        raise InputError(
            f"The spectra have {spectra.shape[-1]} bands but the response has shape "
            f"{response.shape}. Put the bands last in the spectra and first in the response."
        )
    return jnp.matmul(spectra, response, precision=jax.lax.Precision.HIGHEST)


def as_float(x: Real[ArrayLike, "*shape"]) -> Float[Array, "*shape"]:
    """Returns `x` with its values unchanged, in float32 or wider."""
    x = jnp.asarray(x)
    return x if x.dtype == jnp.float64 else x.astype(jnp.float32)


def is_concrete(tree: PyTree) -> bool:
    """Returns whether no array in a pytree is being traced."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))
