"""Observers, illuminants, cameras and reflectances: the one module that reads colour-science.

That library is slow to import, so it is imported on first use.
"""

import functools
import warnings
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.errors import InputError, unknown
from sissr_jax.measures import Conditions
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.colour import xyz_weights

VISIBLE = np.arange(400.0, 701.0, 10.0)
"""The field's usual 31 bands, in nm."""

OBSERVERS = {
    "cie1931": "CIE 1931 2 Degree Standard Observer",
    "cie1964": "CIE 1964 10 Degree Standard Observer",
}


def observer(name: str = "cie1931", wavelengths: ArrayLike = VISIBLE) -> np.ndarray:
    """Returns the colour matching functions of a CIE observer, of shape (bands, 3)."""
    if name not in OBSERVERS:
        raise unknown("observer", name, OBSERVERS)
    return _sample(_colour().MSDS_CMFS[OBSERVERS[name]], wavelengths, f"The {name} observer")


def illuminant(name: str = "D65", wavelengths: ArrayLike = VISIBLE) -> np.ndarray:
    """Returns the relative power of a CIE illuminant, of shape (bands,)."""
    table = _colour().SDS_ILLUMINANTS
    if name not in table:
        raise unknown("illuminant", name, table)
    return _sample(table[name], wavelengths, f"Illuminant {name}")


def load_camera(name: str = "cie1964", wavelengths: ArrayLike = VISIBLE) -> Camera:
    """Returns a CIE observer as a camera. Each curve sums to 1, so a spectrum of ones is white."""
    curves = observer(name, wavelengths)
    return Camera(np.asarray(wavelengths, float), (curves / curves.sum(axis=0)).astype(np.float32))


def load_conditions(
    wavelengths: ArrayLike = VISIBLE, *, light: str = "D65", viewer: str = "cie1931"
) -> Conditions:
    """Returns what all 15 measures need to compare reflectances under a light.

    The viewer is an observer's name, and serves as BPMRAE's camera too. Bands outside 380-780 nm
    have no weight in a colour.
    """
    wavelengths = np.asarray(wavelengths, float)
    seen = np.clip(wavelengths, 380, 780)
    if np.count_nonzero(seen == wavelengths) < 3:
        return Conditions()
    widths = np.abs(np.gradient(wavelengths)) * (seen == wavelengths)
    weights = xyz_weights(observer(viewer, seen), illuminant(light, seen), widths)
    return Conditions(response=weights, xyz_weights=weights)


def reflectances(wavelengths: ArrayLike = VISIBLE) -> np.ndarray:
    """Returns 289 measured reflectances: 190 of rawtoaces, then the 99 of CIE 224:2017."""
    colour = _colour()
    tables = (
        colour.characterisation.read_training_data_rawtoaces_v1(),
        colour.quality.cfi2017.load_TCS_CIE2017(colour.SpectralShape(380, 780, 5)),
    )
    return np.concatenate([_sample(t, wavelengths, "The reflectance table").T for t in tables])


def _sample(table: Any, wavelengths: ArrayLike, what: str) -> np.ndarray:
    """Reads a table at the band centres, linearly between its rows and never beyond them."""
    wavelengths, known = np.asarray(wavelengths, float), table.wavelengths
    if wavelengths.min() < known[0] or wavelengths.max() > known[-1]:
        raise InputError(
            f"{what} covers {known[0]:g}-{known[-1]:g} nm, but the bands span "
            f"{wavelengths.min():g}-{wavelengths.max():g} nm. Keep only the bands that it covers."
        )
    return np.apply_along_axis(lambda curve: np.interp(wavelengths, known, curve), 0, table.values)


@functools.cache
def _colour() -> ModuleType:
    # The import warns of optional packages and changes how numpy prints; neither may leak out.
    with warnings.catch_warnings(action="ignore"), np.printoptions():
        import colour
    return colour
