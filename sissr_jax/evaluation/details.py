"""The errors of one prediction by pixel and by band, and the rendering of its scene."""

import functools

import jax
import numpy as np
from jaxtyping import Array

from sissr_jax.evaluation.protocols import Protocol
from sissr_jax.evaluation.scoring import EvalSetup
from sissr_jax.measures import Conditions
from sissr_jax.physics.colour import encode_srgb, xyz_to_srgb

BY_BAND = ("mrae", "rmse")
"""The measures of `band_errors`."""


@functools.partial(jax.jit, static_argnums=0)
def pixel_errors(
    protocol: Protocol, reference: Array, estimate: Array, conditions: Conditions
) -> tuple[Array, Array]:
    """Returns the sum and the count of MRAE's terms at each scored pixel."""
    return protocol.measure("mrae").unreduced(reference, estimate, conditions).sums(-1)


def band_errors(setup: EvalSetup, reference: Array, estimate: Array) -> np.ndarray:
    """Returns MRAE and RMSE in each band, as (2, bands). A band that is not scored has NaN."""
    errors = np.full((len(BY_BAND), reference.shape[-1]), np.nan, np.float32)
    scored = _of_scored_bands(setup.protocol, reference, estimate, setup.conditions)
    errors[:, list(setup.protocol.bands) or slice(None)] = scored
    return errors


def ratio(sums: Array | np.ndarray, counts: Array | np.ndarray) -> np.ndarray:
    """Divides sums by their counts, with NaN where there are none."""
    return np.asarray(sums) / np.where(np.asarray(counts) > 0, counts, np.nan)


def render(cube: np.ndarray, setup: EvalSetup) -> np.ndarray:
    """Returns a cube in 8-bit sRGB, or in three camera channels if it has no visible bands."""
    cube, weights = np.nan_to_num(cube), setup.conditions.xyz_weights
    if weights is None:
        response = np.asarray(setup.dataset.camera.response)
        shown = np.linspace(0, response.shape[1] - 1, 3).round().astype(int)
        srgb = jax.jit(encode_srgb)(cube @ response[:, shown])
    else:
        srgb = jax.jit(xyz_to_srgb)(cube @ np.asarray(weights))
    return np.round(255 * np.asarray(srgb)).astype(np.uint8)


@functools.partial(jax.jit, static_argnums=0)
def _of_scored_bands(
    protocol: Protocol, reference: Array, estimate: Array, conditions: Conditions
) -> list[Array]:
    return [
        measure.finish(measure.unreduced(reference, estimate, conditions).mean((0, 1)), conditions)
        for measure in map(protocol.measure, BY_BAND)
    ]
