"""Converts between a cube's metadata and the band lists and fields that files store."""

import dataclasses
import json
import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sissr_jax.cube import QUANTITIES, Cube, MapPosition
from sissr_jax.files.wavelengths import are_indices, descriptive_names, in_nm, labelled_wavelengths

logger = logging.getLogger(__name__)

JSON_FIELD = "sissr"
"""The name of the field that holds the notes, band names and map position, as JSON."""


class BandList(NamedTuple):
    """The centres or the widths of the bands as they are stored, and their unit."""

    stored: np.ndarray = np.empty(0)
    unit: str = ""

    @property
    def nm(self) -> np.ndarray | None:
        """The values in nm, or None if they are not wavelengths."""
        return in_nm(self.stored, self.unit)


def with_bands(
    cube: Cube, centres: BandList, widths: BandList, good: np.ndarray, labels: Sequence[str]
) -> Cube:
    """Returns the cube with a file's band centres, widths, flags and labels. Any may be empty."""
    bands = cube.data.shape[-1]
    wavelengths, names = centres.nm, None
    if len(labels) == bands:
        names = descriptive_names(labels)
        wavelengths = labelled_wavelengths(labels) if wavelengths is None else wavelengths
    unexplained = wavelengths is None and names is None and centres.stored.size == bands
    if unexplained and not are_indices(*centres):  # For example, times.
        names = np.array([f"{centre:g} {centres.unit}".strip() for centre in centres.stored])
    if good.size != bands and not good.all():
        logger.warning(
            "The bad-band list is ignored: it has %d entries for %d bands.", good.size, bands
        )
    return dataclasses.replace(
        cube,
        wavelengths=wavelengths,
        fwhm=_widths_in_nm(widths, centres, bands),
        good_bands=good != 0 if good.size == bands else None,
        band_names=names,
    )


def _widths_in_nm(widths: BandList, centres: BandList, bands: int) -> np.ndarray | None:
    """Converts widths to nm. The ratio of width to centre is the same in frequency units."""
    nm = centres.nm
    if nm is None or widths.unit not in ("", centres.unit):
        return widths.nm if widths.stored.size == bands and widths.unit else None
    if widths.stored.size not in (1, nm.size):
        return None
    scaled = widths.stored * (nm / centres.stored)
    return scaled if (nm == centres.stored).all() else np.round(scaled, 6)


def metadata_fields(cube: Cube) -> dict[str, np.ndarray | str | float]:
    """Returns a cube's metadata by the names used in .h5, .mat, .npz, .exr and band folders."""
    found: dict[str, np.ndarray | str | float] = {}
    if cube.wavelengths is not None:
        found |= {"wavelengths": cube.wavelengths, "wavelength_units": "nm"}
    if cube.fwhm is not None:
        found["fwhm"] = cube.fwhm
    if cube.good_bands is not None:
        found["bbl"] = cube.good_bands.astype(np.uint8)
    found |= {"quantity": cube.quantity, "divisor": float(cube.divisor)}
    texts = {
        "notes": cube.notes,
        "band_names": None if cube.band_names is None else cube.band_names.tolist(),
        "position": cube.position and dataclasses.asdict(cube.position),
    }
    if any(texts.values()):
        found[JSON_FIELD] = json.dumps({name: value for name, value in texts.items() if value})
    return found


def metadata_names(cube: Cube) -> list[str]:
    """Returns the names of the metadata that would be lost if only the values were written."""
    held = {
        "wavelengths": cube.wavelengths,
        "band widths": cube.fwhm,
        "bad-band list": cube.good_bands,
        "band names": cube.band_names,
        "map position": cube.position,
        "notes": cube.notes or None,
    }
    return [words for words, value in held.items() if value is not None]


def with_metadata(cube: Cube, known: Mapping) -> Cube:
    """Returns the cube with the `metadata_fields` that a file has, except the wavelengths."""
    texts = json.loads(known.get(JSON_FIELD) or "{}")
    return dataclasses.replace(
        cube,
        quantity=known["quantity"] if known.get("quantity") in QUANTITIES else cube.quantity,
        divisor=cube.divisor * float(known.get("divisor", 1)),
        fwhm=known.get("fwhm", cube.fwhm),
        good_bands=known.get("bbl", cube.good_bands),
        notes=texts.get("notes", cube.notes),
        band_names=texts.get("band_names", cube.band_names),
        position=MapPosition(**texts["position"]) if "position" in texts else cube.position,
    )
