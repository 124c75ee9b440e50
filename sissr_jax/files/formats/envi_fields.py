"""What an ENVI header says of the values and the bands."""

import dataclasses
import json
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.band_labels import labelled_wavelengths, telling_names
from sissr_jax.files.cube import Cube
from sissr_jax.files.formats import gdal_metadata
from sissr_jax.files.formats.envi_header import braced, numbers
from sissr_jax.files.formats.envi_position import position_fields, read_position
from sissr_jax.files.formats.facts import known_quantity, widths_in_nm
from sissr_jax.files.wavelengths import counts_from_start, in_nm


def described(cube: Cube, header: Mapping[str, str], data: Path, variable: str | None) -> Cube:
    """Returns a cube of stored numbers with all that its header declares."""
    good = numbers(header, "bbl")
    cube = dataclasses.replace(
        _with_bands(cube, header, data),
        quantity=known_quantity(header.get("quantity")),
        divisor=float(header.get("source divisor", 1)),
        notes=json.loads(f"{{{header.get('sissr notes', '')}}}"),
        good_bands=good != 0 if good.size == cube.data.shape[-1] else None,
        position=read_position(header),
    )
    return _calibrated(cube.masked(numbers(header, "data ignore value", np.nan)), header, variable)


def header_fields(cube: Cube) -> dict[str, str]:
    """Returns the fields from which `described` gives the cube's facts back."""
    fields = position_fields(cube.position) if cube.position else {}
    fields |= {"quantity": cube.quantity, "source divisor": str(cube.divisor)}
    if cube.wavelengths is not None or cube.fwhm is not None:
        fields["wavelength units"] = "Nanometers"
    if cube.wavelengths is not None:
        fields["wavelength"] = braced(cube.wavelengths)
    if cube.fwhm is not None:
        fields["fwhm"] = braced(cube.fwhm)
    if cube.good_bands is not None:
        fields["bbl"] = braced(cube.good_bands.astype(int))
    if cube.band_names is not None:
        fields["band names"] = braced(re.sub(r"[,{}\r\n]", " ", name) for name in cube.band_names)
    if cube.notes:
        pairs = (f"{_quoted(key)}: {_quoted(text)}" for key, text in cube.notes.items())
        fields["sissr notes"] = braced(pairs)
    return fields


def _quoted(text: str) -> str:
    """Returns a JSON string without the signs that mean something in a header."""
    return re.sub("[,{}=]", lambda sign: f"\\u{ord(sign[0]):04x}", json.dumps(text))


def _with_bands(cube: Cube, header: Mapping[str, str], data: Path) -> Cube:
    bands, unit = cube.data.shape[-1], header.get("wavelength units", "")
    centres, fwhm = numbers(header, "wavelength"), numbers(header, "fwhm")
    labels = [name.strip() for name in header.get("band names", "").split(",")][:bands]
    named = len(labels) == bands and any(labels)
    names = telling_names(labels) if named else None

    wavelengths = in_nm(centres, unit)
    if wavelengths is not None:
        widths = widths_in_nm(fwhm, centres, wavelengths)
        return dataclasses.replace(cube, wavelengths=wavelengths, fwhm=widths, band_names=names)
    wavelengths = labelled_wavelengths(labels) if named else None
    if wavelengths is None:  # GDAL leaves those of a GeoTIFF in a file beside the data.
        wavelengths = gdal_metadata.wavelengths(gdal_metadata.sidecar_items(data), bands)
    if wavelengths is None and centres.size == bands and centres.any():
        other = np.array([f"{centre:g} {unit}".strip() for centre in centres])
        names = names if names is not None or counts_from_start(centres) else other
    widths = in_nm(fwhm, unit) if fwhm.size == bands and unit else None
    return dataclasses.replace(cube, wavelengths=wavelengths, fwhm=widths, band_names=names)


def _calibrated(cube: Cube, header: Mapping[str, str], variable: str | None) -> Cube:
    """Applies one pair of gains and offsets. Each pair starts from the stored numbers."""
    gain = numbers(header, "data reflectance gain values", 1)
    offset = numbers(header, "data reflectance offset values", 0)
    reflectance = cube.calibrated(gain, offset) if gain.any() else cube
    if reflectance is not cube and variable != "radiance":
        return dataclasses.replace(reflectance, quantity="reflectance")

    gain, offset = numbers(header, "data gain values", 1), numbers(header, "data offset values", 0)
    scaled = cube.calibrated(gain, offset) if gain.any() else cube
    if reflectance is not cube:
        if scaled is cube:
            raise InputError("The header has no gains for radiance. Leave out --variable.")
        return dataclasses.replace(scaled, quantity="radiance")
    if "reflectance scale factor" not in header:
        return scaled
    factor = float(header["reflectance scale factor"])
    said_twice = np.allclose(gain * factor, 1)
    return dataclasses.replace(
        scaled if said_twice else scaled.divided(factor), quantity="reflectance"
    )
