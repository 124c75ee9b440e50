"""GDAL's metadata: in a tag of a GeoTIFF, or in a file NAME.aux.xml beside any raster."""

import dataclasses
import html
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from sissr_jax.files.band_labels import labelled_wavelengths, telling_names
from sissr_jax.files.cube import Cube
from sissr_jax.files.formats.facts import known_quantity, widths_in_nm
from sissr_jax.files.wavelengths import in_nm

Items = dict[tuple[str, int | None], str]
"""Texts by their name in lower case and their band, which is None for the whole raster."""


def sidecar(path: Path) -> Path:
    return path.with_name(f"{path.name}.aux.xml")


def tag_items(xml: str) -> Items:
    items: Items = {}
    for item in ElementTree.fromstring(xml or "<GDALMetadata/>"):
        name, band = item.get("name", "").lower(), item.get("sample")
        if name not in ("scale", "offset") or item.get("role"):  # Without a role it is any item.
            text = html.unescape(item.text or "")  # GDAL escapes twice.
            items[name, None if band is None else int(band)] = text.strip()
    return items


def sidecar_items(path: Path) -> Items:
    """Returns what the file beside a raster says, leaving out statistics."""
    if not sidecar(path).is_file():
        return {}
    root = ElementTree.parse(sidecar(path)).getroot()
    owners = {int(band.get("band", 1)) - 1: band for band in root.findall("PAMRasterBand")}
    items: Items = {}
    for band, owner in [(None, root), *owners.items()]:
        for item in owner.findall("Metadata/MDI"):
            name = item.get("key", "").lower()
            if not name.startswith(("statistics_", "scale", "offset")):
                items[name, band] = (item.text or "").strip()
        for name in ("SRS", "GeoTransform", "Description", "NoDataValue", "Offset", "Scale"):
            if text := owner.findtext(name):
                items[name.lower(), band] = text.strip()
    return items


def wavelengths(items: Items, bands: int) -> np.ndarray | None:
    """Returns the wavelengths of the items made for them, or else of the bands' descriptions."""
    for name, unit in (("wavelength", _unit(items)), ("central_wavelength_um", "um")):
        texts = _each(items, name, bands)
        if all(texts):
            try:
                return in_nm(np.array(texts, float), unit)
            except ValueError:
                return labelled_wavelengths(texts)
    labels = _labels(items, bands)
    return labelled_wavelengths(labels) if all(labels) else None


def described(cube: Cube, items: Items) -> Cube:
    """Returns a cube of stored numbers with all that the items declare, but for its position."""
    bands = cube.data.shape[-1]

    def numbers(name: str, default: str) -> np.ndarray:
        return np.array([text or default for text in _each(items, name, bands)], float)

    grid, fwhm = wavelengths(items, bands), None
    if all(_each(items, "fwhm", bands)) and _unit(items):
        fwhm = in_nm(numbers("fwhm", ""), _unit(items))
        if grid is not None and all(_each(items, "wavelength", bands)):
            fwhm = widths_in_nm(numbers("fwhm", ""), numbers("wavelength", ""), grid)
    elif all(_each(items, "fwhm_um", bands)):
        fwhm = in_nm(numbers("fwhm_um", ""), "um")
    flag = next((name for name in ("bbl", "good_band") if any(_each(items, name, bands))), None)
    cube = dataclasses.replace(
        cube,
        wavelengths=grid,
        quantity=known_quantity(items.get(("quantity", None))),
        divisor=float(items.get(("divisor", None), 1)),
        notes=json.loads(items.get(("sissr_notes", None), "{}")),
        fwhm=fwhm,
        good_bands=numbers(flag, "1") != 0 if flag else None,
        band_names=telling_names(_labels(items, bands)),
    )
    cube = cube.masked(numbers("nodatavalue", items.get(("nodatavalue", None), "nan")))
    return cube.calibrated(numbers("scale", "1"), numbers("offset", "0"))


def tag_text(cube: Cube) -> str:
    """Returns the tag from which `described` gives the cube's facts back."""
    root = ElementTree.Element("GDALMetadata")

    def add(name: str, value: object, **where: str) -> None:
        text = html.escape(str(value), quote=False)
        ElementTree.SubElement(root, "Item", {"name": name, **where}).text = text

    add("quantity", cube.quantity)
    add("divisor", cube.divisor)
    if cube.notes:
        add("sissr_notes", json.dumps(cube.notes))
    for band in range(cube.data.shape[-1]):
        sample, description = str(band), ""
        if cube.wavelengths is not None or cube.fwhm is not None:
            add("wavelength_units", "Nanometers", sample=sample)
        if cube.wavelengths is not None:
            centre = cube.wavelengths[band]
            add("wavelength", centre, sample=sample)
            add("CENTRAL_WAVELENGTH_UM", f"{centre / 1e3:.12g}", sample=sample, domain="IMAGERY")
            description = f"{centre} Nanometers"
        if cube.fwhm is not None:
            add("fwhm", cube.fwhm[band], sample=sample)
            add("FWHM_UM", f"{cube.fwhm[band] / 1e3:.12g}", sample=sample, domain="IMAGERY")
        if cube.good_bands is not None:
            add("bbl", int(cube.good_bands[band]), sample=sample)
        if cube.band_names is not None:
            description = cube.band_names[band]
        if description:
            add("DESCRIPTION", description, sample=sample, role="description")
    return ElementTree.tostring(root, "us-ascii").decode()


def _each(items: Items, name: str, bands: int) -> list[str]:
    return [items.get((name, band), "") for band in range(bands)]


def _unit(items: Items) -> str:
    names = ("wavelength_units", "wavelength_unit")
    return next((items[n, band] for band in (0, None) for n in names if (n, band) in items), "")


def _labels(items: Items, bands: int) -> list[str]:
    descriptions = _each(items, "description", bands)
    return [text or items.get((f"band_{i + 1}", None), "") for i, text in enumerate(descriptions)]
