"""Fingerprints of spectra, by which a model recognises those that it was trained on.

A spectrum has two. The hash of its shape matches an exact copy at any gain. Its outline, which is
its mean in eight broad bands, also matches a copy that was rounded or resampled.

A model's record of them is text. It has a section for each split, with semicolons between them,
and each section holds hashes, a comma and outlines. Any of these parts may be missing.
"""

import zlib
from collections.abc import Iterable, Mapping

import numpy as np

from sissr_jax.data.dataset import SPLITS
from sissr_jax.files.tables.spectra_sets import Sets
from sissr_jax.physics.bands import VISIBLE

_CENTRES = np.linspace(450, 650, 8)
_HASH_DIGITS, _OUTLINE_DIGITS = 8, 4 * len(_CENTRES)

# Tolerances for outlines, as root mean squares of reflectance.
_FINE, _TWO_DECIMALS, _COARSE = 4e-4, 2e-3, 5e-3
_BLURS = np.linspace(-0.4, 0.4, 17)  # Linear interpolation from 20 nm steps is about 0.25.
_CLEARLY_NEARER = 4
_SHARE_IN_A_COPY = 0.2


def hashes(spectra: np.ndarray) -> list[str]:
    """Returns a short hash of each spectrum's shape."""
    shapes = np.rint(997.0 * spectra / spectra.max(axis=-1, keepdims=True)).astype("<i2")
    return [f"{zlib.crc32(shape.tobytes()):0{_HASH_DIGITS}x}" for shape in shapes]


def extended(record: str, splits: Mapping[str, Sets]) -> str:
    """Returns a record with the fingerprints of more sets of spectra, which are given by split."""
    sections = []
    for split in SPLITS:
        known_hashes, known_outlines = _entries(record, [split])
        for spectra in splits.get(split, {}).values():
            known_hashes.update(hashes(spectra))
            known_outlines.update(row.tobytes().hex() for row in _outlines(spectra).astype("<f2"))
        sections.append(f"{''.join(sorted(known_hashes))},{''.join(sorted(known_outlines))}")
    return ";".join(sections)


def has_all_splits(record: str) -> bool:
    """Returns whether a record has more than the hashes of the training spectra."""
    return ";" in record


def are_recorded(
    spectra: np.ndarray, record: str, splits: Iterable[str] = ("train",)
) -> np.ndarray:
    """Returns which spectra of one table are among those that a record has for some splits."""
    known_hashes, known_outlines = _entries(record, splits)
    is_exact = np.array([digest in known_hashes for digest in hashes(spectra)])
    if not known_outlines:
        return is_exact
    known = np.frombuffer(bytes.fromhex("".join(sorted(known_outlines))), "<f2")
    return is_exact | _are_copies(spectra, known.reshape(-1, len(_CENTRES)))


def _are_copies(spectra: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Returns which spectra match a known outline.

    A coarse tolerance would take many similar samples for copies. So it applies only if the table
    as a whole is a coarse copy: many of its rows are much nearer to a known outline than that
    outline's own neighbour is.
    """
    from scipy.spatial import KDTree  # It is slow to import.

    # Resampling blurs a spectrum, which adds a multiple of its second difference.
    curvature = np.pad(np.diff(spectra, 2), ((0, 0), (1, 1)))
    variants = _outlines(spectra) + _BLURS[:, None, None] * _outlines(curvature)
    tree, root = KDTree(known), np.sqrt(len(_CENTRES))
    distances, places = tree.query(variants, distance_upper_bound=_COARSE * root)
    nearest = distances.argmin(axis=0), np.arange(len(spectra))
    distance, place = distances[nearest] / root, np.minimum(places[nearest], len(known) - 1)
    spacing = tree.query(known[place], k=[2])[0][:, 0] / root

    is_fine, is_clear = distance < _FINE, _CLEARLY_NEARER * distance < spacing
    if np.sum(is_clear & ~is_fine) > _SHARE_IN_A_COPY * np.sum(~is_fine):
        return distance < _COARSE
    has_two_decimals = np.abs(spectra - spectra.round(2)).max(axis=-1) < 1e-6
    return is_fine | (has_two_decimals & (distance < _TWO_DECIMALS))


def _outlines(spectra: np.ndarray) -> np.ndarray:
    """Uses only 420-680 nm, which every table spans."""
    taper = np.clip(np.minimum(VISIBLE - 410, 690 - VISIBLE) / 30, 0, 1)
    weights = taper[:, None] * np.exp(-0.5 * ((VISIBLE[:, None] - _CENTRES) / 20) ** 2)
    return spectra @ (weights / weights.sum(axis=0))


def _entries(record: str, splits: Iterable[str]) -> tuple[set[str], set[str]]:
    """Returns the hashes and the outlines of some splits."""
    sections = dict(zip(SPLITS, record.split(";"), strict=False))
    known_hashes, known_outlines = set[str](), set[str]()
    for split in splits:
        joined_hashes, _, joined_outlines = sections.get(split, "").partition(",")
        known_hashes.update(_pieces(joined_hashes, _HASH_DIGITS))
        known_outlines.update(_pieces(joined_outlines, _OUTLINE_DIGITS))
    return known_hashes, known_outlines


def _pieces(text: str, length: int) -> list[str]:
    return [text[start : start + length] for start in range(0, len(text), length)]
