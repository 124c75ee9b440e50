"""ENVI cubes, which consist of a text header and a file of raw values."""

import dataclasses
import logging
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.files.atomic import replacing
from sissr_jax.files.cubes.envi_header import (
    DATA_TYPES,
    apply_header,
    data_files,
    envi_files,
    header_fields,
    numbers,
    read_header,
)
from sissr_jax.files.cubes.lazy_arrays import Hints, planes, raw_array

logger = logging.getLogger(__name__)

_ORDERS = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
_REQUIRED = ("lines", "samples", "bands", "data type", "interleave")


@dataclasses.dataclass(frozen=True)
class _Layout:
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int

    @property
    def size(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize


def read(path: Path, hints: Hints) -> Cube:
    header_path, data_path = envi_files(path)
    if not header_path.is_file():
        raise InputError(f"{path} needs a header, such as {header_path.name}, in the same folder.")
    header = read_header(header_path)
    if not data_path.is_file():
        if header.get("file type", "").upper() == "TIFF":
            raise InputError(f"{path} describes a TIFF file. Pass that file instead.")
        raise InputError(f"{path} needs a data file, such as {data_path.name}, in the same folder.")
    layout = _layout(header_path, header)
    fitting = [file for file in data_files(header_path) if file.stat().st_size == layout.size]
    if fitting and path == header_path:
        data_path = fitting[0]
    elif fitting and data_path.stat().st_size != layout.size:
        raise InputError(
            f"{path} is not the cube that {header_path.name} describes. Pass {fitting[0].name}."
        )
    _check_surplus(data_path, layout, "header offset" in header)
    order = _ORDERS[header["interleave"].lower()]
    data = raw_array(data_path, layout.offset, layout.shape, layout.dtype, order)
    return apply_header(Cube(data.bands_last(2)), header, data_path, hints.variable)


def refuse_unrelated_files(path: Path) -> None:
    """Raises an error if the header or data file would replace or pair up with another file."""
    header, data = envi_files(path)
    for other in data_files(header):
        if other != data or envi_files(other)[0] not in (header, other.with_suffix(".hdr")):
            raise InputError(
                f"The header of {path} would be mistaken for that of {other}. Use another name."
            )
    unnamed = data if path == header else header
    if unnamed.exists() and not describes(header, data):
        raise InputError(
            f"{unnamed} does not belong to {path}, but would be replaced or read with it. Move it, "
            "or use another name."
        )


def write(path: Path, cube: Cube, interleave: str | None = None) -> None:
    """Writes the data file and then the header, so that a header never describes other data."""
    header_path, data_path = envi_files(path)
    by_suffix = data_path.suffix.lower()[1:]
    if by_suffix in _ORDERS and interleave not in (None, by_suffix):
        raise InputError(f"{data_path} would hold {interleave}. Use .{interleave} or .img.")
    interleave = by_suffix if by_suffix in _ORDERS else interleave or "bsq"
    height, width, bands = cube.data.shape
    wider = {"float16": "float32", "int8": "int16"}  # ENVI has neither.
    dtype = np.dtype(wider.get(cube.data.dtype.name, cube.data.dtype.name)).newbyteorder("<")
    code = next(code for code, name in DATA_TYPES.items() if name == dtype.str[1:])
    fields: dict[str, object] = {
        "samples": width,
        "lines": height,
        "bands": bands,
        "header offset": 0,
    }
    fields |= {"file type": "ENVI Standard", "data type": code, "interleave": interleave}
    fields |= {"byte order": 0, **header_fields(cube)}
    text = "ENVI\n" + "".join(f"{key} = {value}\n" for key, value in fields.items())

    with replacing(header_path) as new_header:
        new_header.write_text(text, encoding="utf-8")
        with replacing(data_path) as new_data:
            _write_values(new_data, cube, dtype, interleave)
            header_path.unlink(missing_ok=True)


def _write_values(path: Path, cube: Cube, dtype: np.dtype, interleave: str) -> None:
    """Writes each block in a thread while the next one is read or computed."""
    height, width, _ = cube.data.shape

    def put(start: int, block: np.ndarray) -> None:
        if interleave != "bsq":
            file.write(np.ascontiguousarray(block.transpose(_ORDERS[interleave]), dtype).data)
            return
        for band, plane in enumerate(planes(block, dtype)):
            file.seek((band * height + start) * width * dtype.itemsize)
            file.write(plane.data)

    with path.open("wb") as file, ThreadPoolExecutor(1) as writer:
        written = writer.submit(lambda: None)
        for start, block in cube.blocks():
            written.result()
            written = writer.submit(put, start, block)
        written.result()


def _layout(path: Path, header: Mapping[str, str]) -> _Layout:
    if missing := [key for key in _REQUIRED if key not in header]:
        raise InputError(f"{path} lacks the key '{missing[0]}'. Add it.")
    allowed = {"interleave": [*_ORDERS], "data type": [*DATA_TYPES], "byte order": ["0", "1"]}
    for key, known in allowed.items():
        if header.get(key, "0").lower() not in known:
            raise InputError(f"{path} has '{key} = {header[key]}'. Use {', '.join(known)}.")
    for key in ("major frame offsets", "minor frame offsets", "file compression"):
        if numbers(header, key).any():
            raise InputError(f"{path} has unsupported {key}. Export it without that option.")
    shape = tuple(int(header[key]) for key in ("lines", "samples", "bands"))
    order = ">" if header.get("byte order") == "1" else "<"
    dtype = np.dtype(order + DATA_TYPES[header["data type"]])
    return _Layout(shape, dtype, int(header.get("header offset", 0)))


def _check_surplus(path: Path, layout: _Layout, offset_is_declared: bool) -> None:
    """Accepts padding or a trailer after the values, unless it suggests a wrong header."""
    surplus = path.stat().st_size - layout.size
    if surplus <= 0 or min(layout.shape) < 1:
        return
    with path.open("rb") as file:
        file.seek(layout.size)
        if surplus < min(4096, layout.size) and not any(file.read()):
            return
    values = layout.size - layout.offset
    whole_slices = any(surplus % (values // length) == 0 for length in layout.shape)
    if whole_slices or surplus >= values or not offset_is_declared:
        raise InputError(
            f"{path} has {layout.size + surplus:,} bytes, but its header declares {layout.size:,}. "
            "Fix the header's data type, lines, samples, bands or header offset."
        )
    logger.warning("Ignoring the last %d bytes of %s, which its header omits.", surplus, path)


def describes(header: Path, data: Path) -> bool:
    """Returns whether a data file has the size that a header declares."""
    try:
        return _layout(header, read_header(header)).size == data.stat().st_size
    except (FileNotFoundError, ValueError):
        return False
