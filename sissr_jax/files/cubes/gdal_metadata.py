"""GDAL's metadata: in a tag of a GeoTIFF, or in a file NAME.aux.xml beside any raster."""

import dataclasses
import html
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from sissr_jax.cube import Cube
from sissr_jax.files.cubes.metadata import BandList, with_bands, with_metadata
from sissr_jax.files.wavelengths import labelled_wavelengths

Items = dict[tuple[str, int | None], str]
"""Metadata values by lower-case name and band. The band is None for the whole raster."""


def sidecar(path: Path) -> Path:
    return path.with_name(f"{path.name}.aux.xml")


def world_file(path: Path) -> Path | None:
    """Returns the file beside a TIFF that places it on a map, if there is one."""
    suffixes = (".tfw", f"{path.suffix.lower()}w", ".wld")
    files = (path.with_suffix(cased) for suffix in suffixes for cased in (suffix, suffix.upper()))
    return next(filter(Path.is_file, files), None)


def mask_file(path: Path) -> Path | None:
    """Returns the file beside a TIFF that marks its missing values, if there is one."""
    mask = path.with_name(f"{path.name}.msk")
    return mask if mask.is_file() else None


def tag_items(xml: str) -> Items:
    items: Items = {}
    for item in ElementTree.fromstring(xml or "<GDALMetadata/>"):
        name, band = item.get("name", "").lower(), item.get("sample")
        if name not in ("scale", "offset") or item.get("role"):  # Only a role makes it a scale.
            text = html.unescape(item.text or "")  # GDAL escapes twice.
            items[name, None if band is None else int(band)] = text.strip()
    return items


def sidecar_items(path: Path) -> Items:
    """Returns the items in a raster's sidecar file, except for statistics."""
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


def with_listed_bands(cube: Cube, items: Items) -> Cube:
    """Returns the cube with the wavelengths, widths, bad bands and names of the items."""
    bands = cube.data.shape[-1]

    def listed(name: str, in_um: str) -> BandList:
        for key, unit in ((name, _unit(items)), (in_um, "um")):
            if all(texts := _each(items, key, bands)):
                try:
                    return BandList(np.array(texts, float), unit)
                except ValueError:  # Each has its own unit, as in `450 nm`.
                    nm = labelled_wavelengths(texts)
                    return BandList() if nm is None else BandList(nm, "nm")
        return BandList()

    centres, widths = listed("wavelength", "central_wavelength_um"), listed("fwhm", "fwhm_um")
    flags = next(filter(any, (_each(items, name, bands) for name in ("bbl", "good_band"))), [])
    good = np.array([flag or 1 for flag in flags], float)
    descriptions = enumerate(_each(items, "description", bands), 1)
    labels = [text or items.get((f"band_{number}", None), "") for number, text in descriptions]
    return with_bands(cube, centres, widths, good, labels)


def apply_items(cube: Cube, items: Items) -> Cube:
    """Returns a cube of stored values with all of the items applied, except the position."""

    def numbers(name: str, default: str) -> np.ndarray:
        texts = _each(items, name, cube.data.shape[-1])
        return np.array([text or default for text in texts], float)

    whole = {name: text for (name, band), text in items.items() if band is None}
    fields = {name: whole[name] for name in ("quantity", "divisor") if name in whole}
    cube = with_metadata(with_listed_bands(cube, items), fields)
    cube = dataclasses.replace(cube, notes=json.loads(whole.get("sissr_notes", "{}")))
    cube = cube.masked(numbers("nodatavalue", whole.get("nodatavalue", "nan")))
    return cube.calibrated(numbers("scale", "1"), numbers("offset", "0"))


def tag_text(cube: Cube) -> str:
    """Returns the GDAL tag for a cube's metadata. It is the inverse of `apply_items`."""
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
            centre = cube.wavelengths[band].item()  # NumPy's print options could round it.
            add("wavelength", centre, sample=sample)
            add("CENTRAL_WAVELENGTH_UM", f"{centre / 1e3:.12g}", sample=sample, domain="IMAGERY")
            description = f"{centre} Nanometers"
        if cube.fwhm is not None:
            add("fwhm", cube.fwhm[band].item(), sample=sample)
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
