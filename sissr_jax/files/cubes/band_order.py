"""Finds the band images in a folder, and orders them by their names or their XMP metadata."""

import collections
import html
import logging
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.files.cubes.metadata import BandList, with_bands
from sissr_jax.files.damage import reading
from sissr_jax.files.wavelengths import (
    NUMBER,
    are_consecutive,
    has_unit,
    labelled_wavelengths,
    number_columns,
)

logger = logging.getLogger(__name__)

_LOSSLESS, _LOSSY = (".png", ".tif", ".tiff", ".bmp", ".pgm"), (".jpg", ".jpeg")
_FIRST_FRAME = 100

_XMP_CENTRE = "CentralWavelength"


def image_files(folder: Path) -> list[Path]:
    """Returns a folder's images, without JPEG previews of the others."""
    files = sorted(path for path in folder.iterdir() if path.is_file() and path.name[0] != ".")
    lossless = [path for path in files if path.suffix.lower() in _LOSSLESS]
    stems = {path.stem.lower() for path in lossless}
    lossy = [path for path in files if path.suffix.lower() in _LOSSY]
    return lossless + [path for path in lossy if path.stem.lower() not in stems]


def band_files(folder: Path) -> list[Path]:
    """Returns the folder's single series of band images, or an empty list.

    A series has wavelengths in its names or its XMP, or names that differ only in numbers.
    """
    series = collections.defaultdict(list)
    for path in image_files(folder):
        pattern = "" if has_unit(path.stem) else re.sub(NUMBER, "#", path.stem.lower())
        series[pattern].append(path)
    found = [paths for paths in series.values() if len({path.stem for path in paths}) > 1]
    if len(found) > 1:
        found = [paths for paths in found if any(p.suffix.lower() in _LOSSLESS for p in paths)]
    if len(found) == 1:
        return found[0]
    recorded = list(filter(has_xmp_band, image_files(folder)))
    return recorded if len(recorded) > 1 else []


def in_order(files: list[Path]) -> tuple[list[Path], np.ndarray | None]:
    """Returns the files in band order, and the wavelengths if the names contain them."""
    stems = [path.stem for path in files]
    columns = [np.array(column, float) for column in number_columns(stems)]
    wavelengths = labelled_wavelengths(stems)
    if wavelengths is not None and not has_unit(stems[0]) and are_consecutive(wavelengths):
        wavelengths = None
    if wavelengths is None and not columns:
        raise InputError(f"The order of the images in {files[0].parent} is unclear. Number them.")
    places = columns[0] if wavelengths is None else wavelengths
    if wavelengths is None:
        places = next((x for x in columns if len(set(x)) == len(x)), places)
    order = np.argsort(places, kind="stable")
    if (twice := np.flatnonzero(np.diff(places[order]) == 0)).size:
        first, second = (files[i] for i in order[twice[0] : twice[0] + 2])
        raise InputError(f"{first} and {second.name} are the same band. Keep one.")
    if wavelengths is None:
        _check_gaps([files[i] for i in order], places[order])
    elif indices := [x for x in columns if x.min() in (0, 1) and are_consecutive(x)]:
        _warn_of_gaps([files[i] for i in np.argsort(indices[0])], np.sort(indices[0]))
    return [files[i] for i in order], None if wavelengths is None else wavelengths[order]


def has_band_numbers(files: list[Path]) -> bool:
    """Returns whether the names contain band numbers. Large numbers may be frame numbers."""
    columns = number_columns([path.stem for path in files])
    return any(min(map(float, column)) < _FIRST_FRAME for column in columns)


def _check_gaps(files: list[Path], numbers: np.ndarray) -> None:
    if numbers[0] >= _FIRST_FRAME:
        _warn_of_gaps(files, numbers)
    elif (gaps := np.flatnonzero(np.diff(numbers) != 1)).size:
        before = files[gaps[0]]
        raise InputError(f"{before.parent} lacks the band after {before.name}. Copy it again.")


def _warn_of_gaps(files: list[Path], numbers: np.ndarray) -> None:
    steps = np.diff(numbers)
    if (gaps := np.flatnonzero(steps != steps.min())).size:
        logger.warning("The numbers skip after %s, so a band may be missing.", files[gaps[0]])


class XmpBand(NamedTuple):
    """The centre, width (both in nm) and name that a drone camera records in a TIFF's XMP."""

    wavelength: float
    fwhm: float
    name: str


def has_xmp_band(path: Path) -> bool:
    return bool(_xmp_value(_xmp_packet(path), _XMP_CENTRE))


def xmp_bands(files: list[Path]) -> dict[Path, XmpBand]:
    """Returns the band of each image of one capture."""
    found: dict[Path, XmpBand] = {}
    for file in files:
        packet = _xmp_packet(file)
        centre, width, name = (
            _xmp_value(packet, x) for x in (_XMP_CENTRE, "WavelengthFWHM", "BandName")
        )
        if not centre:
            raise InputError(f"{file} records no wavelength, unlike {files[0].name}. Move it away.")
        if twin := next((x for x in found if found[x].wavelength == float(centre)), None):
            raise InputError(
                f"{twin} and {file.name} are both the band at {centre} nm. Put each capture in a "
                "folder by itself."
            )
        found[file] = XmpBand(float(centre), float(width or 0), name)
    return found


def with_xmp_bands(cube: Cube, listed: list[XmpBand]) -> Cube:
    centres, widths, names = zip(*listed, strict=True)
    fwhm = BandList(np.array(widths if all(widths) else []), "nm")
    return with_bands(cube, BandList(np.array(centres), "nm"), fwhm, np.empty(0), names)


def _xmp_packet(path: Path) -> str:
    if path.suffix.lower() not in (".tif", ".tiff"):
        return ""
    try:
        with reading(path), tifffile.TiffFile(path) as file:
            packet = file.pages.first.tags.valueof("XMP", "")
    except InputError:  # Damage is reported if the image is read as a band.
        return ""
    return packet if isinstance(packet, str) else bytes(packet).decode(errors="replace")


def _xmp_value(packet: str, name: str) -> str:
    """Reads a property that is written as an attribute, an element or a list of one."""
    found = re.search(rf"""\w:{name}(?:\s*=\s*["']|>(?:\s*<rdf:\w+>)*)([^<"']*)""", packet)
    return html.unescape(found[1]).strip() if found else ""
