"""Everything that the tables and figures of a report need to know about one model."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Array

from sissr_jax.data.dataset import Scenes
from sissr_jax.evaluation.cases import GAINS, PLAIN, Case, stresses
from sissr_jax.evaluation.details import BY_BAND, band_errors, pixel_errors, ratio, render
from sissr_jax.evaluation.scoring import EvalSetup, Predictor, Stored, Trial
from sissr_jax.measures import PAPER_MEASURES
from sissr_jax.methods import Variables
from sissr_jax.studies.closeups import View

THRESHOLDS = np.arange(65)
"""Signal thresholds, in 8-bit levels."""


@dataclasses.dataclass(frozen=True)
class Analysis:
    """Scores on all scenes, and details of the first.

    Attributes:
        scores: Some measures at gain 1, with a value for each scene.
        stress: The `PAPER_MEASURES` under each stress that was tried, of shape (measures, scenes).
        over_gain: The `PAPER_MEASURES` at the `GAINS`, of shape (measures, scenes, gains).
        over_threshold: MRAE of the pixels whose RGB norm exceeds each of the `THRESHOLDS`, of
            shape (scenes, thresholds); NaN where a scene has no such pixel.
        rendering: The reference in 8-bit sRGB.
        magnitude: The norm of each pixel's RGB.
        error_map: MRAE at each pixel.
        spots: The row and column of a few pixels.
        reference: Their true spectra.
        estimates: Their reconstructions, each divided by its gain: (gains, spots, bands).
        over_exposure: Like `over_gain`, with the light scaled before a simulated sensor.
        by_camera: A value for each scene, by measure and camera, as `studies.cameras` adds them.
        over_wavelength: MRAE and RMSE in each band, of shape (scenes, 2, bands).
        closeup: The fields of the `Closeup` in the default view, if the scenes are images.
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
    by_camera: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    over_wavelength: np.ndarray | None = None
    closeup: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)


def analyse(
    setup: EvalSetup,
    predictor: Predictor | Stored,
    variables: Variables,
    scenes: Scenes,
    more_names: Sequence[str] = (),
    also_inspect: Callable[[Trial], object] = lambda trial: None,
) -> tuple[Analysis, float]:
    """Returns the analysis of a method, and the median seconds that it takes for one scene.

    Stored predictions have no stress tests, and NaN at every gain and exposure but 1.
    """
    setup = dataclasses.replace(setup, pixels_at_once=1)  # Each image is timed alone.
    axes = ["gain"] if setup.dataset.is_measured else ["gain", "exposure"]
    gains, tests = (
        ([1.0], []) if isinstance(predictor, Stored) else (GAINS, stresses(setup.dataset))
    )
    cases = [Case(axis, gain) for axis in axes for gain in gains]
    cases += [Case("stress", name) for name in tests]
    names = list(dict.fromkeys([*PAPER_MEASURES, *setup.default_measures, *more_names]))

    cube = scenes[0].spectra
    spots = _spots(cube)
    first: dict[str, Any] = {"spots": np.stack(spots, -1), "reference": cube[spots]}
    first["rendering"] = render(cube, setup)
    seconds, estimates, over_threshold = [], {}, np.empty((len(scenes), len(THRESHOLDS)))
    over_wavelength = np.empty((len(scenes), len(BY_BAND), cube.shape[-1]), np.float32)
    closeup: dict[str, np.ndarray] = {}

    def inspect(trial: Trial) -> None:
        also_inspect(trial)
        seconds.append(trial.seconds)
        estimate = trial.prediction.spectra
        if trial.scene == 0 and trial.case.axis == "gain":
            estimates[trial.case] = np.asarray(estimate)[spots] / trial.case.value
        if trial.case == PLAIN:
            errors = pixel_errors(setup.protocol, trial.cube, estimate, setup.conditions)
            magnitude = np.linalg.norm(trial.rgb, axis=-1)
            levels = 255 * setup.protocol.crop(magnitude[..., None])
            over_threshold[trial.scene] = ratio(*(_sums_above(x, levels) for x in errors))
            over_wavelength[trial.scene] = band_errors(setup, trial.cube, estimate)
            if trial.scene == 0:
                first.update(magnitude=magnitude, error_map=ratio(*errors))
            if trial.scene == 0 and setup.dataset.has_images:
                closeup.update(View().of(trial, scenes.names[0], setup)._asdict())

    scores = setup.score(predictor, variables, scenes, names, cases, inspect)
    by_case = dict(zip(cases, np.stack([scores[x].T for x in PAPER_MEASURES], 1), strict=True))
    over = {axis: _over_gains(by_case, axis, -1) for axis in axes}
    analysis = Analysis(
        scores={name: values[:, cases.index(PLAIN)] for name, values in scores.items()},
        stress={name: by_case[Case("stress", name)] for name in tests},
        over_gain=over["gain"],
        over_exposure=over.get("exposure"),
        over_threshold=over_threshold,
        estimates=_over_gains(estimates, "gain", 0),
        over_wavelength=over_wavelength,
        closeup=closeup,
        **first,
    )
    return analysis, float(np.median(seconds))


def snr(threshold: np.ndarray) -> np.ndarray:
    """Returns the SNR in dB of a signal just above a threshold, with an error of half a level."""
    return 20 * np.log10((threshold + 0.5) / 0.5)


def break_even(plain: np.ndarray, invariant: np.ndarray) -> int | None:
    """Returns the lowest threshold from which the invariant method's error is never the higher."""
    known = ~np.isnan(plain - invariant)
    ahead_from_here = np.logical_and.accumulate((invariant <= plain)[known][::-1])[::-1]
    return int(THRESHOLDS[known][ahead_from_here][0]) if ahead_from_here.any() else None


def _over_gains(by_case: dict[Case, np.ndarray], over: str, axis: int) -> np.ndarray:
    unknown = np.full_like(by_case[PLAIN], np.nan)
    return np.stack([by_case.get(Case(over, gain), unknown) for gain in GAINS], axis)


def _sums_above(values: Array, levels: np.ndarray) -> np.ndarray:
    """Returns, for each threshold, the sum of the values of the pixels above it."""
    passed = np.searchsorted(THRESHOLDS, np.ravel(levels))
    sums = np.bincount(passed, np.ravel(np.asarray(values)), minlength=len(THRESHOLDS) + 1)
    return np.cumsum(sums[::-1])[::-1][1:]


def _spots(cube: np.ndarray) -> tuple[np.ndarray, ...]:
    """Picks a bluish, an average and a reddish pixel from the brighter half of a scene."""
    spectra = np.nan_to_num(cube).reshape(-1, cube.shape[-1])
    totals = spectra.sum(axis=-1)
    bright = np.flatnonzero(totals >= np.median(totals[totals > 0]))
    centroids = spectra[bright] @ np.arange(cube.shape[-1]) / totals[bright]
    wanted = np.linspace(np.quantile(centroids, 0.05), np.quantile(centroids, 0.95), 3)
    chosen = bright[np.abs(centroids - wanted[:, None]).argmin(axis=-1)]
    return np.unravel_index(chosen, cube.shape[:2])
