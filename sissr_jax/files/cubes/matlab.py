"""MATLAB files: v5 (which MATLAB also calls v6 and v7) and the HDF5-based v7.3."""

import functools
import io
import struct
import warnings
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import h5py
import numpy as np
import scipy.io

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.files.cubes.array_tree import ArrayTree
from sissr_jax.files.cubes.hdf5 import attribute, attribute_text, checked_file, new_file
from sissr_jax.files.cubes.lazy_arrays import Dimension, Hints, LazyArray
from sissr_jax.files.cubes.metadata import metadata_fields
from sissr_jax.files.cubes.named_arrays import find_cube

V5_BYTES = 2**31 - 2**10
_BANDS_LAST = (Dimension("y"), Dimension("x"), Dimension("band"))
_HEIGHT = "n?(rows?|lines?)|height|h|nl|nr"
_WIDTH = "n?(col(umn)?s?|samples?)|width|w|nc"
_CLASSES = {"float64": "double", "float32": "single"}
_HEADER = b"MATLAB 7.3 MAT-file, Created by: sissr HDF5 schema 1.00 .".ljust(116) + bytes(8)
_VERSION_AND_ORDER = b"\x00\x02IM"

_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CHAR, _SPARSE, _UINT64, _COMPLEX = 4, 5, 15, 0x800


def read(path: Path, hints: Hints) -> Cube:
    arrays = mat_arrays(path)
    if not any(len(array.shape) >= 3 for array in arrays.values()):
        arrays |= _folded(arrays, hints.variable)
    return find_cube(path, arrays, hints)


def mat_arrays(path: Path) -> dict[str, LazyArray]:
    """Returns the numbers and strings in either version. Struct fields are `struct/field`."""
    with path.open("rb") as file:
        start = file.read(520)
    is_hdf5 = b"\x89HDF\r\n\x1a\n" in (start[:8], start[512:])
    return _v73_arrays(path) if is_hdf5 else _v5_arrays(path)


def write(path: Path, cube: Cube, version: str | None = None) -> None:
    # The wavelengths are called `bands`, as NTIRE's tools expect.
    variables = {{"wavelengths": "bands"}.get(k, k): v for k, v in metadata_fields(cube).items()}
    save(path, cube, variables, version)


def save(
    path: Path, cube: Cube, variables: Mapping[str, np.ndarray | str | float], version: str | None
) -> None:
    """Writes the values as `cube`, with the given variables and no other metadata."""
    if cube.data.dtype == np.float16:
        cube = cube.mapped(lambda x: x.astype(np.float32))
    fits_v5 = np.prod(cube.data.shape, dtype=float) * cube.data.dtype.itemsize < V5_BYTES
    if version == "5" and not fits_v5:
        raise InputError("A v5 .mat file is limited to 2 GiB. Pass --mat-version 7.3.")
    if fits_v5 and version != "7.3":
        with path.open("wb") as file:
            scipy.io.savemat(file, {**variables, "cube": cube.loaded().data})
    else:
        _write_v73(path, cube, variables)


def _folded(arrays: Mapping[str, LazyArray], variable: str | None) -> dict[str, LazyArray]:
    """Reshapes matrices with one spectrum per pixel into cubes, if the image size is stored."""

    def fold(matrix: LazyArray, height: int, width: int) -> np.ndarray:
        values = matrix.read(())
        spectra = values.T if matrix.shape[1] == height * width else values
        return spectra.reshape((height, width, -1), order="F")  # As MATLAB's `reshape` does.

    cubes = {}
    for name, matrix in arrays.items():
        if len(matrix.shape) != 2 or min(matrix.shape) < 2 or matrix.dtype.kind not in "fiu":
            continue
        tree = ArrayTree(arrays, name, [name])
        sizes = [tree.numbers(tree.nearest(pattern)) for pattern in (_HEIGHT, _WIDTH)]
        if any(size.size != 1 for size in sizes):
            continue
        height, width = (int(size[0]) for size in sizes)
        if height * width in matrix.shape:
            shape = (height, width, matrix.shape[0] * matrix.shape[1] // (height * width))
            load = functools.partial(fold, matrix, height, width)
            cubes[name] = LazyArray.whole(shape, matrix.dtype, load)._replace(axes=_BANDS_LAST)
    # Unmixing benchmarks call the observations Y or V, and may have abundances beside them.
    observed = {name: cube for name, cube in cubes.items() if name in ("Y", "V") and not variable}
    return observed or cubes


def _v73_arrays(path: Path) -> dict[str, LazyArray]:
    """Reads v7.3, which is HDF5 with reversed axes and a MATLAB class on each data set."""
    arrays = {}

    def values(name: str, index: tuple[slice, ...]) -> np.ndarray:
        with h5py.File(path) as file:
            return np.transpose(file[name][index[::-1]])

    def text(name: str) -> np.ndarray:
        return np.array(["".join(map(chr, row)) for row in np.atleast_2d(values(name, ()))])

    def visit(name: str, node: h5py.HLObject) -> None:
        is_array = isinstance(node, h5py.Dataset) and node.shape is not None
        if not is_array or name.startswith("#") or attribute(node, "MATLAB_empty").any():
            return
        if attribute_text(node, "MATLAB_class") == ["char"]:
            arrays[name] = LazyArray.whole(node.shape, "U", functools.partial(text, name))
        elif node.dtype.kind != "O":
            arrays[name] = LazyArray(node.shape[::-1], node.dtype, functools.partial(values, name))

    with checked_file(path) as file:
        file.visititems(visit)
    return arrays


def _write_v73(path: Path, cube: Cube, variables: Mapping[str, np.ndarray | str | float]) -> None:
    height, width, bands = cube.data.shape
    with new_file(path, user_block=512) as (file, disk):
        for name, value in variables.items():
            if isinstance(value, str):
                file[name] = np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None]
                file[name].attrs["MATLAB_class"] = np.bytes_("char")
                file[name].attrs["MATLAB_int_decode"] = np.int32(2)
            else:
                file[name] = np.reshape(value, (-1, 1))
                _name_class(file[name])
        chunks = (1, width, min(height, 32))
        data = file.create_dataset("cube", (bands, width, height), cube.data.dtype, chunks=chunks)
        _name_class(data)
        for start, block in cube.blocks():
            data[..., start : start + len(block)] = block.T
            disk.check()
    with path.open("r+b") as start_of_file:
        start_of_file.write(_HEADER + _VERSION_AND_ORDER)


def _name_class(data: h5py.Dataset) -> None:
    data.attrs["MATLAB_class"] = np.bytes_(_CLASSES.get(data.dtype.name, data.dtype.name))


def _v5_arrays(path: Path) -> dict[str, LazyArray]:
    def load(name: str) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):
            value = scipy.io.loadmat(path, variable_names=[name])[name]
        if value.dtype.kind == "c":
            raise InputError(f"{name} in {path} is complex. Save its magnitude or its real part.")
        return value

    with path.open("rb") as file:
        if order := {b"IM": "<", b"MI": ">"}.get(file.read(128)[126:]):
            _check_elements(file, path.stat().st_size, order)
    arrays: dict[str, LazyArray] = {}
    for name, shape, kind in scipy.io.whosmat(path):
        if kind == "struct":
            arrays |= dict(_fields(name, load(name)))
        elif kind in ("char", "double", "single", "logical") or "int" in kind:
            dtype = {"char": "U", "logical": "bool"}.get(kind, kind)
            arrays[name] = LazyArray.whole(shape, dtype, functools.partial(load, name))
    return arrays


def _fields(name: str, value: np.ndarray) -> Iterator[tuple[str, LazyArray]]:
    if not value.dtype.names:
        yield name, LazyArray.of(value)
        return
    for number, record in enumerate(value.flat, 1):
        owner = name if value.size == 1 else f"{name}({number})"
        for field in value.dtype.names:
            if isinstance(record[field], np.ndarray):
                yield from _fields(f"{owner}/{field}", record[field])


def _check_elements(file: IO[bytes], end: int, order: str) -> list[int]:
    """Checks the arrays among the elements up to `end`, and returns the elements' types.

    SciPy looks up an element's type without a check, and crashes on a damaged one.
    """
    types = []
    while file.tell() < end and len(tag := file.read(8)) == 8:
        kind, size = struct.unpack(f"{order}II", tag)
        if kind >> 16:  # A small element, whose data is inside its tag.
            kind, size = kind & 0xFFFF, 0
        after = file.tell() + size
        if kind == _COMPRESSED:
            start = zlib.decompressobj().decompress(file.read(min(size, 2**16)), 2**20)
            _check_elements(io.BytesIO(start), len(start), order)
        elif kind == _MATRIX and size:
            _check_array(file, after, order)
        types.append(kind)
        file.seek(after if kind == _COMPRESSED else after + -size % 8)
    return types


def _check_array(file: IO[bytes], end: int, order: str) -> None:
    start, flags = file.tell(), file.read(24)
    if len(flags) < 24:
        return
    _, _, bits, _, shape_type, shape_bytes = struct.unpack(f"{order}6I", flags)
    kind = bits & 0xFF
    if kind <= _UINT64:
        if shape_type not in _PLAIN_TYPES or not 8 <= shape_bytes <= 128:
            raise ValueError("an array has no shape")
        shape = np.frombuffer(file.read(shape_bytes), f"{order}u4")
        if kind <= _CHAR and np.prod(shape, dtype=float) > end - start:  # A cell, struct or text.
            raise ValueError("an array has more elements than bytes")
    file.seek(start + 16)
    types = _check_elements(file, end, order)
    if not _CHAR <= kind <= _UINT64:
        return
    expected = (5 if kind == _SPARSE else 3) + bool(bits & _COMPLEX)  # With its shape and name.
    # SciPy would read the following bytes in place of a missing part.
    runs_on = file.tell() >= end and len(types) < expected and file.read(1)
    if runs_on or not _PLAIN_TYPES.issuperset(types):
        raise ValueError("an array has parts of an unknown type")
