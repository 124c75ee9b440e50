"""Loads a camera by name or from a file, on any bands."""

import logging
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax import colour_tables
from sissr_jax.errors import InputError, unknown
from sissr_jax.files.atomic import replacing
from sissr_jax.files.tables import split_choice
from sissr_jax.files.tables.sensitivities import read_curves
from sissr_jax.optics.illuminants import (
    SEEN,
    integrated_weights,
    read_illuminant,
    warn_if_extended,
    weighted_observer,
)
from sissr_jax.physics.bands import VISIBLE, covered, resample, widths
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.colour import XYZ_TO_SRGB

logger = logging.getLogger(__name__)

NAMES = (*colour_tables.OBSERVERS, "srgb", *colour_tables.CAMERAS)
_HEADER = "wavelength,R,G,B"


def load_camera(
    name: str | os.PathLike[str] = "cie1964",
    wavelengths: ArrayLike = VISIBLE,
    *,
    balance: bool = True,
    quiet: bool = False,
) -> Camera:
    """Returns a camera on these bands, and warns if it has no sensitivity in some of them.

    Args:
        name: One of `NAMES`, `srgb:LIGHT` (D65 by default), or a file of spectral sensitivities.
        wavelengths: The band centres in nm.
        balance: Whether each channel is scaled to sum to 1, so that a flat spectrum of 1 is white.
        quiet: Whether to suppress the warning.
    """
    name, grid = os.fspath(name), np.asarray(wavelengths, float)
    if not name.strip():
        raise InputError(f"The camera's name is empty. Pass a file, or one of {', '.join(NAMES)}.")
    kind, has_light, light = name.partition(":")
    if kind == "srgb" and has_light and balance:
        return load_camera("srgb", grid, quiet=quiet).under(light)
    response = (
        _srgb(light if has_light else "D65", grid) if kind == "srgb" else _measured(name, grid)
    )
    if not (response.sum(axis=0) > 0).all():
        raise InputError(
            f"A channel of the camera {name} sees nothing of {grid.min():g}-{grid.max():g} nm. Use "
            "a camera for these bands."
        )
    camera = Camera(grid, (response / response.sum(axis=0) if balance else response).astype("f4"))
    if not quiet and (unseen := blind_ranges(camera)):
        logger.warning("The camera %s cannot see %s, so those bands are guesses.", name, unseen)
    return camera


def save_camera(path: Path, camera: Camera) -> None:
    """Writes a table from which `load_camera(path, bands, balance=False)` gives the camera back."""
    grid = np.asarray(camera.wavelengths, float)
    table = np.c_[grid, np.asarray(camera.response) / _shares(grid, grid)[:, None]]
    with replacing(path) as partial:
        np.savetxt(partial, table[grid.argsort()], "%.8g", ",", header=_HEADER, comments="")


def blind_ranges(camera: Camera) -> str:
    """Describes the bands with under 0.1% of the strongest band's weight, if there are any."""
    grid = np.asarray(camera.wavelengths)
    order = np.argsort(grid)
    strength = (np.abs(camera.response).max(axis=-1) / widths(grid))[order]
    edges = np.flatnonzero(np.diff(np.r_[0, strength < 1e-3 * strength.max(), 0])).reshape(-1, 2)
    spans = ((grid[order[start]], grid[order[stop - 1]]) for start, stop in edges)
    return ", ".join(f"{low:g}-{high:g} nm" if high > low else f"{low:g} nm" for low, high in spans)


def _shares(grid: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Returns each band's width, in units of the table's sample spacing."""
    return widths(grid) / np.median(widths(known))


def _srgb(name: str, grid: np.ndarray) -> np.ndarray:
    light = read_illuminant(name, grid)
    warn_if_extended(name, light, grid[covered(SEEN, grid)])
    if not light.smooth:
        return integrated_weights(light, "cie1931", grid) @ XYZ_TO_SRGB
    table = weighted_observer(light, "cie1931") @ XYZ_TO_SRGB
    return _on_bands(SEEN, table, grid, integrate=False)


def _measured(name: str, grid: np.ndarray) -> np.ndarray:
    if name in NAMES:
        # By convention, the CIE's tables are read at the band centres.
        integrate = name not in colour_tables.OBSERVERS
        return _on_bands(*colour_tables.sensitivities(name), grid, integrate=integrate)
    if not Path(name).suffix and not split_choice(name)[0].exists():
        raise unknown("camera", name, [*NAMES, "or a file"])
    return _on_bands(*read_curves(Path(name)), grid, integrate=True)


def _on_bands(
    known: np.ndarray, table: np.ndarray, grid: np.ndarray, *, integrate: bool
) -> np.ndarray:
    inside, response = covered(known, grid), np.zeros((len(grid), 3))
    if inside.any():
        response[inside] = resample(table.T, known, grid[inside], integrate=integrate).T
    return response * _shares(grid, known)[:, None]
