"""Finds the bounds of an estimate, which are stored beside it as `NAME_low` and `NAME_high`."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.files.cubes import cube_files, open_cube
from sissr_jax.physics.bands import same_bands

logger = logging.getLogger(__name__)

_SHARED_NOTES = ("model", "camera", "light", "calibration", "photo")


def interval_paths(path: Path) -> tuple[Path, Path]:
    """Returns the paths of a cube's lower and upper bounds, whether or not they exist."""
    if path.is_dir():
        folder = path.resolve() if path.name in ("", "..") else path
        return folder.with_name(f"{folder.name}_low"), folder.with_name(f"{folder.name}_high")
    return path.with_stem(f"{path.stem}_low"), path.with_stem(f"{path.stem}_high")


def find_interval(
    path: Path, cube: Cube, opener: Callable[[Path], Cube] = open_cube
) -> tuple[Cube, Cube] | None:
    """Opens the bounds of a cube. Bounds that belong to another cube give a warning and None."""
    paths = interval_paths(path)
    if not any(bound.exists() for bound in paths):
        return None
    try:
        low, high = map(opener, paths)
        _check_interval(cube, low, high)
    except (InputError, OSError) as error:
        logger.warning("%s and %s are not taken as the interval. %s", *paths, error)
        return None
    return low, high


def interval_files(path: Path) -> list[Path]:
    """Returns the files of the bounds, if they belong to the cube that is now at `path`."""
    paths = interval_paths(path)
    if not all(bound.exists() for bound in paths):
        return []
    try:
        _check_interval(*map(open_cube, (path, *paths)))
    except (InputError, OSError):
        return []
    return [file for bound in paths for file in cube_files(bound)]


def _check_interval(cube: Cube, low: Cube, high: Cube) -> None:
    for bound in (low, high):
        if bound.data.shape != cube.data.shape:
            raise InputError("Their shape differs from the cube's.")
        grids = [part.wavelengths for part in (cube, bound) if part.wavelengths is not None]
        if len(grids) == 2 and not same_bands(*grids):
            raise InputError("Their wavelengths differ from the cube's.")
        for note in _SHARED_NOTES:
            if bound.notes.get(note) != cube.notes.get(note):
                raise InputError(f"Their {note} differs from the cube's.")

    # A few rows show whether the cube has since been overwritten from another photo.
    rows = np.unique(np.linspace(0, cube.data.shape[0] - 1, 5, dtype=int))
    values, lows, highs = (
        np.concatenate([part.data[row : row + 1] for row in rows]) for part in (cube, low, high)
    )
    if np.mean((values < lows) | (values > highs)) > 0.001:
        raise InputError("The cube is not between them.")
