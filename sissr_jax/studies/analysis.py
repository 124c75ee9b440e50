"""Everything that the paper's tables and figures need to know of one model."""

import dataclasses
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from sissr_jax.files.models import Model
from sissr_jax.measures import USUAL, mrae
from sissr_jax.physics.camera import project
from sissr_jax.physics.colour import xyz_to_srgb
from sissr_jax.physics.scale import polar
from sissr_jax.studies.evaluation import Protocol, evaluator

GAINS = (0.1, 0.5, 1.0, 2.0, 10.0)
THRESHOLDS = np.arange(65)
"""In levels of 8 bits."""

_SPOTS = (0.5, 0.75, 0.95)  # The quantiles of brightness at which spectra are kept.


@dataclasses.dataclass(frozen=True)
class Analysis:
    """Scores on all scenes, and a close look at the first.

    Attributes:
        over_gain: The `USUAL` measures at the `GAINS`, of shape (measures, scenes, gains).
        over_exposure: The same, with the light scaled before the sensor.
        over_threshold: MRAE of the pixels whose RGB is longer than each of the `THRESHOLDS`, of
            shape (scenes, thresholds); NaN where a scene has none.
        rendering: The reference in 8-bit sRGB.
        magnitude: The length of each pixel's RGB.
        error_map: MRAE at each pixel.
        spots: Row and column of a few pixels.
        reference: Their spectra.
        estimates: Their reconstructions, each divided by its gain: (gains, spots, bands).
    """

    over_gain: np.ndarray
    over_exposure: np.ndarray
    over_threshold: np.ndarray
    rendering: np.ndarray
    magnitude: np.ndarray
    error_map: np.ndarray
    spots: np.ndarray
    reference: np.ndarray
    estimates: np.ndarray


def analyse(model: Model, protocol: Protocol, cubes: Iterable[np.ndarray]) -> Analysis:
    """Analyses a model on cubes, which are iterated over several times."""

    def sweep(exposure: bool) -> np.ndarray:
        scores = evaluator(model.apply, protocol, GAINS, exposure=exposure)(model.variables, cubes)
        return np.stack([scores[name] for name in USUAL])

    @jax.jit
    def thresholded(cube: Array, rgb: Array, estimate: Array) -> Array:
        errors, defined = mrae.unreduced(cube, estimate, protocol.conditions)
        sums, counts = jnp.sum(errors, axis=-1, where=defined), jnp.sum(defined, axis=-1)
        above = 255 * polar(rgb)[1][..., 0] > THRESHOLDS[:, None, None]
        return jnp.sum(above * sums, axis=(1, 2)) / jnp.sum(above * counts, axis=(1, 2))

    curves = []
    for i, cube in enumerate(cubes):
        rgb = protocol.image(i, cube)
        curves.append(thresholded(cube, rgb, model.reconstruct(rgb)))

    cube = next(iter(cubes))
    rgb = protocol.image(0, cube)
    order = np.argsort(cube.mean(axis=-1), axis=None, kind="stable")
    rows, columns = np.unravel_index(order[[int(q * order.size) for q in _SPOTS]], cube.shape[:2])
    estimates = [model.reconstruct(gain * rgb)[rows, columns] / gain for gain in GAINS]
    over_gain = sweep(exposure=False)
    return Analysis(
        over_gain=over_gain,
        # Without a sensor, exposure and gain are the same thing.
        over_exposure=over_gain if protocol.scenario.name == "ideal" else sweep(exposure=True),
        over_threshold=np.stack(curves),
        rendering=render(cube, protocol),
        magnitude=np.asarray(polar(rgb)[1][..., 0]),
        error_map=np.asarray(mrae.map(cube, model.reconstruct(rgb), protocol.conditions)),
        spots=np.stack([rows, columns], axis=-1),
        reference=cube[rows, columns],
        estimates=np.stack(estimates),
    )


def render(cube: np.ndarray | Array, protocol: Protocol) -> np.ndarray:
    """Returns a cube in 8-bit sRGB, as a reflectance under the protocol's illuminant."""
    assert protocol.conditions.xyz_weights is not None
    srgb = xyz_to_srgb(project(cube, protocol.conditions.xyz_weights))
    return np.round(255 * np.asarray(srgb)).astype(np.uint8)


def snr(threshold: np.ndarray) -> np.ndarray:
    """The SNR in dB of a signal just above a threshold, with a mean error of half a level."""
    return 20 * np.log10((threshold + 0.5) / 0.5)


def break_even(plain: np.ndarray, invariant: np.ndarray) -> int | None:
    """Returns the lowest of the `THRESHOLDS` from which the invariant curve stays at or below."""
    known = ~np.isnan(plain - invariant)
    ahead_from_here = np.logical_and.accumulate((invariant <= plain)[known][::-1])[::-1]
    return int(THRESHOLDS[known][ahead_from_here][0]) if ahead_from_here.any() else None
