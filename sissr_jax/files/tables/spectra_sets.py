"""Reads a table of spectra, or a folder of them, as sets of reflectances on given bands."""

import logging
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.errors import InputError
from sissr_jax.files.cubes import FORMATS
from sissr_jax.files.tables import split_choice
from sissr_jax.files.tables.cells import OtherContentError
from sissr_jax.files.tables.spectra import read_reflectances
from sissr_jax.physics.bands import VISIBLE, resample

logger = logging.getLogger(__name__)

Sets = dict[str, np.ndarray]
"""Spectra of shape (count, bands), by the name of their table."""

_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".cgats", ".ti3", ".cie", ".sp")
_MAX_EXTRAPOLATION_NM = 20.0
_DARK = 1e-3


def holds_tables(source: str | os.PathLike[str]) -> bool:
    """Returns whether a source is a table of spectra or a folder of them, rather than cubes."""
    path, _ = split_choice(source)
    if not path.is_dir():
        is_other_text = path.is_file() and path.suffix.lower() not in (*FORMATS, ".zip")
        return is_other_text or path.suffix.lower() in _SUFFIXES
    entries = [entry for entry in path.iterdir() if not entry.name.startswith(".")]
    has_cubes = any(x.is_dir() or x.suffix.lower() in (*FORMATS, ".zip") for x in entries)
    return bool(_tables_in(path)) and not has_cubes


def is_table(name: str | os.PathLike[str]) -> bool:
    """Returns whether a file, or `FILE:SHEET`, has the suffix of a table."""
    return split_choice(name)[0].suffix.lower() in (*_SUFFIXES, ".xlsm", ".xlsb")


def read_sets(source: str | os.PathLike[str], wavelengths: ArrayLike = VISIBLE) -> Sets:
    """Returns each table's spectra as fractions, clipped at 0 and without black spectra.

    A table may end up to 20 nm short of the bands. Its end values are then repeated.
    """
    bands = np.asarray(wavelengths, float)
    if not Path(source).is_dir():
        return {Path(source).stem: _read_set(source, bands)}
    sets: Sets = {}
    for path in _tables_in(Path(source)):
        try:
            sets[path.name if path.stem in sets else path.stem] = _read_set(path, bands)
        except OtherContentError as error:
            logger.warning("%s is ignored. %s", path.name, error)
    if not sets:
        raise InputError(f"{source} has no table of spectra. Pass one, or a folder of them.")
    return sets


def _tables_in(folder: Path) -> list[Path]:
    shown = (path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    return sorted(path for path in shown if path.suffix.lower() in _SUFFIXES)


def _read_set(name: str | os.PathLike[str], bands: np.ndarray) -> np.ndarray:
    _, known, values = read_reflectances(name, bands)
    inside = np.clip(bands, known[0], known[-1])
    if np.abs(inside - bands).max() > _MAX_EXTRAPOLATION_NM:
        raise InputError(
            f"{name} covers only {known[0]:g}-{known[-1]:g} nm. The spectra must cover at least "
            f"{bands.min() + _MAX_EXTRAPOLATION_NM:g}-{bands.max() - _MAX_EXTRAPOLATION_NM:g} nm."
        )
    distinct, places = np.unique(inside, return_inverse=True)
    spectra = np.maximum(resample(values, known, distinct)[:, places], 0)
    is_not_black = spectra.max(axis=-1) >= _DARK
    if not is_not_black.any():
        raise InputError(f"The spectra of {name} are all below {_DARK}. Scale them to 0-1.")
    if not is_not_black.all():
        logger.warning("%d black spectra of %s are ignored.", np.count_nonzero(~is_not_black), name)
    return spectra[is_not_black].astype(np.float32)
