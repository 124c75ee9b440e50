"""CIELAB of measured spectra. JAX and the colour tables are loaded only for this."""

import os

import numpy as np

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.files.tables.spectra import LARGEST_FRACTION
from sissr_jax.optics.illuminants import load_conditions
from sissr_jax.physics.bands import covered
from sissr_jax.physics.colour import xyz_to_lab

_NEEDED = np.array([420.0, 680.0])


def lab_of(
    spectra: np.ndarray, cube: Cube, light: str | float | os.PathLike[str], observer: str
) -> np.ndarray:
    """Returns CIELAB of spectra from a cube, with a flat 1 as white."""
    if cube.quantity == "radiance" and str(light).upper() != "E":
        raise InputError("Radiance has its light in it already. For its CIELAB, add --light E.")
    weights = _weights(cube.wavelengths, light, observer)
    means = Cube(spectra[None], cube.wavelengths, good_bands=cube.good_bands)
    spectra = means.interpolated("the spectra for CIELAB", weights).data[:][0]
    visible = weights.any(axis=1)  # A NaN in any other band does no harm.
    xyz = spectra[:, visible] @ weights[visible]
    if np.mean(xyz[:, 1] > LARGEST_FRACTION) >= 0.5:
        raise InputError(
            f"CIELAB needs white at 1, but the regions reach {np.nanmax(xyz[:, 1]):.4g}. Use "
            "`sissr convert` with --white or --divide first."
        )
    return np.asarray(xyz_to_lab(xyz, weights.sum(axis=0)), float)


def _weights(
    grid: np.ndarray | None, light: str | float | os.PathLike[str], observer: str
) -> np.ndarray:
    if grid is not None and covered(grid, _NEEDED).all():
        weights = load_conditions(grid, light=light, viewer=observer).xyz_weights
        if weights is not None:
            return np.asarray(weights, float)
    raise InputError(
        f"CIELAB needs bands on {_NEEDED[0]:g}-{_NEEDED[1]:g} nm at least. Leave out --lab, or "
        "give the cube's --wavelengths."
    )
