"""Estimates a surface's reflectance with 90% intervals, for any camera and illuminant.

The network runs in JAX or in NumPy, which fills a lookup table faster than JAX can compile.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from sissr_jax.losses import Prediction
from sissr_jax.methods.consistency import largest_plausible
from sissr_jax.methods.least_change import freedom_of, linear_match
from sissr_jax.methods.method import RGB, Key, Level, Method, Values, Variables
from sissr_jax.physics.bands import VISIBLE
from sissr_jax.physics.camera import Camera, as_float, require_channels, require_rgb
from sissr_jax.physics.scale import polar, propagate_scale

Params = dict[str, dict[str, Values]]


def _gaussians(centres: np.ndarray, sigma: float) -> np.ndarray:
    return np.exp(-0.5 * ((VISIBLE[:, None] - centres) / sigma) ** 2).astype(np.float32)


_CENTRES = np.array([455.0, 540.0, 610.0])
_STANDARD = _gaussians(_CENTRES, 30.0) / _gaussians(_CENTRES, 30.0).sum(axis=0)
_LINES = np.array([np.interp(VISIBLE, _CENTRES, row) for row in np.eye(3)], np.float32)
_PROBES = _gaussians(VISIBLE[::2], 12.0)
_DISTANCE = np.abs(VISIBLE[:, None] - VISIBLE).astype(np.float32) / 100
_SMOOTH = (1 + _DISTANCE) * np.exp(-_DISTANCE)  # The covariance of a Matern process.
_CAMERA_UNITS = 16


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
    any_bands = True
    has_intervals = True

    def init(self, key: PRNGKeyArray, rgb: Array, camera: Camera) -> Variables:
        """Returns the initial variables for training, which do not depend on the camera."""
        _require_rgb(camera)
        return with_widening({"params": _init_params(key, self.width, self.depth)}, 1.0)

    def predict(
        self, variables: Variables, rgb: RGB, camera: Camera, level: Level = None, key: Key = None
    ) -> tuple[Prediction, Variables]:
        _require_rgb(camera)
        require_channels(rgb, 3)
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
        _require_rgb(camera)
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


def _require_rgb(camera: Camera) -> None:
    remedy = "Choose three channels, or train another method, such as sissr_plus."
    require_rgb(camera.channels, "The method surface, which the model photo uses,", remedy)


def _estimate(
    variables: Variables, colours: Values, wavelengths: Values, response: Values
) -> list[Values]:
    """Returns spectra that project to the colours, and their lower and upper log spreads."""
    initial, *spreads = _network(variables["params"], colours, wavelengths, response)
    return [linear_match(initial, freedom_of(initial), colours, response), *spreads]


def _bounded(variables: Variables, spectra: Values, below: Values, above: Values) -> list[Values]:
    """Returns the spectra with their lower and upper bounds.

    The power widens narrow intervals and narrows wide ones, which generalises better.
    """
    xp, widening = spectra.__array_namespace__(), variables["calibration"]["widening"]
    below, above = (widening * 0.2 * (spread / 0.2 + 1e-6) ** 0.65 for spread in (below, above))
    return [spectra, spectra * xp.exp(-below), spectra * xp.exp(above)]


def _init_params(key: PRNGKeyArray, width: int, depth: int) -> Params:
    """Returns random weights with which the estimate is close to a linear interpolation."""
    layers = {"colour": (3, width, 1.0), "camera": (3 * _PROBES.shape[1], _CAMERA_UNITS, 1.0)}
    for i in range(depth):
        layers[f"film_{i}"] = (_CAMERA_UNITS, 2 * width, 0.1)
        layers[f"hidden_{i}"] = (width, width, 1.0)
    layers["heads"] = (width, 3 * len(VISIBLE), 0.01)
    params: Params = {}
    for number, (name, (inputs, outputs, scale)) in enumerate(layers.items()):
        kernel = jax.random.normal(jax.random.fold_in(key, number), (inputs, outputs))
        params[name] = {"kernel": scale / inputs**0.5 * kernel, "bias": jnp.zeros(outputs)}
    return params


def _network(
    params: Params, colours: Values, wavelengths: Values, response: Values
) -> list[Values]:
    """Returns positive initial spectra, and the log distances to their lower and upper bounds.

    Each channel's response must sum to 1. Outside 400-700 nm, the end values are repeated.
    """
    xp = colours.__array_namespace__()
    place = xp.clip((wavelengths - 400) / 10, 0, len(VISIBLE) - 1)
    to_bands = xp.maximum(1 - xp.abs(place - np.arange(len(VISIBLE), dtype="f4")[:, None]), 0)
    bands, camera = _standardise(colours, to_bands @ response)
    level = _channel_mean(xp.maximum(bands, 0))
    shares = xp.maximum(bands / xp.where(level > 0, level, 1), -0.05)
    shares = (shares + xp.sqrt(shares**2 + 4e-4)) / 2  # A soft floor at 0.01.
    logs = xp.log(shares)
    shape, *spreads = xp.split(_mlp(params, logs - _channel_mean(logs), camera), 3, axis=-1)
    spectra = level * (shares @ _LINES) * xp.exp(xp.clip(shape, -8, 8))
    below, above = (xp.log1p(xp.exp(xp.minimum(spread - 2, 8))) for spread in spreads)
    return [part @ to_bands for part in (spectra, below, above)]


def _standardise(colours: Values, response: Values) -> tuple[Values, Values]:
    """Returns the colours in three standard bands, and features of the residual sensitivities.

    Grey stays grey, and any linear remixing of the camera's channels cancels.
    """
    xp = colours.__array_namespace__()
    grey, opponents = _channel_mean(response), response[:, ::2] - response[:, 1:2]
    weighted = opponents.T @ _SMOOTH
    (a, b), (_, d) = weighted @ opponents + 1e-10 * np.eye(2, dtype="f4")
    matrix = xp.array([[d, -b], [-b, a]]) / (a * d - b * b) @ weighted @ (_STANDARD - grey)
    bands = _channel_mean(colours) + (colours[:, ::2] - colours[:, 1:2]) @ matrix
    residual = (grey + opponents @ matrix - _STANDARD).T @ _PROBES
    # The tanh bounds the features of a camera that is unlike any in training.
    return bands, xp.tanh(10 * residual.ravel())


def _mlp(params: Params, chromaticity: Values, camera: Values) -> Values:
    """Applies residual layers, each scaled and shifted by the camera's features (FiLM)."""
    xp = chromaticity.__array_namespace__()

    def dense(name: str, x: Values) -> Values:
        return x @ params[name]["kernel"] + params[name]["bias"]

    def gelu(x: Values) -> Values:
        return x * (0.5 + 0.5 * xp.tanh(x * (0.7978846 + 0.0356774 * x * x)))

    camera, hidden = gelu(dense("camera", camera)), gelu(dense("colour", chromaticity))
    for i in range(sum(name.startswith("hidden") for name in params)):
        gain, shift = xp.split(dense(f"film_{i}", camera), 2)
        hidden = hidden + gelu(dense(f"hidden_{i}", hidden) * (1 + gain) + shift)
    return dense("heads", hidden)


def _channel_mean(x: Values) -> Values:
    return (x[:, :1] + x[:, 1:2] + x[:, 2:]) / 3
