"""Loads cameras by name, from a file or from a folder, on any bands."""

import logging
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax import colour_tables
from sissr_jax.errors import InputError, unknown
from sissr_jax.files.atomic import replacing
from sissr_jax.files.tables.camera_sets import Sensitivities, locate, read_cameras
from sissr_jax.files.tables.channels import default_names, select_channels
from sissr_jax.files.tables.spectra import SpectraTable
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
_BLIND = 1e-3  # Less than this fraction of the peak sensitivity counts as none.
_DEPENDENT = 1e-3  # The least part of a channel that others must not explain. It exceeds rounding.


def load_camera(
    name: str | os.PathLike[str] = "cie1964",
    wavelengths: ArrayLike = VISIBLE,
    *,
    channels: str = "",
    balance: bool = True,
    quiet: bool = False,
) -> Camera:
    """Returns a camera on these bands, and warns if it has no sensitivity in some of them.

    Args:
        name: One of `NAMES`, `srgb:LIGHT` (D65 by default), a file of spectral sensitivities, or
            `TABLE:NAME` or `FOLDER:NAME` for one of several cameras.
        wavelengths: The band centres in nm.
        channels: `all`, or names in the order wanted, such as `R,G,B,NIR`. The default is R, G and
            B, or all the channels of a camera that has none of those.
        balance: Whether each channel is scaled to sum to 1, so that a flat spectrum of 1 is white.
        quiet: Whether to suppress the warning.
    """
    cameras = load_cameras(name, wavelengths, channels=channels, balance=balance, quiet=True)
    (first, camera), *others = cameras.items()
    if others:
        raise InputError(
            f"{name} has {len(cameras)} cameras, but one is needed here. Choose it as in "
            f"'{name}:{first}'."
        )
    if not quiet:
        _warn_of_blind_bands(os.fspath(name), cameras)
    return camera


def load_cameras(
    name: str | os.PathLike[str],
    wavelengths: ArrayLike = VISIBLE,
    *,
    channels: str = "",
    balance: bool = True,
    quiet: bool = False,
) -> dict[str, Camera]:
    """Returns the cameras of a table or a folder by name, with their channels in the same order.

    The arguments are those of `load_camera`. A single camera gives one entry.
    """
    name, grid = os.fspath(name), np.asarray(wavelengths, float)
    if not name.strip():
        raise InputError(f"The camera's name is empty. Pass a file, or one of {', '.join(NAMES)}.")
    if name in NAMES or name.startswith("srgb:"):
        cameras = {name: _built_in(name, grid, channels, balance)}
    elif Path(name).suffix or locate(name)[0].exists():
        cameras = {x.name: _measured(x, grid, balance) for x in read_cameras(name, channels)}
    else:
        raise unknown("camera", name, [*NAMES, "or an existing file or folder"])
    if not quiet:
        _warn_of_blind_bands(name, cameras)
    return cameras


def save_camera(path: Path, camera: Camera) -> None:
    """Writes a table from which `load_camera(path, bands, balance=False)` gives the camera back."""
    grid = np.asarray(camera.wavelengths, float)
    table = np.c_[grid, np.asarray(camera.response) / _shares(grid, grid)[:, None]]
    header = ",".join(["wavelength", *default_names(camera.channels)])
    with replacing(path) as partial:
        np.savetxt(partial, table[grid.argsort()], "%.8g", ",", header=header, comments="")


def blind_ranges(camera: Camera) -> str:
    """Describes the bands with under 0.1% of the strongest band's weight, if there are any."""
    grid = np.asarray(camera.wavelengths)
    order = np.argsort(grid)
    strength = (np.abs(camera.response).max(axis=-1) / widths(grid))[order]
    edges = np.flatnonzero(np.diff(np.r_[0, strength < _BLIND * strength.max(), 0])).reshape(-1, 2)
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


def _built_in(name: str, grid: np.ndarray, channels: str, balance: bool) -> Camera:
    kind, has_light, light = name.partition(":")
    is_adapted = bool(has_light) and balance
    if is_adapted:
        response = np.asarray(load_camera("srgb", grid, quiet=True).under(light).response)
    elif kind == "srgb":
        response = _srgb(light if has_light else "D65", grid)
    else:
        # By convention, the CIE's tables are read at the band centres.
        integrate = name not in colour_tables.OBSERVERS
        response = _on_bands(*colour_tables.sensitivities(name), grid, integrate=integrate)
    labels = "XYZ" if name in colour_tables.OBSERVERS else "RGB"
    names, _, chosen = select_channels(name, SpectraTable([*labels], grid, response.T), channels)
    return _camera(name, names, grid, np.ascontiguousarray(chosen.T), balance and not is_adapted)


def _measured(camera: Sensitivities, grid: np.ndarray, balance: bool) -> Camera:
    names, known, curves = camera.curves
    response = _on_bands(known, curves.T, grid, integrate=True)
    # Balancing would turn the tail of a channel that lies outside the bands into a full signal.
    peaks = (response / _shares(grid, known)[:, None]).max(axis=0)
    response[:, peaks < _BLIND * curves.max(axis=1)] = 0
    return _camera(camera.source, names, grid, response, balance)


def _camera(
    source: str, names: list[str], grid: np.ndarray, response: np.ndarray, balance: bool
) -> Camera:
    """Returns the camera, if each of its channels adds information on these bands."""
    span = f"{grid.min():g}-{grid.max():g} nm"
    remedy = "Leave it out with camera.channels or --channels"
    if len(names) > len(grid):
        raise InputError(
            f"The camera {source} has {len(names)} channels, but there are only {len(grid)} bands. "
            "Choose fewer with camera.channels or --channels."
        )
    totals = response.sum(axis=0)
    if not (totals > 0).all():
        raise InputError(
            f"The channel {names[np.argmin(totals > 0)]} of the camera {source} sees nothing of "
            f"{span}. {remedy}, or use a camera for these bands."
        )
    units = response / np.linalg.norm(response, axis=0)
    is_dependent = np.abs(np.diag(np.linalg.qr(units, mode="r"))) < _DEPENDENT
    if is_dependent.any():
        last = is_dependent.argmax()
        weights = np.abs(np.linalg.lstsq(units[:, :last], units[:, last])[0])
        others = [names[i] for i in np.flatnonzero(weights > 0.01 * weights.max())]
        relation = "duplicates" if len(others) == 1 else "is a linear combination of"
        raise InputError(
            f"The channel {names[last]} of the camera {source} {relation} {', '.join(others)} on "
            f"{span}. {remedy}."
        )
    return Camera(grid, (response / totals if balance else response).astype("f4"))


def _warn_of_blind_bands(source: str, cameras: dict[str, Camera]) -> None:
    blind = [(name, spans) for name, camera in cameras.items() if (spans := blind_ranges(camera))]
    if blind and len(cameras) == 1:
        logger.warning(
            "The camera %s cannot see %s, so those bands are guesses.", source, blind[0][1]
        )
    elif blind:
        message = "%d of the %d cameras in %s miss some bands. For example, %s cannot see %s."
        logger.warning(message, len(blind), len(cameras), source, *blind[0])


def _on_bands(
    known: np.ndarray, table: np.ndarray, grid: np.ndarray, *, integrate: bool
) -> np.ndarray:
    inside, response = covered(known, grid), np.zeros((len(grid), table.shape[1]))
    if inside.any():
        response[inside] = resample(table.T, known, grid[inside], integrate=integrate).T
    return response * _shares(grid, known)[:, None]
