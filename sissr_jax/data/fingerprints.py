"""Fingerprints of scenes, by which a model recognises the ones that it was trained on.

A fingerprint is a few random projections of a scene's layout and mean spectrum. It survives a
change of file format, bit depth, gain or resolution, but no crop or flip, and reveals no image.
"""

import functools
from collections.abc import Sequence

import numpy as np

_CELLS = (32, 32, 8)
_LENGTH = 12
_TOLERANCE = 0.005
# Extrapolating a band moves a fingerprint. Those of CAVE's scenes are 0.6 apart or more.
_PER_MISSING_BAND, _MAX_TOLERANCE = 0.1, 0.35


def fingerprint(cube: np.ndarray) -> str:
    """Returns the fingerprint of a cube of shape (height, width, bands)."""
    down, across, bands = map(_averaging, cube.shape, _CELLS)
    rows = np.tensordot(down.astype(np.float32), np.nan_to_num(cube), 1)
    cells = across @ rows.astype(float)
    layout, spectrum = cells @ bands.T, _averaging(cube.shape[-1], 16) @ cells.mean(axis=(0, 1))
    min_norm = 1e-5 * np.linalg.norm(layout)  # Below it, a flat scene's layout would be rounding.
    parts = [_unit(layout - layout.mean(axis=(0, 1)), min_norm), _unit(spectrum, min_norm)]
    features = np.concatenate(parts)
    return (_directions(len(features)) @ features).astype("<f2").tobytes().hex()


def find_duplicates(
    wanted: Sequence[str], known: Sequence[str], missing_bands: int = 0
) -> list[int | None]:
    """Returns, for each wanted fingerprint, the index of a known one of the same scene."""
    table = _numbers(known)
    tolerance = min(_TOLERANCE + missing_bands * _PER_MISSING_BAND, _MAX_TOLERANCE)
    matches = (np.linalg.norm(table - row, axis=-1) < tolerance for row in _numbers(wanted))
    return [int(found.argmax()) if found.any() else None for found in matches]


@functools.cache
def _directions(size: int) -> np.ndarray:
    return np.random.RandomState(0).standard_normal((_LENGTH, size)) / np.sqrt(_LENGTH)


def _numbers(fingerprints: Sequence[str]) -> np.ndarray:
    return (
        np.frombuffer(bytes.fromhex("".join(fingerprints)), "<f2")
        .astype(float)
        .reshape(-1, _LENGTH)
    )


def _averaging(size: int, cells: int) -> np.ndarray:
    """Returns the weights that average an axis over equal cells, whatever its size."""
    edges = np.linspace(0, size, cells + 1)[:, None]
    return np.diff(np.clip(edges - np.arange(size), 0, 1), axis=0) * cells / size


def _unit(x: np.ndarray, min_norm: float) -> np.ndarray:
    length = np.linalg.norm(x)
    return x.ravel() / (length if length > min_norm else np.inf)
