"""Observers, illuminants, cameras and reflectances: the one module that imports colour-science.

That library is slow to import, so it is imported on first use.
"""

import functools
import warnings
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.errors import unknown
from sissr_jax.physics.bands import VISIBLE, resample

OBSERVERS = {
    "cie1931": "CIE 1931 2 Degree Standard Observer",
    "cie1964": "CIE 1964 10 Degree Standard Observer",
}
CAMERAS = {"nikon5100": "Nikon 5100 (NPL)", "sigma": "Sigma SDMerill (NPL)"}


def observer(name: str = "cie1931", wavelengths: ArrayLike = VISIBLE) -> np.ndarray:
    """Returns the colour matching functions of a CIE observer, of shape (bands, 3)."""
    if name not in OBSERVERS:
        raise unknown("observer", name, OBSERVERS)
    return _sample(*sensitivities(name), wavelengths)


def illuminants() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Returns the wavelengths and the relative power of each standard illuminant, by name."""
    tables = colour_science().SDS_ILLUMINANTS
    return {name: (table.wavelengths, table.values) for name, table in tables.items()}


def daylight(kelvin: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the wavelengths and the relative power of CIE daylight of 4000 to 25,000 K."""
    colour = colour_science()
    table = colour.sd_CIE_illuminant_D_series(colour.temperature.CCT_to_xy_CIE_D(kelvin))
    return table.wavelengths, table.values


def sensitivities(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns the wavelengths and the whole table of one of the `OBSERVERS` or `CAMERAS`."""
    colour = colour_science()
    table = (
        colour.MSDS_CMFS[OBSERVERS[name]]
        if name in OBSERVERS
        else colour.MSDS_CAMERA_SENSITIVITIES[CAMERAS[name]]
    )
    return table.wavelengths, table.values


def reflectances(wavelengths: ArrayLike = VISIBLE) -> np.ndarray:
    """Returns 289 measured reflectances: 190 of rawtoaces, then the 99 of CIE 224:2017."""
    colour = colour_science()
    tables = (
        colour.characterisation.read_training_data_rawtoaces_v1(),
        colour.quality.cfi2017.load_TCS_CIE2017(colour.SpectralShape(380, 780, 5)),
    )
    return np.concatenate([_sample(t.wavelengths, t.values, wavelengths).T for t in tables])


def colour_checker(wavelengths: ArrayLike = VISIBLE) -> tuple[list[str], np.ndarray]:
    """Returns the 24 patch names and BabelColor's mean spectra, constant beyond 380-730 nm."""
    tables = colour_science().SDS_COLOURCHECKERS["BabelColor Average"]
    grid = np.asarray(wavelengths)
    spectra = [np.interp(grid, table.wavelengths, table.values) for table in tables.values()]
    return [name.partition(" (")[0] for name in tables], np.array(spectra)


def new_checker_colours(wavelengths: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Returns the weights from reflectance to XYZ under D50, and X-Rite's XYZ for the 24 patches.

    The colours are those of charts made since November 2014.
    """
    colour = colour_science()
    power = _sample(*illuminants()["D50"], wavelengths)
    weights = observer("cie1931", wavelengths) * power[:, None]
    patches = colour.CCS_COLOURCHECKERS["ColorChecker24 - After November 2014"].data
    return weights / weights[:, 1].sum(), colour.xyY_to_XYZ(list(patches.values()))


def _sample(known: np.ndarray, values: np.ndarray, wavelengths: ArrayLike) -> np.ndarray:
    """Reads a table at the band centres, as the field's published figures do."""
    return resample(values.T, known, wavelengths, integrate=False).T


@functools.cache
def colour_science() -> ModuleType:
    """Imports the library, which warns of optional packages and changes how numpy prints."""
    with warnings.catch_warnings(action="ignore"), np.printoptions():
        import colour
    return colour
