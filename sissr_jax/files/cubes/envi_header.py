"""ENVI's text header: its data file, and what it says of the values and the bands."""

import dataclasses
import json
import re
import tempfile
import urllib.parse
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.files.cubes import esri_header, gdal_metadata
from sissr_jax.files.cubes.band_lists import BandList, with_bands
from sissr_jax.files.cubes.metadata import with_facts
from sissr_jax.files.cubes.positions import from_envi, to_envi

DATA_SUFFIXES = (".img", ".dat", ".raw", ".bin", ".hyspex", ".bsq", ".bil", ".bip")
DATA_TYPES = {"1": "u1", "2": "i2", "3": "i4", "4": "f4", "5": "f8"}
DATA_TYPES |= {"12": "u2", "13": "u4", "14": "i8", "15": "u8"}
_MAX_BYTES = 2**24


def envi_files(path: Path) -> tuple[Path, Path]:
    """Returns the header and the data file, given either. Those that exist are preferred."""
    if path.suffix.lower() != ".hdr":
        usual = path.with_suffix(".hdr")
        return next(iter(_existing([f"{path}.hdr", usual])), usual), path
    bare = path.with_suffix("")
    new = bare if bare.suffix.lower() in DATA_SUFFIXES else path.with_suffix(".img")
    return path, next(iter(data_files(path)), new)


def data_files(header: Path) -> list[Path]:
    """Returns the files that a reader could take for a header's data."""
    return _existing(header.with_suffix(suffix) for suffix in ("", *DATA_SUFFIXES))


def read_header(path: Path) -> dict[str, str]:
    """Returns a header's fields, with lists as text between commas and without their braces."""
    from spectral.io import envi

    with path.open("rb") as file:
        raw = file.read(_MAX_BYTES)
    text = raw.decode(json.detect_encoding(raw), "replace").lstrip()
    if esri_header.is_esri(text):
        return esri_header.envi_fields(path, text)
    if not text.startswith("ENVI"):
        raise InputError(f"{path} is neither an ENVI nor an ESRI header. Export the cube as ENVI.")
    # The parser takes only a path, and reads it in the system's encoding.
    in_ascii = urllib.parse.quote(text, safe=bytes(range(128)).replace(b"%", b""))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        (copy := Path(folder, "copy.hdr")).write_bytes(in_ascii.encode())
        try:
            fields = envi.read_envi_header(str(copy))
        except envi.EnviException as error:
            raise InputError(f"{path} is truncated or damaged. Copy it again.") from error
    texts = {key: x if isinstance(x, str) else ", ".join(x) for key, x in fields.items()}
    return {" ".join(k.split()): urllib.parse.unquote(x) for k, x in texts.items() if x.strip(", ")}


def numbers(header: Mapping[str, str], key: str, default: float | None = None) -> np.ndarray:
    """Returns the numbers of a field. One that is missing has the default, or none."""
    if key not in header:
        return np.array([] if default is None else [default])
    try:
        return np.array(header[key].replace(",", " ").split(), float)
    except ValueError:
        raise InputError(f"The header's '{key}' holds more than numbers. Mend it.") from None


def braced(items: Iterable[object]) -> str:
    """Returns a list with a line for each item, since GDAL stops at a line that is too long."""
    return "{\n" + ",\n".join(f" {item}" for item in items) + "}"


def _existing(candidates: Iterable[str | Path]) -> list[Path]:
    """Returns those that are files, with their suffix in either case."""
    found: list[Path] = []
    for candidate in map(Path, candidates):
        for path in (candidate, candidate.with_suffix(candidate.suffix.upper())):
            if path.is_file() and not any(map(path.samefile, found)):
                found.append(path)
    return found


def described(cube: Cube, header: Mapping[str, str], data: Path, variable: str | None) -> Cube:
    """Returns a cube of stored numbers with all that its header declares."""
    own = {"quantity": header.get("quantity"), "divisor": header.get("source divisor", 1)}
    notes = json.loads(f"{{{header.get('sissr notes', '')}}}")
    cube = with_facts(_with_bands(cube, header, data), own)
    cube = dataclasses.replace(cube, notes=notes, position=from_envi(header))
    return _calibrated(cube.masked(numbers(header, "data ignore value", np.nan)), header, variable)


def header_fields(cube: Cube) -> dict[str, str]:
    """Returns the fields from which `described` gives the cube's facts back."""
    fields = to_envi(cube.position) if cube.position else {}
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
    unit = header.get("wavelength units", "")
    centres, widths = (BandList(numbers(header, key), unit) for key in ("wavelength", "fwhm"))
    labels = [name.strip() for name in header.get("band names", "").split(",")]
    cube = with_bands(cube, centres, widths, numbers(header, "bbl"), labels[: cube.data.shape[-1]])
    if cube.wavelengths is not None:
        return cube
    # GDAL leaves those of a GeoTIFF in a file beside the data.
    beside = gdal_metadata.with_listed_bands(cube, gdal_metadata.sidecar_items(data))
    return dataclasses.replace(cube, wavelengths=beside.wavelengths)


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
