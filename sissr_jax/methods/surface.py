"""The reflectance of a surface from its colour, for any camera and light, with 90% intervals."""

import dataclasses
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from sissr_jax.losses import Prediction
from sissr_jax.methods.consistency import linear_step
from sissr_jax.methods.method import Method, Variables
from sissr_jax.physics.bands import VISIBLE
from sissr_jax.physics.camera import Camera, as_float
from sissr_jax.physics.scale import polar, propagate_scale


def _gaussians(centres: np.ndarray, sigma: float) -> np.ndarray:
    return np.exp(-0.5 * ((VISIBLE[:, None] - centres) / sigma) ** 2)


_CENTRES = np.array([455.0, 540.0, 610.0])
_STANDARD = _gaussians(_CENTRES, 30.0) / _gaussians(_CENTRES, 30.0).sum(axis=0)
_LINES = np.array([np.interp(VISIBLE, _CENTRES, row) for row in np.eye(3)])
_PROBES = _gaussians(VISIBLE[::2], 12.0)
_DISTANCE = np.abs(VISIBLE[:, None] - VISIBLE) / 100
_SMOOTH = (1 + _DISTANCE) * np.exp(-_DISTANCE)  # The covariance of a Matern process.


def standardise(
    rgb: Float[Array, "pixels 3"], response: Float[Array, "31 3"]
) -> tuple[Float[Array, "pixels 3"], Float[Array, " probes"]]:
    """Returns the colours in three standard bands, and what those leave of the camera.

    Each channel's response sums to 1. Grey stays grey, and any remixing of the channels cancels.
    """
    grey = response.mean(axis=-1, keepdims=True)
    opponents = response[:, ::2] - response[:, 1:2]
    weighted = opponents.T @ _SMOOTH
    (a, b), (_, d) = weighted @ opponents + 1e-10 * np.eye(2)
    inverse = jnp.array([[d, -b], [-b, a]]) / (a * d - b * b)
    matrix = inverse @ weighted @ (_STANDARD - grey)
    bands = rgb.mean(axis=-1, keepdims=True) + (rgb[:, ::2] - rgb[:, 1:2]) @ matrix
    left = (grey + opponents @ matrix - _STANDARD).T @ _PROBES
    # The squashing keeps a camera that is unlike any in training from throwing the network.
    return bands, jnp.tanh(10 * left.ravel())


class Mlp(nn.Module):
    """Returns three numbers a band from a chromaticity. The camera scales and shifts each layer."""

    width: int
    depth: int

    @nn.compact
    def __call__(self, chromaticity: Array, camera: Array) -> Sequence[Array]:
        def small(features: int, scale: float, name: str) -> nn.Dense:
            init = nn.initializers.variance_scaling(scale**2, "fan_in", "normal")
            return nn.Dense(features, kernel_init=init, name=name)

        camera = nn.gelu(nn.Dense(16, name="camera")(camera))
        hidden = nn.gelu(nn.Dense(self.width, name="colour")(chromaticity))
        for i in range(self.depth):
            gain, shift = jnp.split(small(2 * self.width, 0.1, f"film_{i}")(camera), 2)
            hidden += nn.gelu(nn.Dense(self.width, name=f"hidden_{i}")(hidden) * (1 + gain) + shift)
        return jnp.split(small(3 * len(VISIBLE), 0.01, "heads")(hidden), 3, axis=-1)


@dataclasses.dataclass(frozen=True)
class Surface(Method):
    """Sees only each pixel's chromaticity and the camera, so it follows the gain of every pixel.

    Its spectra are never negative, and project back unless a band had to be clipped at zero;
    `Consistent` mends those. Beyond 400-700 nm they keep their end values. A response of shape
    (pixels, bands, 3) gives each pixel its own camera.

    Attributes:
        width: The units of a layer.
        depth: The residual layers.
    """

    width: int = 64
    depth: int = 2

    reach = 0
    pads_once = True
    any_camera = True
    has_intervals = True

    def init(self, key: PRNGKeyArray, rgb: Array, camera: Camera) -> Variables:
        """Returns the variables to start training from. They suit every camera."""
        inputs = standardise(jnp.ones((1, 3)), jnp.asarray(_STANDARD))
        return with_widening(Mlp(self.width, self.depth).init(key, *inputs), 1.0)

    def predict(
        self,
        variables: Variables,
        rgb: ArrayLike,
        camera: Camera,
        level: ArrayLike | None = None,
        key: PRNGKeyArray | None = None,
    ) -> tuple[Prediction, Variables]:
        rgb, response = as_float(rgb), as_float(camera.response)
        if response.ndim > 2:

            def predict_one(colour: Array, own: Array) -> Prediction:
                return self.predict(variables, colour, camera._replace(response=own), key=key)[0]

            return jax.vmap(predict_one)(rgb, response), variables

        white = response.sum(axis=0)
        colours, length = polar(rgb.reshape(-1, 3) / white)
        response = response / white
        with jax.default_matmul_precision("highest"):
            guess, below, above = self._guess(variables, colours, camera.wavelengths, response)
        spectra = linear_step(guess, colours, response)
        if key is None:
            spectra = _nearest_non_negative(spectra, colours, response)
            widening = variables["calibration"]["widening"]
            centre, below, above = spectra, widening * _evened(below), widening * _evened(above)
        else:  # The bounds learn their quantiles, and must not pull at the spectra.
            centre = jax.lax.stop_gradient(spectra)
        parts = (spectra, centre * jnp.exp(-below), centre * jnp.exp(above))
        return Prediction(*((length * x).reshape(*rgb.shape[:-1], -1) for x in parts)), variables

    def _guess(
        self, variables: Variables, colours: Array, wavelengths: ArrayLike, response: Array
    ) -> list[Array]:
        """Returns a positive spectrum, and how far the truth may lie below and above, in logs."""
        place = jnp.clip((as_float(wavelengths) - VISIBLE[0]) / 10, 0, len(VISIBLE) - 1)
        to_bands = jnp.maximum(1 - jnp.abs(place - np.arange(len(VISIBLE))[:, None]), 0)
        bands, camera = standardise(colours, to_bands @ response)
        level = jnp.maximum(bands, 0).mean(axis=-1, keepdims=True)
        shares = jnp.maximum(bands / jnp.where(level > 0, level, 1), -0.05)
        shares = (shares + jnp.sqrt(shares**2 + 4e-4)) / 2  # A soft floor at 0.01.
        logs = jnp.log(shares)
        network = Mlp(self.width, self.depth).bind({"params": variables["params"]})
        shape, below, above = network(logs - logs.mean(axis=-1, keepdims=True), camera)
        guess = level * (shares @ _LINES) * jnp.exp(jnp.clip(shape, -8, 8))
        return [x @ to_bands for x in (guess, nn.softplus(below - 2), nn.softplus(above - 2))]


def with_widening(variables: Variables, widening: float) -> Variables:
    """Returns the variables with another factor on the logarithmic width of every interval."""
    return variables | {"calibration": {"widening": np.array(widening, np.float32)}}


def _nearest_non_negative(spectra: Array, colours: Array, response: Array) -> Array:
    """Clips at zero, and takes the best gain again, which is 1 unless something was clipped."""
    return jnp.maximum(propagate_scale(jnp.maximum(spectra, 0), colours, response), 0)


def _evened(spread: Array) -> Array:
    """Widens sure bounds and narrows unsure ones, which holds better on new kinds of surface."""
    return 0.2 * (spread / 0.2 + 1e-6) ** 0.65
