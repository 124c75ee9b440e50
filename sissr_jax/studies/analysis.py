"""Everything that the tables and figures of a report need to know of one model."""

import dataclasses

import numpy as np

GAINS = (0.1, 0.5, 1.0, 2.0, 10.0)
THRESHOLDS = np.arange(65)
"""In levels of 8 bits."""


@dataclasses.dataclass(frozen=True)
class Analysis:
    """Scores on all scenes, and a close look at the first.

    Attributes:
        scores: Some measures at gain 1, with a value for each scene.
        stress: The `USUAL` measures under each stress that was tried, of shape (measures, scenes).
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
