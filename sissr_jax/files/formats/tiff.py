"""TIFF, with a page or a sample for each band, and the wavelengths in GDAL's metadata."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile

from sissr_jax.errors import InputError
from sissr_jax.files.cube import QUANTITIES, Cube
from sissr_jax.files.formats.arrays import Choice, Stored, ambiguous_axis
from sissr_jax.files.wavelengths import in_nm
from sissr_jax.physics.bands import VISIBLE

_GDAL_METADATA, _GDAL_NODATA = 42112, 42113
_BAND_NAME = re.compile(r"(\d+(?:\.\d*)?)\s*([a-zµ]*)", re.IGNORECASE)


def open_tiff(path: Path, choice: Choice) -> Cube:
    with tifffile.TiffFile(path) as file:
        series, first, pages = file.series[0], file.pages.first, list(file.pages)
        shape, axes, key = series.shape, series.axes, None
        if len(shape) == 2 and len(pages) > 1:  # Each page was written as an image of its own.
            key = [i for i, page in enumerate(pages) if page.shape == first.shape]
            shape, axes = (len(key), *shape), "IYX"
        end = max(
            o + n for p in pages for o, n in zip(p.dataoffsets, p.databytecounts, strict=True)
        )
        if end > file.filehandle.size or _lacks_pages(file):
            raise EOFError(f"it ends after {file.filehandle.size:,} bytes, before its last band")
        metadata, no_data = (first.tags.valueof(tag) for tag in (_GDAL_METADATA, _GDAL_NODATA))
        plain = first.samplesperpixel == 1 and file.is_shaped
    if len(shape) != 3:
        raise InputError(f"{path} has shape {shape} and is no cube. Save one page for each band.")

    stored = Stored.whole(shape, series.dtype, lambda: tifffile.imread(path, key=key))
    if plain and key is None and choice.band_axis is None and _may_be_bands_last(shape):
        raise ambiguous_axis(path, shape)
    axis = next(i for i, name in enumerate(axes) if name not in "YX")
    data = stored.bands_last(axis if choice.band_axis is None else choice.band_axis)
    items = {
        (item.get("name", "").lower(), item.get("sample")): (item.text or "").strip()
        for item in ElementTree.fromstring(metadata or "<GDALMetadata/>")
    }
    quantity = items.get(("quantity", None), "")
    quantity = quantity if quantity in QUANTITIES else "unknown"
    cube = Cube(
        data, _wavelengths(items, data.shape[-1]), quantity, float(items.get(("divisor", None), 1))
    )
    return cube.masked(float(no_data or "nan"))


def write_tiff(path: Path, cube: Cube) -> None:
    root = ElementTree.Element("GDALMetadata")
    ElementTree.SubElement(root, "Item", name="quantity").text = cube.quantity
    ElementTree.SubElement(root, "Item", name="divisor").text = str(cube.divisor)
    for band, wavelength in enumerate(() if cube.wavelengths is None else cube.wavelengths):
        for name, text in (("wavelength", str(wavelength)), ("wavelength_units", "Nanometers")):
            ElementTree.SubElement(root, "Item", name=name, sample=str(band)).text = text
    place = tifffile.imwrite(
        path,
        shape=cube.data.shape,
        dtype=cube.data.dtype,
        photometric="minisblack",
        planarconfig="contig",
        extratags=[(_GDAL_METADATA, "s", 0, ElementTree.tostring(root, "unicode"), True)],
        returnoffset=True,
    )
    assert place is not None
    with path.open("r+b") as file:
        file.seek(place[0])
        for _, block in cube.blocks():
            file.write(block.tobytes())


def _may_be_bands_last(shape: tuple[int, ...]) -> bool:
    """Tells whether pages look like the rows of a cube, which is how tifffile saves any array."""
    pages, height, width = shape
    like_rows = (
        width == len(VISIBLE) or pages == height != width or min(pages, height) > max(width, 32)
    )
    return pages != len(VISIBLE) and like_rows


def _lacks_pages(file: tifffile.TiffFile) -> bool:
    """Tells whether the last readable page points to another. tifffile only logs that."""
    if (place := file.pages.next_page_offset) is None:
        return True
    file.filehandle.seek(place)
    return file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize)


def _wavelengths(items: dict[tuple[str, str | None], str], bands: int) -> np.ndarray | None:
    for name in ("wavelength", "description"):
        found = [_BAND_NAME.fullmatch(items.get((name, str(band)), "")) for band in range(bands)]
        if len(matches := [match for match in found if match]) == bands:
            unit = matches[0][2] or items.get(("wavelength_units", "0"), "")
            return in_nm([float(match[1]) for match in matches], unit)
    return None
