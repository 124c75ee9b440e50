"""Everything that the paper's tables and figures need to know of one model."""

import dataclasses
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from sissr_jax.data.sets import Shot
from sissr_jax.evaluation.scoring import Rig, evaluator
from sissr_jax.evaluation.stress import stress_evaluator
from sissr_jax.measures import USUAL, USUAL_ALIGNED, mrae
from sissr_jax.models import Model
from sissr_jax.physics.camera import project
from sissr_jax.physics.colour import encode_srgb, xyz_to_srgb
from sissr_jax.physics.scale import polar

GAINS = (0.1, 0.5, 1.0, 2.0, 10.0)
THRESHOLDS = np.arange(65)
"""In levels of 8 bits."""


@dataclasses.dataclass(frozen=True)
class Analysis:
    """Scores on all scenes, and a close look at the first.

    Attributes:
        over_gain: The `USUAL` measures at the `GAINS`, of shape (measures, scenes, gains).
        over_threshold: MRAE of the pixels whose RGB is longer than each of the `THRESHOLDS`, of
            shape (scenes, thresholds); NaN where a scene has none.
        rendering: The reference in 8-bit sRGB.
        magnitude: The length of each pixel's RGB.
        error_map: MRAE at each pixel.
        spots: Row and column of a few pixels.
        reference: Their spectra.
        estimates: Their reconstructions, each divided by its gain: (gains, spots, bands).
        over_exposure: Like `over_gain` with the light scaled before the sensor; for simulated RGB.
        aligned: The `USUAL_ALIGNED` measures, of shape (measures, scenes); for measured RGB.
        stress: The `USUAL` measures under the `STRESSES`, of shape (measures, scenes, stresses).
    """

    over_gain: np.ndarray
    over_threshold: np.ndarray
    rendering: np.ndarray
    magnitude: np.ndarray
    error_map: np.ndarray
    spots: np.ndarray
    reference: np.ndarray
    estimates: np.ndarray
    over_exposure: np.ndarray | None = None
    aligned: np.ndarray | None = None
    stress: np.ndarray | None = None


def analyse(model: Model, rig: Rig, scenes: Iterable[Shot]) -> Analysis:
    """Analyses a model on scenes, which are iterated over several times."""

    def sweep(gains: Sequence[float], names: Sequence[str], exposure: bool = False) -> np.ndarray:
        evaluate = evaluator(model.apply, rig, gains, names=names, exposure=exposure)
        return np.stack(list(evaluate(model.variables, scenes).values()))

    @jax.jit
    def thresholded(cube: Array, rgb: Array, estimate: Array) -> Array:
        errors, defined = mrae.unreduced(cube, estimate, rig.conditions)
        sums, counts = jnp.sum(errors, axis=-1, where=defined), jnp.sum(defined, axis=-1)
        above = 255 * polar(rgb)[1][..., 0] > THRESHOLDS[:, None, None]
        return jnp.sum(above * sums, axis=(1, 2)) / jnp.sum(above * counts, axis=(1, 2))

    curves = []
    for i, scene in enumerate(scenes):
        rgb = rig.image(rig.key(i), scene)
        curves.append(thresholded(scene.spectra, rgb, model.reconstruct(rgb)))

    first = next(iter(scenes))
    cube, rgb = first.spectra, rig.image(rig.key(0), first)
    rows, columns = _spots(cube)
    estimates = [model.reconstruct(gain * rgb)[rows, columns] / gain for gain in GAINS]
    over_gain, over_exposure, aligned = sweep(GAINS, USUAL), None, None
    if rig.is_measured:
        aligned = sweep([1.0], USUAL_ALIGNED)[..., 0]
    else:  # Without a sensor, exposure and gain are the same thing.
        over_exposure = over_gain if rig.scenario.name == "ideal" else sweep(GAINS, USUAL, True)
    stress = stress_evaluator(model.apply, rig)(model.variables, scenes)
    return Analysis(
        stress=np.stack(list(stress.values())),
        over_gain=over_gain,
        over_exposure=over_exposure,
        aligned=aligned,
        over_threshold=np.stack(curves),
        rendering=render(cube, rig),
        magnitude=np.asarray(polar(rgb)[1][..., 0]),
        error_map=np.asarray(mrae.map(cube, model.reconstruct(rgb), rig.conditions)),
        spots=np.stack([rows, columns], axis=-1),
        reference=cube[rows, columns],
        estimates=np.stack(estimates),
    )


def _spots(cube: np.ndarray) -> tuple[np.ndarray, ...]:
    """Picks a bluish, a middling and a reddish pixel from the brighter half of a scene."""
    spectra = np.nan_to_num(cube).reshape(-1, cube.shape[-1])
    totals = spectra.sum(axis=-1)
    bright = np.flatnonzero(totals >= np.median(totals[totals > 0]))
    centroids = spectra[bright] @ np.arange(cube.shape[-1]) / totals[bright]
    wanted = np.linspace(np.quantile(centroids, 0.05), np.quantile(centroids, 0.95), 3)
    chosen = bright[np.abs(centroids - wanted[:, None]).argmin(axis=-1)]
    return np.unravel_index(chosen, cube.shape[:2])


def render(cube: np.ndarray | Array, rig: Rig) -> np.ndarray:
    """Returns a cube in 8-bit sRGB, as a reflectance; by the camera if the eye sees none of it."""
    cube, weights = np.nan_to_num(cube), rig.conditions.xyz_weights
    if weights is None:
        srgb = encode_srgb(project(cube, rig.camera.response))
    else:
        srgb = xyz_to_srgb(project(cube, weights))
    return np.round(255 * np.asarray(srgb)).astype(np.uint8)


def snr(threshold: np.ndarray) -> np.ndarray:
    """The SNR in dB of a signal just above a threshold, with a mean error of half a level."""
    return 20 * np.log10((threshold + 0.5) / 0.5)


def break_even(plain: np.ndarray, invariant: np.ndarray) -> int | None:
    """Returns the lowest of the `THRESHOLDS` from which the invariant curve stays at or below."""
    known = ~np.isnan(plain - invariant)
    ahead_from_here = np.logical_and.accumulate((invariant <= plain)[known][::-1])[::-1]
    return int(THRESHOLDS[known][ahead_from_here][0]) if ahead_from_here.any() else None
