"""Pairs the spectra of two tables by name, so that they can be compared as cubes."""

import collections
import logging
import os
import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.files.tables import read_table
from sissr_jax.files.tables.spectra import label_column, only_reflectances, reflectances_of
from sissr_jax.files.tables.spectra_block import Block, read_block
from sissr_jax.physics.bands import covered, describe, resample

logger = logging.getLogger(__name__)

_FOLDER_OR_SUFFIX = re.compile(r"^.*[/\\]|\.[a-z][a-z\d]{1,3}$", re.IGNORECASE)
_UNIT = re.compile(r"\s*[(\[](% ?r?|r ?%?|reflectance ?%?)[)\]]$")
_FORMULA_GUARD = re.compile(r"^'(?=\s*[-=+@])")


class Label(NamedTuple):
    """A spectrum's name, and its photo or cube if the table has such a column."""

    source: str
    name: str

    def __str__(self) -> str:
        return ": ".join(filter(None, self))


class Pairs(NamedTuple):
    """The estimates that have a reference. Each cube has a row of one pixel for each label."""

    labels: list[Label]
    reference: Cube
    estimate: Cube


def pair_tables(reference: str | os.PathLike[str], estimate: str | os.PathLike[str]) -> Pairs:
    """Reads two tables of reflectances, and pairs them on the bands that both cover."""
    blocks = [only_reflectances(read_table(name, read_block)) for name in (reference, estimate)]
    bands = _common_bands(*blocks)
    (known, truths), (labels, estimates) = (_labelled(block, bands) for block in blocks)
    if len(known) == 1 < len(labels) and not _partners(known, labels):
        known = [Label("", _FOLDER_OR_SUFFIX.sub("", os.fspath(reference)))]
    partners = _partners(known, labels)
    if not partners:
        raise InputError(
            f"No name is in both tables: {reference} has {_listed(known)}, and {estimate} has "
            f"{_listed(labels)}. Give each measured spectrum the name of its region or its photo."
        )
    doubtful = [known[i] for found in partners.values() if len(found) > 1 for i in found]
    remedy = "Average any replicates, add a column 'photo', or pass the reference table first."
    _refuse_repeats(reference, doubtful, remedy)
    counts = collections.Counter(labels[row] for row in partners)
    _refuse_repeats(estimate, [x for x in counts if counts[x] > 1], "Keep one of each.")

    rows, truth_rows = list(partners), [found[0] for found in partners.values()]
    for table, every, paired in ((reference, known, truth_rows), (estimate, labels, rows)):
        if alone := [every[row] for row in sorted(set(range(len(every))) - set(paired))]:
            message = "%s: the spectra without a match are left out (%d): %s."
            logger.warning(message, table, len(alone), _listed(alone))
    cubes = (Cube(x[:, None], bands, "reflectance") for x in (truths[truth_rows], estimates[rows]))
    return Pairs([labels[row] for row in rows], *cubes)


def _common_bands(reference: Block, estimate: Block) -> np.ndarray:
    """Returns the coarser table's bands that are within the other's range."""
    first, second = estimate.wavelengths, reference.wavelengths
    bands = min(first[covered(second, first)], second[covered(first, second)], key=len)
    if len(bands) < 2:
        raise InputError(
            f"The reference has {describe(second)}, and the estimate {describe(first)}. Use tables "
            "whose wavelengths overlap."
        )
    return bands


def _labelled(block: Block, bands: np.ndarray) -> tuple[list[Label], np.ndarray]:
    names, wavelengths, values = reflectances_of(block, bands)
    sources = label_column(block, ("photo", "cube", "image", "file")) or [""] * len(names)
    names = label_column(block, ("region", "name", "sample")) or names
    texts = ([_FORMULA_GUARD.sub("", text) for text in column] for column in (sources, names))
    return list(map(Label, *texts)), resample(values, wavelengths, bands)


def _partners(known: list[Label], labels: list[Label]) -> dict[int, list[int]]:
    """Returns the references of each estimate, by the first rule that pairs the most estimates."""
    if len(known) == len(labels) == 1 and not (known[0].name and labels[0].name):
        return {0: [0]}
    both = [(label.source, label.name) for label in known], [(x.source, x.name) for x in labels]
    loosely = [[(_stem(source), _loose(name)) for source, name in keys] for keys in both]
    rules: list[Sequence[Sequence[Hashable]]] = [both, loosely]
    if len({label.source for label in known}) == 1 or not labels[0].source:
        rules += [[[name for _, name in keys] for keys in rule] for rule in (both, loosely)]
    if len({label.name for label in labels}) == 1:  # Each photo shows one sample.
        rules.append([[_stem(x.name) for x in known], [_stem(x.source) for x in labels]])

    def paired(of_references: Sequence[Hashable], of_estimates: Sequence[Hashable]) -> dict:
        rows = collections.defaultdict(list)
        for row, key in enumerate(of_references):
            if known[row].name:
                rows[key].append(row)
        return {row: rows[key] for row, key in enumerate(of_estimates) if key in rows}

    return max((paired(*rule) for rule in rules), key=len)


def _loose(name: str) -> str:
    """Returns a name without its letter case, its Unicode form and a unit of reflectance."""
    return _UNIT.sub("", unicodedata.normalize("NFKC", name).casefold())


def _stem(name: str) -> str:
    return _FOLDER_OR_SUFFIX.sub("", _loose(name))


def _refuse_repeats(table: object, repeated: list[Label], remedy: str) -> None:
    if repeated:
        names = _listed(label.name for label in repeated)
        raise InputError(f"{table} has several spectra with one name: {names}. {remedy}")


def _listed(labels: Iterable[object]) -> str:
    names = list(dict.fromkeys(map(str, labels)))
    listed = ", ".join(map(repr, names[:5])) + ", ..." * (len(names) > 5)
    return listed if any(names) else "no names"
