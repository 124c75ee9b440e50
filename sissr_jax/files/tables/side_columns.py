"""Tells a table's reflectances from the signals and uncertainties that are saved beside them."""

import logging
import re

from sissr_jax.errors import InputError
from sissr_jax.files.tables.spectra_block import Block

logger = logging.getLogger(__name__)

SPREAD_WORDS = {"sd", "std", "stdev", "stddev", "dev", "err", "error", "uncertainty"}
_MEAN_WORDS = {"mean", "avg", "average"}
_COUNTS = re.compile(r"[(\[]counts[)\]]$", re.IGNORECASE)
_SIGNAL = re.compile(r"(rad(iance)?|irr(ad(iance)?)?|(norm\W+)?dn)\b", re.IGNORECASE)
_ABSORBANCE = re.compile(r"(abs(orbance)?\.?|log ?\(?1/r\)?)( ?[(\[].*)?", re.IGNORECASE)


def only_reflectances(block: Block, names: list[str]) -> Block:
    """Leaves out the spectra whose headings say that they are something else."""
    source, start = block.table.source, block.axis.places[0]
    if all(map(_ABSORBANCE.fullmatch, names)):
        raise InputError(f"{source} holds absorbance. Convert it to reflectance, by R = 10^-A.")
    has_named_reflectance = any(name.lower().startswith("refl") for name in names)
    measured = {_words(name) - _MEAN_WORDS for name in names if not _words(name) & SPREAD_WORDS}

    kept = []
    for name, row in zip(names, block.rows, strict=True):
        # A sample may be called "White std", so a spread stands alone or repeats another's name.
        subject = _words(name) - SPREAD_WORDS
        is_spread = subject != _words(name) and (not subject or subject in measured)
        is_signal = has_named_reflectance and (_SIGNAL.match(name) or _ABSORBANCE.fullmatch(name))
        is_counts = any(_COUNTS.search(cell.text) for cell in row[:start])
        kept.append(not (is_spread or is_signal or is_counts))
    if all(kept) or not any(kept):
        return block
    count, first = kept.count(False), names[kept.index(False)]
    message = "%s: the spectra that are not reflectances, such as %r, are left out (%d in all)."
    logger.warning(message, source, first, count)
    rows = [row for row, is_kept in zip(block.rows, kept, strict=True) if is_kept]
    return block._replace(rows=rows, values=block.values[kept])


def _words(name: str) -> frozenset[str]:
    """Returns the words and numbers of a name, without a unit in brackets."""
    without_unit = re.sub(r"[(\[](%|k ?= ?\d|-)[)\]]", "", name.lower())
    return frozenset(re.findall(r"[^\W_]+", without_unit))
