"""Analyses a model in one pass over the scenes.

The network is compiled once, alone, so that it can be timed. What makes its images and what scores
its estimates are two more programs, which all models with the same setup share.
"""

import collections
import dataclasses
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from sissr_jax import measures
from sissr_jax.data.sets import SceneArrays, Split
from sissr_jax.evaluation.cases import stressed, stresses
from sissr_jax.evaluation.scoring import EvalSetup
from sissr_jax.measures import PAPER_MEASURES, REPORTED_ALIGNED
from sissr_jax.physics.camera import project
from sissr_jax.physics.colour import encode_srgb, xyz_to_srgb

GAINS = (0.1, 0.5, 1.0, 2.0, 10.0)
THRESHOLDS = np.arange(65)
"""In levels of 8 bits."""


@dataclasses.dataclass(frozen=True)
class Analysis:
    """Scores on all scenes, and a close look at the first.

    Attributes:
        scores: Some measures at gain 1, with a value for each scene.
        stress: The `PAPER_MEASURES` under each stress that was tried, of shape (measures, scenes).
        over_gain: The `PAPER_MEASURES` at the `GAINS`, of shape (measures, scenes, gains).
        over_threshold: MRAE of the pixels whose RGB is longer than each of the `THRESHOLDS`, of
            shape (scenes, thresholds); NaN where a scene has none.
        rendering: The reference in 8-bit sRGB.
        magnitude: The length of each pixel's RGB.
        error_map: MRAE at each pixel.
        spots: Row and column of a few pixels.
        reference: Their spectra.
        estimates: Their reconstructions, each divided by its gain: (gains, spots, bands).
        over_exposure: Like `over_gain` with the light scaled before the sensor; for simulated RGB.
    """

    scores: dict[str, np.ndarray]
    stress: dict[str, np.ndarray]
    over_gain: np.ndarray
    over_threshold: np.ndarray
    rendering: np.ndarray
    magnitude: np.ndarray
    error_map: np.ndarray
    spots: np.ndarray
    reference: np.ndarray
    estimates: np.ndarray
    over_exposure: np.ndarray | None = None


def snr(threshold: np.ndarray) -> np.ndarray:
    """The SNR in dB of a signal just above a threshold, with a mean error of half a level."""
    return 20 * np.log10((threshold + 0.5) / 0.5)


def break_even(plain: np.ndarray, invariant: np.ndarray) -> int | None:
    """Returns the lowest of the `THRESHOLDS` from which the invariant curve stays at or below."""
    known = ~np.isnan(plain - invariant)
    ahead_from_here = np.logical_and.accumulate((invariant <= plain)[known][::-1])[::-1]
    return int(THRESHOLDS[known][ahead_from_here][0]) if ahead_from_here.any() else None


Label = tuple[str, float | str]
"""What a case varies and how, such as `("gain", 0.5)` or `("stress", "shadow")`."""

_PLAIN: Label = ("gain", 1.0)


class _Case(NamedTuple):
    """An image. Its estimate over `divisor` should equal `factor` times the reference."""

    rgb: Array
    divisor: ArrayLike
    factor: ArrayLike
    reference: ArrayLike | None = None  # Unless it is the scene's cube.


class _Judged(NamedTuple):
    """A case's scores, and the sum and the count of MRAE's terms at each scored pixel."""

    scores: dict[str, Array]
    errors: Array
    counts: Array


class Analyst:
    """Holds the compiled programs of one setup."""

    def __init__(self, setup: EvalSetup) -> None:
        self.setup = setup
        aligned = REPORTED_ALIGNED if setup.is_measured else ()
        self.names = list(dict.fromkeys([*PAPER_MEASURES, *setup.protocol.usual, *aligned]))
        self._photograph, self._judge = jax.jit(self._cases), jax.jit(self._scores)

    def analyse(self, network: Callable[[Array], Array], scenes: Split) -> tuple[Analysis, float]:
        """Returns the analysis of a compiled method, and the median seconds of one call of it."""
        scores: dict[Label, list[dict[str, Array]]] = collections.defaultdict(list)
        seconds, curves, close_look = [], [], dict[str, np.ndarray]()
        for position, scene in zip(scenes.positions, scenes, strict=True):
            cube = jnp.asarray(scene.spectra)
            cases, rendering = jax.block_until_ready(self._photograph(position, scene))
            for label, case in cases.items():
                start = time.perf_counter()
                estimate = network(case.rgb).block_until_ready()
                seconds.append(time.perf_counter() - start)
                reference = cube if case.reference is None else case.reference
                judged = jax.device_get(self._judge(reference, estimate, case.divisor, case.factor))
                scores[label].append(judged.scores)
                if label == _PLAIN:
                    plain, magnitude = judged, np.linalg.norm(np.asarray(case.rgb), axis=-1)
            curves.append(self._over_threshold(plain, magnitude))
            if not close_look:
                close_look = _spectra_at_spots(network, scene.spectra, cases)
                close_look |= {"rendering": np.asarray(rendering), "magnitude": magnitude}
                close_look["error_map"] = _ratio(plain.errors, plain.counts)
        return self._gathered(scores, np.stack(curves), close_look), float(np.median(seconds))

    def _gathered(
        self,
        scores: dict[Label, list[dict[str, Array]]],
        over_threshold: np.ndarray,
        close_look: dict[str, np.ndarray],
    ) -> Analysis:
        def usual(label: Label) -> np.ndarray:
            # A case that was not made apart is the same as the gain of its size, or as gain 1.
            rows = scores.get(label) or scores.get(("gain", label[1])) or scores[_PLAIN]
            return np.array([[row[name] for row in rows] for name in PAPER_MEASURES], float)

        def over(axis: str) -> np.ndarray:
            return np.stack([usual((axis, gain)) for gain in GAINS], axis=-1)

        return Analysis(
            scores={n: np.array([row[n] for row in scores[_PLAIN]], float) for n in self.names},
            stress={name: usual(("stress", name)) for name in stresses(self.setup)},
            over_gain=over("gain"),
            over_exposure=None if self.setup.is_measured else over("exposure"),
            over_threshold=over_threshold,
            **close_look,
        )

    def _cases(self, position: Array, scene: SceneArrays) -> tuple[dict[Label, _Case], Array]:
        """Returns each image of a scene once, and the scene in sRGB."""
        setup, key = self.setup, self.setup.key(position)
        rgb = setup.image(key, scene)
        ones = jnp.ones_like(rgb[..., :1])
        cases: dict[Label, _Case] = {
            ("gain", g): _Case(g * rgb, ones, np.float32(g)) for g in GAINS
        }
        if not setup.is_measured and setup.scenario.name != "ideal":  # Exposure needs a sensor.
            others = np.array([gain for gain in GAINS if gain != 1])
            exposed = jax.vmap(lambda g: setup.image(key, SceneArrays(g * scene.spectra)))(others)
            for gain, image in zip(others, exposed, strict=True):
                cases["exposure", float(gain)] = _Case(image, ones, np.float32(gain))
        for name in stresses(setup)[1:]:
            image, divisor, reference = stressed(name, key, scene, setup)
            own = None if reference is scene.spectra else reference
            cases["stress", name] = _Case(jnp.asarray(image), divisor, np.float32(1), own)
        return cases, _render(scene.spectra, setup)

    def _scores(self, reference: Array, estimate: Array, divisor: Array, factor: Array) -> _Judged:
        chosen, usual = self.setup.measures(self.names), self.setup.conditions
        conditions = usual._replace(floor=factor * usual.floor, peak=factor * usual.peak)
        cubes = factor * reference, estimate / divisor
        errors, counts = chosen["mrae"].unreduced(*cubes, conditions).sums(-1)
        return _Judged(measures.score(*cubes, chosen, conditions), errors, counts)

    def _over_threshold(self, judged: _Judged, magnitude: np.ndarray) -> np.ndarray:
        levels = 255 * self.setup.protocol.crop(magnitude[..., None])  # type: ignore[arg-type]
        passed = np.searchsorted(THRESHOLDS, np.ravel(levels))

        def above(values: Array) -> np.ndarray:
            sums = np.bincount(passed, np.ravel(values), minlength=len(THRESHOLDS) + 1)
            return np.cumsum(sums[::-1])[::-1][1:]

        return _ratio(above(judged.errors), above(judged.counts))


def _ratio(sums: ArrayLike, counts: ArrayLike) -> np.ndarray:
    return np.asarray(sums) / np.where(np.asarray(counts) > 0, counts, np.nan)


def _spectra_at_spots(
    network: Callable[[Array], Array], cube: np.ndarray, cases: dict[Label, _Case]
) -> dict[str, np.ndarray]:
    spots = _spots(cube)
    estimates = [np.asarray(network(cases["gain", gain].rgb))[spots] / gain for gain in GAINS]
    return {
        "spots": np.stack(spots, axis=-1),
        "reference": cube[spots],
        "estimates": np.stack(estimates),
    }


def _spots(cube: np.ndarray) -> tuple[np.ndarray, ...]:
    """Picks a bluish, a middling and a reddish pixel from the brighter half of a scene."""
    spectra = np.nan_to_num(cube).reshape(-1, cube.shape[-1])
    totals = spectra.sum(axis=-1)
    bright = np.flatnonzero(totals >= np.median(totals[totals > 0]))
    centroids = spectra[bright] @ np.arange(cube.shape[-1]) / totals[bright]
    wanted = np.linspace(np.quantile(centroids, 0.05), np.quantile(centroids, 0.95), 3)
    chosen = bright[np.abs(centroids - wanted[:, None]).argmin(axis=-1)]
    return np.unravel_index(chosen, cube.shape[:2])


def _render(cube: ArrayLike, setup: EvalSetup) -> Array:
    """Returns a cube in 8-bit sRGB, as a reflectance; by the camera if the eye sees none of it."""
    cube, weights = jnp.nan_to_num(cube), setup.conditions.xyz_weights
    if weights is None:
        srgb = encode_srgb(project(cube, setup.camera.response))
    else:
        srgb = xyz_to_srgb(project(cube, weights))
    return jnp.round(255 * srgb).astype(jnp.uint8)
