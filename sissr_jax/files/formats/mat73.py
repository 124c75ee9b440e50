"""MATLAB's v7.3 files: HDF5 with the axes in reverse, and a MATLAB class on each data set."""

import functools
from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np

from sissr_jax.files.cube import Cube
from sissr_jax.files.formats.hdf5_guards import attribute, attribute_text, checked_file, new_file
from sissr_jax.files.formats.stored import LazyArray

_CLASSES = {"float64": "double", "float32": "single"}
_HEADER = b"MATLAB 7.3 MAT-file, Created by: sissr HDF5 schema 1.00 .".ljust(116) + bytes(8)
_VERSION_AND_ORDER = b"\x00\x02IM"


def variables(path: Path) -> dict[str, LazyArray]:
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


def save(path: Path, cube: Cube, facts: Mapping[str, np.ndarray | str | float]) -> None:
    height, width, bands = cube.data.shape
    with new_file(path, user_block=512) as (file, disk):
        for name, fact in facts.items():
            if isinstance(fact, str):
                file[name] = np.frombuffer(fact.encode("utf-16-le"), "<u2")[:, None]
                file[name].attrs["MATLAB_class"] = np.bytes_("char")
                file[name].attrs["MATLAB_int_decode"] = np.int32(2)
            else:
                file[name] = np.reshape(fact, (-1, 1))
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
