"""The non-standard conventions behind the printed tables of Agarla et al. (2021).

Those of Table 2 are in the authors' code. Those of Table 3 differ, and were found by matching its
numbers. They exist only to reproduce the paper; docs/study.md lists them.
"""

import numpy as np

from sissr_jax.colour_tables import observer
from sissr_jax.measures import Conditions
from sissr_jax.optics.illuminants import load_conditions
from sissr_jax.physics.colour import XYZ_TO_SRGB
from sissr_jax.studies.similarity import Entry, chroma_and_lightness, correlations, per_spectrum

_D65_WHITE = np.array([0.95047, 1.0, 1.08883])
_TABLE_3 = ("RMSE", "MSE", "MRAE", "BPMRAE", "PSNR", "SAM", "MAngE", "APPSA", "GFC", "MSID", "dE00")


def published_tables(x: np.ndarray, unclipped: np.ndarray) -> list[Entry]:
    """Returns Tables 2 and 3 for spectra `x` on 400, 410, ..., 700 nm and their reconstruction."""
    y, daylight = np.clip(unclipped, 0, 1), np.asarray(load_conditions().xyz_weights, float)
    shared = per_spectrum(x, y, Conditions(daylight, daylight, _D65_WHITE))
    srgb = daylight @ XYZ_TO_SRGB
    shared["BPMRAE"] = np.mean(np.abs((x - unclipped) @ srgb) / (x @ srgb), axis=-1)

    unlit = observer("cie1964") / observer("cie1964")[:, 1].sum()
    wide_white = np.sum(np.asarray(load_conditions(viewer="cie1964").xyz_weights), axis=0)
    in_lab = per_spectrum(x, y, Conditions(unlit, unlit, wide_white))
    table_2 = shared | {label: in_lab[label] for label in ("dE00", "dE94", "dE76")}
    table_2["proLab"] = per_spectrum(x, y, Conditions(unlit, unlit, _D65_WHITE))["proLab"]
    table_2["MAngE"] = shared["SAM"] * np.sqrt(x.mean(axis=-1))
    table_2["MSID"] = _weighted_divergence(x, y, 1e-15)

    lengths = np.linalg.norm(x, axis=-1) * np.linalg.norm(y, axis=-1)
    table_3 = {label: shared[label] for label in _TABLE_3}
    table_3["PSNR"] = -10 * np.log10(shared["MSE"] + 1e-3)
    table_3["APPSA"] = np.arccos(np.sum(x * y, axis=-1) / (lengths + 1e-3))
    table_3["MSID"] = _weighted_divergence(x, y, 1e-3)
    return correlations(table_2, chroma_and_lightness(x @ daylight, _D65_WHITE), table_3)


def _weighted_divergence(x: np.ndarray, y: np.ndarray, epsilon: float) -> np.ndarray:
    p, q = (v / v.sum(axis=-1, keepdims=True) + epsilon for v in (x, y))
    return np.abs(np.sum((x - y) * np.log(p / q), axis=-1))
