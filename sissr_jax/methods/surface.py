"""Estimates a surface's reflectance with 90% intervals, for any camera and illuminant."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from sissr_jax.losses import Prediction
from sissr_jax.methods import surface_network
from sissr_jax.methods.consistency import largest_plausible
from sissr_jax.methods.least_change import freedom_of, linear_match
from sissr_jax.methods.method import RGB, Key, Level, Method, Values, Variables
from sissr_jax.physics.camera import Camera, as_float
from sissr_jax.physics.scale import polar, propagate_scale


@dataclasses.dataclass(frozen=True)
class Surface(Method):
    """A per-pixel network that is conditioned on the camera. The model `photo` uses it.

    It sees only chromaticity, so it is invariant to a separate gain at every pixel. Its spectra are
    never negative. They project back to their RGB unless a band was clipped at zero or at an
    implausible height, which `Consistent` fixes. A camera response of shape (pixels, bands, 3)
    gives each pixel a different camera.

    Attributes:
        width: The number of units in a hidden layer.
        depth: The number of residual layers.
    """

    width: int = 64
    depth: int = 2

    reach = 0
    pads_once = True
    any_camera = True
    has_intervals = True

    def init(self, key: PRNGKeyArray, rgb: Array, camera: Camera) -> Variables:
        """Returns the initial variables for training, which do not depend on the camera."""
        return with_widening({"params": surface_network.init(key, self.width, self.depth)}, 1.0)

    def predict(
        self, variables: Variables, rgb: RGB, camera: Camera, level: Level = None, key: Key = None
    ) -> tuple[Prediction, Variables]:
        rgb, response = as_float(rgb), as_float(camera.response)
        if response.ndim > 2:

            def predict_one(colour: Array, pixel_response: Array) -> Prediction:
                pixel_camera = camera._replace(response=pixel_response)
                return self.predict(variables, colour, pixel_camera, key=key)[0]

            return jax.vmap(predict_one)(rgb, response), variables

        white = response.sum(axis=0)
        (colours, length), response = polar(rgb.reshape(-1, 3) / white), response / white
        with jax.default_matmul_precision("highest"):
            found = _estimate(variables, colours, as_float(camera.wavelengths), response)
        spectra, below, above = map(jnp.asarray, found)
        if key is None:
            # The least-squares gain is 1 unless a band was clipped.
            spectra = jnp.maximum(propagate_scale(jnp.maximum(spectra, 0), colours, response), 0)
            spectra = jnp.minimum(spectra, largest_plausible(colours, response))
            parts = _bounded(variables, spectra, below, above)
        else:  # The interval loss must train only the bounds, and not the spectra.
            centre = jax.lax.stop_gradient(spectra)
            parts = [spectra, centre * jnp.exp(-below), centre * jnp.exp(above)]
        return Prediction(*((length * x).reshape(*rgb.shape[:-1], -1) for x in parts)), variables

    def tabulate(
        self, variables: Variables, colours: np.ndarray, camera: Camera
    ) -> list[np.ndarray]:
        variables = jax.device_get(variables)
        wavelengths, response = (np.asarray(part, np.float32) for part in camera)
        white = response.sum(axis=0)
        colours, response = colours / white, response / white
        length = np.linalg.norm(colours.astype(float), axis=-1, keepdims=True).astype(np.float32)
        found = _estimate(variables, colours / length, wavelengths, response)
        highest = largest_plausible(colours / length, response)
        length[((found[0] < 0) | (found[0] > highest)).any(axis=-1)] = np.nan
        return [length * np.asarray(part) for part in _bounded(variables, *found)]


def with_widening(variables: Variables, widening: float) -> Variables:
    """Returns the variables with a new calibration factor on the log width of every interval."""
    return variables | {"calibration": {"widening": np.array(widening, np.float32)}}


def _estimate(
    variables: Variables, colours: Values, wavelengths: Values, response: Values
) -> list[Values]:
    """Returns spectra that project to the colours, and their lower and upper log spreads."""
    initial, *spreads = surface_network.apply(variables["params"], colours, wavelengths, response)
    return [linear_match(initial, freedom_of(initial), colours, response), *spreads]


def _bounded(variables: Variables, spectra: Values, below: Values, above: Values) -> list[Values]:
    """Returns the spectra with their lower and upper bounds.

    The power widens narrow intervals and narrows wide ones, which generalises better.
    """
    xp, widening = spectra.__array_namespace__(), variables["calibration"]["widening"]
    below, above = (widening * 0.2 * (spread / 0.2 + 1e-6) ** 0.65 for spread in (below, above))
    return [spectra, spectra * xp.exp(-below), spectra * xp.exp(above)]
