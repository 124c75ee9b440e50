"""The network of `Surface`, which estimates a reflectance from a chromaticity and a camera.

It runs in JAX or in NumPy, which fills a lookup table in less time than JAX takes to compile.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from sissr_jax.methods.method import Values
from sissr_jax.physics.bands import VISIBLE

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


def init(key: PRNGKeyArray, width: int, depth: int) -> Params:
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


def apply(params: Params, colours: Values, wavelengths: Values, response: Values) -> list[Values]:
    """Returns positive initial spectra, and the log distances to their lower and upper bounds.

    Each channel's response must sum to 1. Outside 400-700 nm, the end values are repeated.
    """
    xp = colours.__array_namespace__()
    place = xp.clip((wavelengths - 400) / 10, 0, len(VISIBLE) - 1)
    to_bands = xp.maximum(1 - xp.abs(place - np.arange(len(VISIBLE), dtype="f4")[:, None]), 0)
    bands, camera = standardise(colours, to_bands @ response)
    level = _channel_mean(xp.maximum(bands, 0))
    shares = xp.maximum(bands / xp.where(level > 0, level, 1), -0.05)
    shares = (shares + xp.sqrt(shares**2 + 4e-4)) / 2  # A soft floor at 0.01.
    logs = xp.log(shares)
    shape, *spreads = xp.split(_mlp(params, logs - _channel_mean(logs), camera), 3, axis=-1)
    spectra = level * (shares @ _LINES) * xp.exp(xp.clip(shape, -8, 8))
    below, above = (xp.log1p(xp.exp(xp.minimum(spread - 2, 8))) for spread in spreads)
    return [part @ to_bands for part in (spectra, below, above)]


def standardise(colours: Values, response: Values) -> tuple[Values, Values]:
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
