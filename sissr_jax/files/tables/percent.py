"""Tells reflectances in percent from fractions, by a table's header and the bulk of its values."""

import logging
import re

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.tables.spectra_block import Block

logger = logging.getLogger(__name__)

LARGEST_FRACTION = 3.0
"""No surface's reflectance is above this, although fluorescence takes some above 1."""

_LARGEST_STRAY = 10.0
_NEARLY_WHITE = 1.2
_SIGN = r"(%|per ?cent(age)?|pct)"
# A heading such as "R [%]" or "%R", but not a sample's name such as "18% grey" or "5 wt% TiO2".
_HEADING = re.compile(rf"[(\[](in )?{_SIGN}[)\]]|^{_SIGN}|(\b[rt]|ance|(?<!\d)[\s_,/]){_SIGN}$")
# A line above the table, such as "Y Units: Reflectance (percent)".
_TITLE = re.compile(
    rf"(reflect|transmi|unit|values)[^\d,;]{{0,30}}{_SIGN}|^\(?%\s?([rt]|refl\w*)?\)?$"
)


def headed_as_percent(block: Block) -> np.ndarray:
    """Tells which spectra the table declares to be in percent, and has not divided cell by cell."""
    axis, start = block.axis, block.axis.places[0]
    labels = [[cell for cell in row[:start] if cell.text][-2:] for row in block.rows]
    headings = [[cell for cell in own if _HEADING.search(cell.text.lower())] for own in labels]
    taken = {cell.line for own in headings for cell in own}  # They speak of single spectra.
    titles = [row for row in block.table.rows if row[0].line < axis.label(0).line]
    titles = [row for row in titles if row[0].line not in taken]
    titles += [axis.grid[axis.position][:start]] if axis.is_row else []
    texts = (" ".join(cell.text.lower() for cell in row if cell.text) for row in titles)
    is_titled = any(map(_TITLE.search, texts))
    has_signs = [any("%" in row[place].text for place in axis.places) for row in block.rows]
    return (np.array([bool(own) for own in headings]) | is_titled) & ~np.array(has_signs)


def divisor(source: str, values: np.ndarray, names: list[str], is_headed: np.ndarray) -> float:
    """Returns 100 for spectra in percent, and 1 for fractions. Stray values do not count.

    Args:
        source: The table's name in messages.
        values: The spectra, of shape (count, bands).
        names: A description of each spectrum, for messages.
        is_headed: Whether each spectrum is headed as percent.
    """
    # A spectrum's peak, without its highest tenth.
    peaks = np.quantile(values, 0.9, axis=1, method="lower")
    is_high, is_low = peaks > LARGEST_FRACTION, (peaks > 0) & (peaks <= _NEARLY_WHITE)
    if is_headed.all():
        if peaks.max() <= _NEARLY_WHITE:
            raise InputError(
                f"{source} is headed as percent, but its values look like fractions. Remove the % "
                "from the header, or write % after each value."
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


def check_fractions(source: str, values: np.ndarray, names: list[str], nm: np.ndarray) -> None:
    """Warns of a value that no surface has, and refuses one that would outweigh the others."""
    excess = np.maximum(values, -_LARGEST_STRAY * values)
    row, band = np.unravel_index(excess.argmax(), values.shape)
    found = f"{source}: {names[row]} has a reflectance of {values[row, band]:g} at {nm[band]:g} nm."
    if excess.max() > _LARGEST_STRAY or np.median(values[row]) > LARGEST_FRACTION:
        raise InputError(f"{found} Fix that value, or scale the table to fractions or percent.")
    if values[row, band] > LARGEST_FRACTION:
        logger.warning("%s It is used as it is.", found)
