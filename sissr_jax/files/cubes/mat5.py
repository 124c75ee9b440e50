"""MATLAB's v5 files."""

import functools
import io
import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import scipy.io

from sissr_jax.errors import InputError
from sissr_jax.files.cubes.lazy_arrays import LazyArray

_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CHAR, _SPARSE, _UINT64, _COMPLEX = 4, 5, 15, 0x800


def v5_arrays(path: Path) -> dict[str, LazyArray]:
    """Returns the variables, each read when it is asked for."""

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
    """Returns the types of the elements up to `end`, having checked those that are arrays.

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
    # SciPy would take whatever follows for a missing part.
    runs_on = file.tell() >= end and len(types) < expected and file.read(1)
    if runs_on or not _PLAIN_TYPES.issuperset(types):
        raise ValueError("an array has parts of no known type")
