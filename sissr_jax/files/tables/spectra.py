"""Reads a table of spectra: their names, their wavelengths and their scale."""

import itertools
import logging
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.errors import InputError
from sissr_jax.files.tables import read_table
from sissr_jax.files.tables.cells import Grid, to_cell
from sissr_jax.files.tables.spectra_block import Block, read_block
from sissr_jax.files.tables.wavelength_axis import Axis

logger = logging.getLogger(__name__)

_UNIT_ALONE = re.compile(r"[(\[].*[)\]]")

LARGEST_FRACTION = 3.0
"""The largest plausible reflectance. Fluorescent surfaces can exceed 1."""

_LARGEST_OUTLIER = 10.0
_NEARLY_WHITE = 1.2
_SIGN = r"(%|per ?cent(age)?|pct)"
# A heading such as "R [%]" or "%R", but not a sample's name such as "18% grey" or "5 wt% TiO2".
_HEADING = re.compile(rf"[(\[](in )?{_SIGN}[)\]]|^{_SIGN}|(\b[rt]|ance|(?<!\d)[\s_,/]){_SIGN}$")
# A line above the table, such as "Y Units: Reflectance (percent)".
_TITLE = re.compile(
    rf"(reflect|transmi|unit|values)[^\d,;]{{0,30}}{_SIGN}|^\(?%\s?([rt]|refl\w*)?\)?$"
)

SPREAD_WORDS = {"sd", "std", "stdev", "stddev", "dev", "err", "error", "uncertainty"}
_MEAN_WORDS = {"mean", "avg", "average"}
_COUNTS = re.compile(r"[(\[]counts[)\]]$", re.IGNORECASE)
_SIGNAL = re.compile(r"(rad(iance)?|irr(ad(iance)?)?|(norm\W+)?dn)\b", re.IGNORECASE)
_ABSORBANCE = re.compile(r"(abs(orbance)?\.?|log ?\(?1/r\)?)( ?[(\[].*)?", re.IGNORECASE)


class SpectraTable(NamedTuple):
    """Named spectra on increasing wavelengths in nm. The values have shape (spectra, bands)."""

    names: list[str]
    wavelengths: np.ndarray
    values: np.ndarray


def read_spectra(path: str | os.PathLike[str]) -> SpectraTable:
    """Reads text, CGATS or a workbook. `FILE:SHEET` chooses among several tables."""
    return spectra_of(read_table(path, read_block))


def read_chart_spectra(path: str | os.PathLike[str]) -> SpectraTable:
    """Reads spectra that may be radiances, and treats them as percent only if labelled so."""
    block = read_table(path, read_block)
    return _as_fractions(block) if _headed_as_percent(block).any() else spectra_of(block)


def read_reflectances(path: str | os.PathLike[str], bands: ArrayLike) -> SpectraTable:
    """Reads a table in fractions or in percent, and returns fractions.

    Only the values within the range of `bands` are checked and used to detect the scale.
    """
    return reflectances_of(only_reflectances(read_table(path, read_block)), bands)


def reflectances_of(block: Block, bands: ArrayLike) -> SpectraTable:
    """Returns a block's spectra as fractions, as `read_reflectances` does."""
    nm = block.wavelengths
    first, last = np.interp(np.sort(np.ravel(bands))[[0, -1]], nm, np.arange(len(nm)))
    used = slice(int(first), int(np.ceil(last)) + 1)
    spectra = _as_fractions(block, used)
    _check_fractions(block.table.source, spectra.values[:, used], _quoted_names(spectra), nm[used])
    return spectra


def spectra_of(block: Block) -> SpectraTable:
    """Returns a block's spectra. Only CGATS spectral fields are converted to fractions."""
    return _as_fractions(block) if block.axis.has_fields else as_written(block)


def as_written(block: Block) -> SpectraTable:
    """Returns a block's spectra on the table's own scale."""
    # Argyll rounds the fields' names to whole nm, and declares the true range.
    first, last = (_keyword(block, f"SPECTRAL_{end}_NM") for end in ("START", "END"))
    declared = np.linspace(first, last, len(block.wavelengths))
    is_rounded = np.allclose(declared, block.wavelengths, rtol=0, atol=0.51)
    return SpectraTable(_names(block), declared if is_rounded else block.wavelengths, block.values)


def label_column(block: Block, headings: Sequence[str]) -> list[str] | None:
    """Returns each spectrum's label under the first of these headings that the table has."""
    axis = block.axis
    heads = [cell.text.lower() for cell in axis.grid[axis.position][: axis.places[0]]]
    place = next((heads.index(heading) for heading in headings if heading in heads), None)
    return None if place is None else [row[place].text for row in block.rows]


def _as_fractions(block: Block, used: slice = slice(None)) -> SpectraTable:
    spectra = as_written(block)
    scale = _keyword(block, "SPECTRAL_NORM") or (100 if "pct" in block.axis.words else 0)
    if not scale:
        names, is_headed = _quoted_names(spectra), _headed_as_percent(block)
        scale = _percent_divisor(block.table.source, spectra.values[:, used], names, is_headed)
    return spectra._replace(values=spectra.values / scale)


def _names(block: Block) -> list[str]:
    """Names each spectrum by its labels, or else by those of its own copy of the wavelengths."""
    places, spectra = _name_places(block.axis), set(map(id, block.rows))
    names = _last_labels(block.rows, places)
    if any(names) or len(names) == 1:
        return names
    before = [row for row, after in itertools.pairwise(block.axis.grid) if id(after) in spectra]
    copies = [row for row in before if id(row) not in spectra]
    return _last_labels(copies, places) if len(copies) == len(names) else names


def _last_labels(rows: Grid, places: list[int]) -> list[str]:
    """Returns each row's last label, but not a unit or a label that all have."""
    labels = [[row[i].text for i in places if row[i].text] for row in rows]
    labels = [[x for x in texts if not _UNIT_ALONE.fullmatch(x)] or texts for texts in labels]
    common = set(labels[0]).intersection(*labels) if len(labels) > 1 else set()
    return [next((text for text in texts[::-1] if text not in common), "") for texts in labels]


def _name_places(axis: Axis) -> list[int]:
    heads = [cell.text.lower() for cell in axis.grid[axis.position]]
    if axis.has_fields and axis.is_row:  # Colour values are between the name and the spectrum.
        named = [i for word in ("id", "loc", "name") for i, x in enumerate(heads) if word in x]
        return named or ([0] if axis.places[0] else [])
    return [i for i in range(axis.places[0]) if heads[i] not in ("x", "y", "pixels")]


def _quoted_names(spectra: SpectraTable) -> list[str]:
    return [repr(name) if name else f"spectrum {n}" for n, name in enumerate(spectra.names, 1)]


def _keyword(block: Block, name: str) -> float:
    return to_cell(block.table.keywords.get(name, ""), 0).number or 0.0


def _headed_as_percent(block: Block) -> np.ndarray:
    """Returns which spectra are labelled as percent and have no % sign in their cells."""
    axis, start = block.axis, block.axis.places[0]
    labels = [[cell for cell in row[:start] if cell.text][-2:] for row in block.rows]
    headings = [[cell for cell in cells if _HEADING.search(cell.text.lower())] for cells in labels]
    taken = {cell.line for cells in headings for cell in cells}  # These apply to single spectra.
    titles = [row for row in block.table.rows if row[0].line < axis.label(0).line]
    titles = [row for row in titles if row[0].line not in taken]
    titles += [axis.grid[axis.position][:start]] if axis.is_row else []
    texts = (" ".join(cell.text.lower() for cell in row if cell.text) for row in titles)
    is_titled = any(map(_TITLE.search, texts))
    has_signs = [any("%" in row[place].text for place in axis.places) for row in block.rows]
    return (np.array([bool(cells) for cells in headings]) | is_titled) & ~np.array(has_signs)


def _percent_divisor(
    source: str, values: np.ndarray, names: list[str], is_headed: np.ndarray
) -> float:
    """Returns 100 for spectra in percent and 1 for fractions, ignoring outliers."""
    # A spectrum's peak, without its highest tenth.
    peaks = np.quantile(values, 0.9, axis=1, method="lower")
    is_high, is_low = peaks > LARGEST_FRACTION, (peaks > 0) & (peaks <= _NEARLY_WHITE)
    if is_headed.all():
        if peaks.max() <= _NEARLY_WHITE:
            raise InputError(
                f"{source} is labelled as percent, but its values look like fractions. Remove the "
                "% from the header, or write % after each value."
            )
        return 100.0
    is_high |= is_headed & (peaks > _NEARLY_WHITE)
    if not is_high.any() and np.median(values) <= 1.5:
        return 1.0
    if is_high.mean() < 0.5 or is_low.mean() > 0.25:
        cause = "its values could be percent or fractions"
        if is_high.any():
            high, low = names[is_high.argmax()], names[np.where(peaks > 0, peaks, np.inf).argmin()]
            cause = f"{high} looks like percent, but {low} like a fraction"
        raise InputError(
            f"The scale of {source} is ambiguous: {cause}. Write all spectra as fractions, or all "
            "in percent under the title 'Reflectance (%)'."
        )
    if is_low.any():
        message = "%s is read as percent, so %s reflects only about 1%% or less."
        logger.warning(message, source, names[is_low.argmax()])
    return 100.0


def _check_fractions(source: str, values: np.ndarray, names: list[str], nm: np.ndarray) -> None:
    """Warns of an implausible reflectance, and rejects one that would outweigh the others."""
    excess = np.maximum(values, -_LARGEST_OUTLIER * values)
    row, band = np.unravel_index(excess.argmax(), values.shape)
    found = f"{source}: {names[row]} has a reflectance of {values[row, band]:g} at {nm[band]:g} nm."
    if excess.max() > _LARGEST_OUTLIER or np.median(values[row]) > LARGEST_FRACTION:
        raise InputError(f"{found} Fix that value, or scale the table to fractions or percent.")
    if values[row, band] > LARGEST_FRACTION:
        logger.warning("%s It is used unchanged.", found)


def only_reflectances(block: Block) -> Block:
    """Removes the spectra that are labelled as signals, counts, absorbance or uncertainties."""
    source, start, names = block.table.source, block.axis.places[0], _names(block)
    if all(map(_ABSORBANCE.fullmatch, names)):
        raise InputError(f"{source} contains absorbance. Convert it to reflectance with R = 10^-A.")
    has_named_reflectance = any(name.lower().startswith("refl") for name in names)
    measured = {_words(name) - _MEAN_WORDS for name in names if not _words(name) & SPREAD_WORDS}

    kept = []
    for name, row in zip(names, block.rows, strict=True):
        # A sample may be called "White std", so an uncertainty is unnamed or names another column.
        subject = _words(name) - SPREAD_WORDS
        is_spread = subject != _words(name) and (not subject or subject in measured)
        is_signal = has_named_reflectance and (_SIGNAL.match(name) or _ABSORBANCE.fullmatch(name))
        is_counts = any(_COUNTS.search(cell.text) for cell in row[:start])
        kept.append(not (is_spread or is_signal or is_counts))
    if all(kept) or not any(kept):
        return block
    count, first = kept.count(False), names[kept.index(False)]
    message = "%s: the spectra that are not reflectances, such as %r, are ignored (%d in all)."
    logger.warning(message, source, first, count)
    rows = [row for row, is_kept in zip(block.rows, kept, strict=True) if is_kept]
    return block._replace(rows=rows, values=block.values[kept])


def _words(name: str) -> frozenset[str]:
    """Returns the words and numbers of a name, without a unit in brackets."""
    without_unit = re.sub(r"[(\[](%|k ?= ?\d|-)[)\]]", "", name.lower())
    return frozenset(re.findall(r"[^\W_]+", without_unit))
