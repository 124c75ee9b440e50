"""From the lists that a file keeps of its bands to a cube's wavelengths, widths and names."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sissr_jax.cube import Cube
from sissr_jax.files.wavelengths import in_nm, labelled_wavelengths, only_counts, telling_names

logger = logging.getLogger(__name__)


class BandList(NamedTuple):
    """The centres or the widths of the bands as they are stored, and their unit."""

    stored: np.ndarray = np.empty(0)
    unit: str = ""

    @property
    def nm(self) -> np.ndarray | None:
        """The list in nm, if it is one of wavelengths."""
        return in_nm(self.stored, self.unit)


def with_bands(
    cube: Cube, centres: BandList, widths: BandList, good: np.ndarray, labels: Sequence[str]
) -> Cube:
    """Returns the cube with what the lists tell. Any of them may be empty."""
    bands = cube.data.shape[-1]
    wavelengths, names = centres.nm, None
    if len(labels) == bands:
        names = telling_names(labels)
        wavelengths = labelled_wavelengths(labels) if wavelengths is None else wavelengths
    unexplained = wavelengths is None and names is None and centres.stored.size == bands
    if unexplained and not only_counts(*centres):  # Such as times, which must not pass for nm.
        names = np.array([f"{centre:g} {centres.unit}".strip() for centre in centres.stored])
    if good.size != bands and not good.all():
        logger.warning("A bad-band list of %d is ignored: there are %d bands.", good.size, bands)
    return dataclasses.replace(
        cube,
        wavelengths=wavelengths,
        fwhm=_widths_in_nm(widths, centres, bands),
        good_bands=good != 0 if good.size == bands else None,
        band_names=names,
    )


def _widths_in_nm(widths: BandList, centres: BandList, bands: int) -> np.ndarray | None:
    """A band's width is the same share of its centre in wavelength as in frequency."""
    nm = centres.nm
    if nm is None or widths.unit not in ("", centres.unit):
        return widths.nm if widths.stored.size == bands and widths.unit else None
    if widths.stored.size not in (1, nm.size):
        return None
    scaled = widths.stored * (nm / centres.stored)
    return scaled if (nm == centres.stored).all() else np.round(scaled, 6)
