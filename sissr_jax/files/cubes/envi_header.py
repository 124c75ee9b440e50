"""Reads and writes ENVI headers, and translates ESRI headers to ENVI's fields."""

import dataclasses
import json
import math
import re
import tempfile
import urllib.parse
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.files.cubes import gdal_metadata
from sissr_jax.files.cubes.metadata import BandList, with_bands, with_metadata
from sissr_jax.files.cubes.positions import from_envi, to_envi

DATA_SUFFIXES = (".img", ".dat", ".raw", ".bin", ".hyspex", ".bsq", ".bil", ".bip")
DATA_TYPES = {"1": "u1", "2": "i2", "3": "i4", "4": "f4", "5": "f8"}
DATA_TYPES |= {"12": "u2", "13": "u4", "14": "i8", "15": "u8"}
_MAX_HEADER_BYTES = 2**24

_ESRI_TYPES = {("u", 1): "1", ("u", 2): "12", ("u", 4): "13", ("s", 2): "2", ("s", 4): "3"}
_ESRI_TYPES |= {("f", 4): "4", ("f", 8): "5"}
_ESRI_BYTE_ORDERS = {"i": "0", "lsbfirst": "0", "m": "1", "msbfirst": "1"}


def envi_files(path: Path) -> tuple[Path, Path]:
    """Returns the header and the data file, given either. Those that exist are preferred."""
    if path.suffix.lower() != ".hdr":
        usual = path.with_suffix(".hdr")
        return next(iter(_existing([f"{path}.hdr", usual])), usual), path
    bare = path.with_suffix("")
    new = bare if bare.suffix.lower() in DATA_SUFFIXES else path.with_suffix(".img")
    return path, next(iter(data_files(path)), new)


def data_files(header: Path) -> list[Path]:
    """Returns the existing files that could be a header's data file."""
    return _existing(header.with_suffix(suffix) for suffix in ("", *DATA_SUFFIXES))


def read_header(path: Path) -> dict[str, str]:
    """Returns a header's fields. Lists become comma-separated text without braces."""
    from spectral.io import envi

    with path.open("rb") as file:
        raw = file.read(_MAX_HEADER_BYTES)
    text = raw.decode(json.detect_encoding(raw), "replace").lstrip()
    if not text.startswith("ENVI"):
        if re.search(r"(?im)^\s*(nrows|ncols)\s+\d", text):
            return _fields_from_esri(path, text)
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
    """Returns the numbers in a field. A missing field gives the default, or an empty array."""
    if key not in header:
        return np.array([] if default is None else [default])
    try:
        return np.array(header[key].replace(",", " ").split(), float)
    except ValueError:
        raise InputError(f"The header's '{key}' must contain only numbers. Fix it.") from None


def braced(items: Iterable[object]) -> str:
    """Formats a list with one item per line, since GDAL stops reading at a very long line."""
    return "{\n" + ",\n".join(f" {item}" for item in items) + "}"


def _existing(candidates: Iterable[str | Path]) -> list[Path]:
    """Returns the candidates that are files, trying each suffix in upper case too."""
    found: list[Path] = []
    for candidate in map(Path, candidates):
        for path in (candidate, candidate.with_suffix(candidate.suffix.upper())):
            if path.is_file() and not any(map(path.samefile, found)):
                found.append(path)
    return found


def apply_header(cube: Cube, header: Mapping[str, str], data: Path, variable: str | None) -> Cube:
    """Returns a cube of stored values with the header's metadata, mask and gains applied."""
    fields = {"quantity": header.get("quantity"), "divisor": header.get("source divisor", 1)}
    notes = json.loads(f"{{{header.get('sissr notes', '')}}}")
    cube = with_metadata(_with_bands(cube, header, data), fields)
    cube = dataclasses.replace(cube, notes=notes, position=from_envi(header))
    return _calibrated(cube.masked(numbers(header, "data ignore value", np.nan)), header, variable)


def header_fields(cube: Cube) -> dict[str, str]:
    """Returns the header fields for a cube's metadata. It is the inverse of `apply_header`."""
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
    """Returns a JSON string in which the header's special characters are escaped."""
    return re.sub("[,{}=]", lambda sign: f"\\u{ord(sign[0]):04x}", json.dumps(text))


def _with_bands(cube: Cube, header: Mapping[str, str], data: Path) -> Cube:
    unit = header.get("wavelength units", "")
    centres, widths = (BandList(numbers(header, key), unit) for key in ("wavelength", "fwhm"))
    labels = [name.strip() for name in header.get("band names", "").split(",")]
    cube = with_bands(cube, centres, widths, numbers(header, "bbl"), labels[: cube.data.shape[-1]])
    if cube.wavelengths is not None:
        return cube
    # When GDAL converts a GeoTIFF, it writes the wavelengths to a sidecar file.
    beside = gdal_metadata.with_listed_bands(cube, gdal_metadata.sidecar_items(data))
    return dataclasses.replace(cube, wavelengths=beside.wavelengths)


def _calibrated(cube: Cube, header: Mapping[str, str], variable: str | None) -> Cube:
    """Applies either the reflectance or the radiance gains. Both refer to the stored values."""
    gain = numbers(header, "data reflectance gain values", 1)
    offset = numbers(header, "data reflectance offset values", 0)
    reflectance = cube.calibrated(gain, offset) if gain.any() else cube
    if reflectance is not cube and variable != "radiance":
        return dataclasses.replace(reflectance, quantity="reflectance")

    gain, offset = numbers(header, "data gain values", 1), numbers(header, "data offset values", 0)
    scaled = cube.calibrated(gain, offset) if gain.any() else cube
    if reflectance is not cube:
        if scaled is cube:
            raise InputError("The header has no gains for radiance. Remove --variable.")
        return dataclasses.replace(scaled, quantity="radiance")
    if "reflectance scale factor" not in header:
        return scaled
    factor = float(header["reflectance scale factor"])
    is_duplicated = np.allclose(gain * factor, 1)
    scaled = scaled if is_duplicated else scaled.divided(factor)
    return dataclasses.replace(scaled, quantity="reflectance")


def _fields_from_esri(path: Path, text: str) -> dict[str, str]:
    """Translates an ESRI header. Some scanners append their wavelengths, one per line."""
    text = text.lower()
    keys = dict(re.findall(r"(?m)^[ \t]*([a-z_]+)[ \t]+(\S+)", text))
    keys = {"nbands": "1", "nbits": "8", "layout": keys.get("interleaving", "bil")} | keys
    size = math.ceil(int(keys["nbits"]) / 8)  # Scanners store 12 or 14 bits in two bytes.
    # Readers disagree on the defaults of these two.
    needed = ["nrows", "ncols"] + ["byteorder"] * (size > 1) + ["pixeltype"] * (size > 2)
    if missing := [key for key in needed if key not in keys]:
        raise InputError(f"The ESRI header {path} lacks {missing[0].upper()}. Add it.")

    no_data = keys.get("nodata", keys.get("nodata_value", "nan"))
    kind = keys.get("pixeltype", "signed" if size > 1 and float(no_data) < 0 else "unsigned")
    order = keys.get("byteorder", "i")
    if (
        (kind[0], size) not in _ESRI_TYPES
        or int(keys["nbits"]) < 8
        or order not in _ESRI_BYTE_ORDERS
    ):
        raise InputError(
            f"{path} has {keys['nbits']}-bit {kind} values in byte order {order.upper()}, which "
            "cannot be read. Convert the file with `gdal_translate -of ENVI -ot Float32`."
        )
    _refuse_esri_padding(path, keys, size)
    fields = {"lines": keys["nrows"], "samples": keys["ncols"], "bands": keys["nbands"]}
    fields |= {"data type": _ESRI_TYPES[kind[0], size], "byte order": _ESRI_BYTE_ORDERS[order]}
    fields |= {"interleave": keys["layout"], "data ignore value": no_data}
    if "skipbytes" in keys:
        fields["header offset"] = keys["skipbytes"]
    if listed := re.search(r"(?ms)^\s*wavelengths\s(.*?)(wavelengths_end|\Z)", text):
        fields["wavelength"] = listed[1]
    return fields | _esri_position(path, keys)


def _refuse_esri_padding(path: Path, keys: dict[str, str], size: int) -> None:
    row = int(keys["ncols"]) * size
    whole_row = row * int(keys["nbands"])
    unpadded = {"bandgapbytes": [0], "bandrowbytes": [row], "totalrowbytes": [whole_row]}
    if keys["layout"] != "bil":  # Writers fill in either length where the key does not apply.
        unpadded["bandrowbytes"] = unpadded["totalrowbytes"] = [row, whole_row]
    for key, lengths in unpadded.items():
        if key in keys and int(keys[key]) not in lengths:
            raise InputError(
                f"{path} has {key.upper()} {keys[key]}, not {lengths[0]}. Padded or packed rows "
                "cannot be read, so export the file without them."
            )


def _esri_position(path: Path, keys: dict[str, str]) -> dict[str, str]:
    width, height = (float(keys.get(key, keys.get("cellsize", 1))) for key in ("xdim", "ydim"))
    bottom = int(keys["nrows"]) + 1
    anchors = {  # The keys of a point, and its column and row as ENVI counts them.
        ("ulxmap", "ulymap"): (1.5, 1.5),
        ("xllcorner", "yllcorner"): (1, bottom),
        ("xllcenter", "yllcenter"): (1.5, bottom - 0.5),
    }
    fields = {}
    for (x, y), (column, row) in anchors.items():
        if x in keys and y in keys:
            items = ("Arbitrary", column, row, keys[x], keys[y], width, height)
            fields["map info"] = ", ".join(map(str, items))
    system = path.with_suffix(".prj")
    if fields and system.is_file() and "[" in (wkt := system.read_text(errors="replace")):
        fields["coordinate system string"] = " ".join(wkt.split())
    return fields
