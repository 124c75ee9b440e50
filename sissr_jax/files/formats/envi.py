"""ENVI: a text header beside a file of bare numbers."""

import dataclasses
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from spectral.io import envi

from sissr_jax.errors import InputError
from sissr_jax.files.atomic import replacing
from sissr_jax.files.cube import QUANTITIES, Cube
from sissr_jax.files.formats.arrays import Choice
from sissr_jax.files.formats.raw import raw_array
from sissr_jax.files.wavelengths import in_nm

DATA_SUFFIXES = (".img", ".dat", ".raw", ".bin", ".hyspex", ".bsq", ".bil", ".bip")
_ORDERS = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
_REQUIRED = ("lines", "samples", "bands", "data type", "interleave")


def envi_files(path: Path) -> tuple[Path, Path]:
    """Returns the header and the data file, given either. Those that exist are preferred."""
    if path.suffix.lower() != ".hdr":
        return _existing([Path(f"{path}.hdr"), path.with_suffix(".hdr")]), path
    return path, _existing([*_data_names(path), path.with_suffix(".img")])


def open_envi(path: Path, choice: Choice) -> Cube:
    header_path, data_path = envi_files(path)
    for part in (header_path, data_path):
        if not part.is_file():
            raise InputError(f"{path} needs its other half, such as {part.name}. Put it beside it.")
    header = _read_header(header_path)
    if missing := [key for key in _REQUIRED if key not in header]:
        raise InputError(f"{header_path} lacks the key '{missing[0]}'. Add it.")
    for key, known in (("interleave", _ORDERS), ("data type", envi.envi_to_dtype)):
        if str(header[key]).lower() not in known:
            raise InputError(f"{header_path} has '{key} = {header[key]}'. Use {', '.join(known)}.")
    if any(
        float(n) for kind in ("major", "minor") for n in header.get(f"{kind} frame offsets", ())
    ):
        raise InputError(f"{header_path} has frame offsets, which cannot be read. Export without.")

    layout = envi.gen_params({"byte order": 0} | header)
    shape, order = (
        (layout.nrows, layout.ncols, layout.nbands),
        _ORDERS[header["interleave"].lower()],
    )
    data = raw_array(data_path, layout.offset, shape, np.dtype(layout.dtype), order).bands_last(2)
    listed = [value for value in np.atleast_1d(header.get("wavelength", [])) if value]
    wavelengths = in_nm(listed, header.get("wavelength units", "")) if listed else None
    cube = Cube(data, wavelengths, divisor=float(header.get("source divisor", 1)))
    cube = cube.masked(float(header.get("data ignore value", "nan")))
    if header.get("quantity") in QUANTITIES:
        cube = dataclasses.replace(cube, quantity=header["quantity"])
    if "reflectance scale factor" in header:
        cube = cube.divided(float(header["reflectance scale factor"]))
        cube = dataclasses.replace(cube, quantity="reflectance")
    return cube


def write_envi(path: Path, cube: Cube, interleave: str = "bsq") -> None:
    """Writes both files. The header goes last, so it never describes other data."""
    header_path, data_path = envi_files(path)
    for other in (_existing([name]) for name in _data_names(header_path)):
        if other.is_file() and (
            other != data_path
            or envi_files(other)[0] not in (header_path, other.with_suffix(".hdr"))
        ):
            raise InputError(
                f"The header of {path} would be taken for that of {other}. Use another name."
            )
    height, width, bands = cube.data.shape
    wider = {"float16": "float32", "int8": "int16"}  # ENVI has neither.
    dtype = np.dtype(wider.get(cube.data.dtype.name, cube.data.dtype.name)).newbyteorder("<")
    code = next(k for k, v in envi.envi_to_dtype.items() if np.dtype(v).name == dtype.name)
    header = {"lines": height, "samples": width, "bands": bands, "header offset": 0}
    text: dict[str, Any] = {"data type": code, "interleave": interleave, "byte order": 0}
    text |= {"quantity": cube.quantity, "source divisor": cube.divisor}
    if cube.wavelengths is not None:
        text |= {"wavelength units": "Nanometers", "wavelength": cube.wavelengths.tolist()}

    with replacing(header_path) as new_header, replacing(data_path) as new_data:
        with new_data.open("wb") as file:
            for start, block in cube.blocks():
                nested = np.ascontiguousarray(block.transpose(_ORDERS[interleave]), dtype)
                if interleave != "bsq":
                    file.write(nested.data)
                    continue
                for band, plane in enumerate(nested):
                    file.seek((band * height + start) * width * dtype.itemsize)
                    file.write(plane.data)
        envi.write_envi_header(str(new_header), header | text)
        header_path.unlink(missing_ok=True)


def _read_header(path: Path) -> dict[str, Any]:
    # Vendors save in many encodings, but all that is needed is ASCII. The parser takes only a path.
    text = path.read_text(encoding="utf-8-sig", errors="replace").encode("ascii", "replace")
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        (copy := Path(folder, "copy.hdr")).write_bytes(text)
        try:
            return envi.read_envi_header(str(copy))
        except envi.EnviException as error:
            raise InputError(f"{path} is truncated or no ENVI header. Copy it again.") from error


def _data_names(header: Path) -> list[Path]:
    return [header.with_suffix(suffix) for suffix in ("", *DATA_SUFFIXES)]


def _existing(candidates: list[Path]) -> Path:
    """Returns the first that is a file, with its suffix in either case, or else the last."""
    spellings = (p for c in candidates for p in (c, c.with_suffix(c.suffix.upper())))
    return next((path for path in spellings if path.is_file()), candidates[-1])
