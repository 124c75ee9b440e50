"""The reflectances of a ColorChecker's patches: of either edition, or as a user measured them."""

import os

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax import colour_tables
from sissr_jax.errors import InputError, unknown
from sissr_jax.methods.least_change import linear_match

BEFORE_2014, AFTER_2014 = "before2014", "after2014"
_MEASURED_BANDS = np.arange(380.0, 731, 10)


def reference_spectra(name: str | os.PathLike[str], wavelengths: ArrayLike) -> np.ndarray:
    """Returns the 24 patches in reading order, from dark skin to black."""
    edition = os.fspath(name).lower()
    if edition == BEFORE_2014:
        return colour_tables.colour_checker(wavelengths)[1]
    if edition == AFTER_2014:
        grid = np.asarray(wavelengths)
        return np.array([np.interp(grid, _MEASURED_BANDS, patch) for patch in _after_2014()])

    from sissr_jax.files.tables import split_choice
    from sissr_jax.files.tables.spectra_sets import read_sets  # Its readers are slow to import.

    if not split_choice(name)[0].is_file():
        raise unknown("chart reference", os.fspath(name), [BEFORE_2014, AFTER_2014, "or a table"])
    (spectra,) = read_sets(name, wavelengths).values()
    if len(spectra) != 24 or not (spectra > 0).all():
        raise InputError(
            f"{name} has {len(spectra)} spectra. A chart reference needs 24 with positive values, "
            "row by row from dark skin to black."
        )
    return spectra


def _after_2014() -> np.ndarray:
    """Only colours are published for the new pigments, so the old spectra are adjusted to them."""
    spectra = colour_tables.colour_checker(_MEASURED_BANDS)[1]
    weights, colours = colour_tables.new_checker_colours(_MEASURED_BANDS)
    return np.asarray(linear_match(spectra, spectra, colours, weights))
