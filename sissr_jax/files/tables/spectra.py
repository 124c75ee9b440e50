"""Reads a table of spectra: their names, their wavelengths and their scale."""

import os
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.files.tables import percent, read_table
from sissr_jax.files.tables.cells import to_cell
from sissr_jax.files.tables.percent import LARGEST_FRACTION as LARGEST_FRACTION
from sissr_jax.files.tables.side_columns import only_reflectances
from sissr_jax.files.tables.spectra_block import Block, read_block
from sissr_jax.files.tables.wavelength_axis import Axis

_UNIT_ALONE = re.compile(r"[(\[].*[)\]]")


class SpectraTable(NamedTuple):
    """Named spectra on rising wavelengths in nm. The values have shape (spectra, bands)."""

    names: list[str]
    wavelengths: np.ndarray
    values: np.ndarray


def read_spectra(path: str | os.PathLike[str]) -> SpectraTable:
    """Reads text, CGATS or a workbook. `FILE:SHEET` chooses among several tables."""
    return spectra_of(read_table(path, read_block))


def read_chart_spectra(path: str | os.PathLike[str]) -> SpectraTable:
    """Reads spectra that may be radiances too, and so are in percent only if the table says so."""
    block = read_table(path, read_block)
    return _as_fractions(block) if percent.headed_as_percent(block).any() else spectra_of(block)


def read_reflectances(path: str | os.PathLike[str], bands: ArrayLike) -> SpectraTable:
    """Reads a table in fractions or in percent, and returns fractions.

    Only the values within the range of `bands` decide which it is, and are checked.
    """
    block = read_table(path, read_block)
    block = only_reflectances(block, _names(block))
    nm = block.wavelengths
    first, last = np.interp(np.sort(np.ravel(bands))[[0, -1]], nm, np.arange(len(nm)))
    used = slice(int(first), int(np.ceil(last)) + 1)
    spectra = _as_fractions(block, used)
    percent.check_fractions(
        block.table.source, spectra.values[:, used], _described(spectra), nm[used]
    )
    return spectra


def spectra_of(block: Block) -> SpectraTable:
    """Returns a block's spectra. Only spectral fields, as CGATS has them, become fractions."""
    return _as_fractions(block) if block.axis.has_fields else as_written(block)


def as_written(block: Block) -> SpectraTable:
    """Returns a block's spectra on the table's own scale."""
    # Argyll rounds the fields' names to whole nm, and declares the true range.
    first, last = (_keyword(block, f"SPECTRAL_{end}_NM") for end in ("START", "END"))
    declared = np.linspace(first, last, len(block.wavelengths))
    is_rounded = np.allclose(declared, block.wavelengths, rtol=0, atol=0.51)
    return SpectraTable(_names(block), declared if is_rounded else block.wavelengths, block.values)


def _as_fractions(block: Block, used: slice = slice(None)) -> SpectraTable:
    spectra = as_written(block)
    scale = _keyword(block, "SPECTRAL_NORM") or (100 if "pct" in block.axis.words else 0)
    if not scale:
        names, is_headed = _described(spectra), percent.headed_as_percent(block)
        scale = percent.divisor(block.table.source, spectra.values[:, used], names, is_headed)
    return spectra._replace(values=spectra.values / scale)


def _names(block: Block) -> list[str]:
    """Names each spectrum by its last label, but not by a unit or by a label that all have."""
    places = _name_places(block.axis)
    labels = [[row[i].text for i in places if row[i].text] for row in block.rows]
    labels = [[text for text in own if not _UNIT_ALONE.fullmatch(text)] or own for own in labels]
    common = set(labels[0]).intersection(*labels) if len(labels) > 1 else set()
    return [next((text for text in own[::-1] if text not in common), "") for own in labels]


def _name_places(axis: Axis) -> list[int]:
    heads = [cell.text.lower() for cell in axis.grid[axis.position]]
    if axis.has_fields and axis.is_row:  # Colour values stand between the name and the spectrum.
        named = [i for word in ("id", "loc", "name") for i, x in enumerate(heads) if word in x]
        return named or ([0] if axis.places[0] else [])
    return [i for i in range(axis.places[0]) if heads[i] not in ("x", "y", "pixels")]


def _described(spectra: SpectraTable) -> list[str]:
    return [repr(name) if name else f"spectrum {n}" for n, name in enumerate(spectra.names, 1)]


def _keyword(block: Block, name: str) -> float:
    return to_cell(block.table.keywords.get(name, ""), 0).number or 0.0
