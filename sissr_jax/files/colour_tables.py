"""Observers, illuminants, cameras and reflectances: the one module that reads colour-science.

That library is slow to import, so it is imported on first use.
"""

import functools
import warnings
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.errors import unknown
from sissr_jax.measures import Conditions
from sissr_jax.physics.bands import VISIBLE, resample, widths
from sissr_jax.physics.colour import xyz_weights

OBSERVERS = {
    "cie1931": "CIE 1931 2 Degree Standard Observer",
    "cie1964": "CIE 1964 10 Degree Standard Observer",
}
CAMERAS = {"nikon5100": "Nikon 5100 (NPL)", "sigma": "Sigma SDMerill (NPL)"}


def observer(name: str = "cie1931", wavelengths: ArrayLike = VISIBLE) -> np.ndarray:
    """Returns the colour matching functions of a CIE observer, of shape (bands, 3)."""
    if name not in OBSERVERS:
        raise unknown("observer", name, OBSERVERS)
    return _sample(_colour().MSDS_CMFS[OBSERVERS[name]], wavelengths)


def illuminant(name: str = "D65", wavelengths: ArrayLike = VISIBLE) -> np.ndarray:
    """Returns the relative power of a CIE illuminant, of shape (bands,)."""
    table = _colour().SDS_ILLUMINANTS
    if name not in table:
        raise unknown("illuminant", name, table)
    return _sample(table[name], wavelengths)


def sensitivities(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns the wavelengths and the whole table of one of the `OBSERVERS` or `CAMERAS`."""
    colour = _colour()
    table = (
        colour.MSDS_CMFS[OBSERVERS[name]]
        if name in OBSERVERS
        else colour.MSDS_CAMERA_SENSITIVITIES[CAMERAS[name]]
    )
    return table.wavelengths, table.values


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
    shares = widths(wavelengths) * (seen == wavelengths)
    weights = xyz_weights(observer(viewer, seen), illuminant(light, seen), shares)
    return Conditions(response=weights, xyz_weights=weights)


def reflectances(wavelengths: ArrayLike = VISIBLE) -> np.ndarray:
    """Returns 289 measured reflectances: 190 of rawtoaces, then the 99 of CIE 224:2017."""
    colour = _colour()
    tables = (
        colour.characterisation.read_training_data_rawtoaces_v1(),
        colour.quality.cfi2017.load_TCS_CIE2017(colour.SpectralShape(380, 780, 5)),
    )
    return np.concatenate([_sample(t, wavelengths).T for t in tables])


def _sample(table: Any, wavelengths: ArrayLike) -> np.ndarray:
    """Reads a table at the band centres, as the field's published figures do."""
    return resample(table.values.T, table.wavelengths, wavelengths, integrate=False).T


@functools.cache
def _colour() -> ModuleType:
    # The import warns of optional packages and changes how numpy prints; neither may leak out.
    with warnings.catch_warnings(action="ignore"), np.printoptions():
        import colour
    return colour
