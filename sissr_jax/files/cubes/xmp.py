"""The band that a multispectral drone camera records in the XMP of each TIFF."""

import html
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.files.cubes.band_lists import BandList, with_bands
from sissr_jax.files.damage import reading

_CENTRE = "CentralWavelength"


class Band(NamedTuple):
    """A band's centre and width in nm, and its name."""

    wavelength: float
    fwhm: float
    name: str


def has_band(path: Path) -> bool:
    """Tells whether an image records its wavelength."""
    return bool(_value(_packet(path), _CENTRE))


def bands(files: list[Path]) -> dict[Path, Band]:
    """Returns the band of each image of one capture."""
    found: dict[Path, Band] = {}
    for file in files:
        packet = _packet(file)
        centre, width, name = (_value(packet, x) for x in (_CENTRE, "WavelengthFWHM", "BandName"))
        if not centre:
            raise InputError(f"{file} records no wavelength, unlike {files[0].name}. Move it away.")
        if twin := next((x for x in found if found[x].wavelength == float(centre)), None):
            raise InputError(
                f"{twin} and {file.name} are both the band at {centre} nm. Put each capture in a "
                "folder of its own."
            )
        found[file] = Band(float(centre), float(width or 0), name)
    return found


def with_xmp_bands(cube: Cube, listed: list[Band]) -> Cube:
    """Returns the cube with the wavelengths, widths and names of its bands."""
    centres, widths, names = zip(*listed, strict=True)
    fwhm = BandList(np.array(widths if all(widths) else []), "nm")
    return with_bands(cube, BandList(np.array(centres), "nm"), fwhm, np.empty(0), names)


def _packet(path: Path) -> str:
    if path.suffix.lower() not in (".tif", ".tiff"):
        return ""
    try:
        with reading(path), tifffile.TiffFile(path) as file:
            packet = file.pages.first.tags.valueof("XMP", "")
    except InputError:  # Damage is reported if the image is read as a band.
        return ""
    return packet if isinstance(packet, str) else bytes(packet).decode(errors="replace")


def _value(packet: str, name: str) -> str:
    """Reads a property that is written as an attribute, an element or a list of one."""
    found = re.search(rf"""\w:{name}(?:\s*=\s*["']|>(?:\s*<rdf:\w+>)*)([^<"']*)""", packet)
    return html.unescape(found[1]).strip() if found else ""
