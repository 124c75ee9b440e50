"""HDF5."""

import functools
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sissr_jax.files.cube import Cube
from sissr_jax.files.formats.arrays import Choice, Stored, facts, find_cube


def open_hdf5(path: Path, choice: Choice) -> Cube:
    return find_cube(path, hdf5_arrays(path), choice)


def hdf5_arrays(path: Path, *, matlab: bool = False) -> dict[str, Stored]:
    """Returns the data sets and attributes of a file. MATLAB's axes are stored in reverse."""
    arrays: dict[str, Stored] = {}

    def read(name: str, index: tuple[slice, ...]) -> np.ndarray:
        with h5py.File(path) as file:
            if not matlab:
                return np.asarray(file[name][index])
            values = np.transpose(file[name][index[::-1]])
            is_text = file[name].attrs.get("MATLAB_class") == b"char"
        return np.array("".join(map(chr, values.flat))) if is_text else values

    def visit(name: str, node: Any) -> None:
        for key in () if matlab else node.attrs:
            value = np.asarray(node.attrs[key])
            arrays[f"{name}/{key}"] = Stored(value.shape, value.dtype, value.__getitem__)
        if isinstance(node, h5py.Dataset) and node.shape is not None and not name.startswith("#"):
            shape = node.shape[::-1] if matlab else node.shape
            arrays[name] = Stored(shape, node.dtype, functools.partial(read, name))

    with h5py.File(path) as file:
        visit("", file)
        file.visititems(visit)
    return arrays


def write_hdf5(path: Path, cube: Cube) -> None:
    with h5py.File(path, "w") as file:
        data = file.create_dataset("cube", cube.data.shape, cube.data.dtype)
        for start, block in cube.blocks():
            data[start : start + len(block)] = block
        stored = facts(cube)
        if "wavelengths" in stored:
            file["wavelengths"] = stored.pop("wavelengths")
        data.attrs.update(stored)
