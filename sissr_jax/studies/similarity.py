"""The study of Agarla et al. (2021): how the measures relate, and what they cannot see."""

import functools
import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.stats

from sissr_jax.colour_tables import reflectances
from sissr_jax.errors import InputError
from sissr_jax.files.tables import spectra as spectra_files
from sissr_jax.measures import MEASURES, Conditions
from sissr_jax.optics.illuminants import load_conditions
from sissr_jax.physics.bands import VISIBLE, resample
from sissr_jax.physics.colour import xyz_to_lab

Columns = dict[str, np.ndarray]

ORDER = (
    *("RMSE", "MSE", "MRAE", "BPMRAE", "PSNR", "SAM", "MAngE", "APPSA"),
    *("GFC", "dE00", "dE94", "dE76", "proLab", "MSID"),
)
"""The measures in the order of the paper's Table 2. MSSIM needs an image, so it is absent."""

_STATISTICS = {"a": scipy.stats.pearsonr, "b": scipy.stats.spearmanr}


class Entry(NamedTuple):
    """One number of one table."""

    table: str
    row: str
    column: str
    value: float


def load_spectra(path: Path | None) -> np.ndarray:
    """Returns the spectra of a table, or else those of colour-science, on the 31 visible bands."""
    if path is None:
        return reflectances()
    table = spectra_files.read_reflectances(path, VISIBLE)
    return resample(table.values, table.wavelengths, VISIBLE, integrate=False)


def study(
    spectra: np.ndarray, components: int, other_tables: Callable[..., list[Entry]] | None = None
) -> tuple[list[Entry], dict[str, np.ndarray]]:
    """Returns all tables, and the wrong spectra that some measures cannot see.

    `other_tables(spectra, estimate)` replaces Tables 2 and 3 of the standard definitions.
    """
    estimate, conditions = pca_reconstruction(spectra, components), load_conditions()
    tables = other_tables or functools.partial(standard_tables, conditions=conditions)
    wrong = blind_spots(spectra, conditions)
    cells = tables(spectra, estimate) + grey_ramp(len(VISIBLE), conditions)
    return cells + blind_spot_table(spectra, wrong, conditions), wrong


def pca_reconstruction(spectra: np.ndarray, components: int = 6) -> np.ndarray:
    """Returns each spectrum as the mean plus its first principal components."""
    if spectra.max() > 2:
        raise InputError(
            f"The study takes reflectances with white at 1, but these reach {spectra.max():g}. "
            "If they are percent, divide them by 100."
        )
    centred = spectra - spectra.mean(axis=0)
    if not 0 < components < np.linalg.matrix_rank(centred):
        raise InputError(
            f"{components} components leave no error to study in {len(spectra)} spectra. Use more "
            "spectra, or --components between 1 and their rank."
        )
    basis = np.linalg.svd(centred, full_matrices=False).Vh[:components]
    return spectra.mean(axis=0) + centred @ basis.T @ basis


def per_spectrum(reference: np.ndarray, estimate: np.ndarray, conditions: Conditions) -> Columns:
    """Returns each measure for each spectrum."""
    return {
        label: np.asarray(MEASURES[label.lower()].map(reference, estimate, conditions), float)
        for label in ORDER
    }


def chroma_and_lightness(xyz: np.ndarray, white: np.ndarray) -> Columns:
    """Returns the two CIELAB properties of Table 3."""
    lightness, a, b = np.asarray(xyz_to_lab(xyz, white), float).T
    return {"chroma": np.hypot(a, b), "lightness": lightness}


def correlations(between: Columns, properties: Columns, against: Columns) -> list[Entry]:
    """Returns Table 2 (`between` pairs) and Table 3 (`properties` with `against`).

    The tables called `a` hold PLCC, and those called `b` SROCC. A spectrum for which one of the
    pair is undefined or infinite is left out of that cell.
    """
    pairs = {
        "2": list(itertools.combinations(between.items(), 2)),
        "3": list(itertools.product(properties.items(), against.items())),
    }
    cells = []
    for number, letter in itertools.product(pairs, _STATISTICS):
        for (row, x), (column, y) in pairs[number]:
            both = np.isfinite(x) & np.isfinite(y)
            value = _STATISTICS[letter](x[both], y[both]).statistic
            cells.append(Entry(number + letter, row, column, float(value)))
    return cells


def standard_tables(
    spectra: np.ndarray, estimate: np.ndarray, conditions: Conditions
) -> list[Entry]:
    """Returns Tables 2 and 3 by the standard definitions, for an estimate clipped to [0, 1].

    The clip widens for fluorescent samples, which reflect more than 1.
    """
    values = per_spectrum(spectra, np.clip(estimate, 0, max(1, spectra.max())), conditions)
    weights = np.asarray(conditions.xyz_weights)
    return correlations(
        values, chroma_and_lightness(spectra @ weights, weights.sum(axis=0)), values
    )


def grey_ramp(bands: int, conditions: Conditions) -> list[Entry]:
    """The paper's Figure 1: the reference rises through the greys while the estimate falls."""
    greys = np.r_[0.001, np.arange(1, 11) / 10]
    ramp = np.outer(greys, np.ones(bands))
    values = per_spectrum(ramp, ramp[::-1], conditions)
    return [
        Entry("ramp", f"{grey:g}", label, float(values[label][i]))
        for i, grey in enumerate(greys)
        for label in ("MSE", "RMSE", "PSNR", "MRAE", "BPMRAE")
    ]


def blind_spots(spectra: np.ndarray, conditions: Conditions) -> dict[str, np.ndarray]:
    """Returns two wrong estimates: one that angles miss, and one that projections miss."""
    gains = np.linspace(0.5, 1.5, len(spectra))[:, None]
    # A ripple in proportion to each spectrum, minus whatever part of it the observer would see.
    seen = spectra[:, :, None] * np.asarray(conditions.xyz_weights, float)
    ripple = np.cos(np.linspace(0, 8 * np.pi, spectra.shape[-1]))
    unseen = ripple - np.einsum("nbc,ncd,d->nb", seen, np.linalg.pinv(seen), ripple)
    unseen *= 0.5 / np.abs(unseen).max(axis=-1, keepdims=True)
    return {"varying gain": gains * spectra, "metamers": spectra * (1 + unseen)}


def blind_spot_table(
    spectra: np.ndarray, estimates: Mapping[str, np.ndarray], conditions: Conditions
) -> list[Entry]:
    """Returns every measure of each wrong estimate, over the whole set."""
    return [
        Entry("blind_spots", label, name, float(MEASURES[label.lower()](spectra, x, conditions)))
        for label in ORDER
        for name, x in estimates.items()
    ]
