"""MATLAB files: v5 (which MATLAB also calls v6 and v7) and the HDF5-based v7.3."""

import functools
from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import scipy.io

from sissr_jax.errors import InputError
from sissr_jax.files.cube import Cube
from sissr_jax.files.formats.arrays import Choice, Stored, facts, find_cube
from sissr_jax.files.formats.hdf5 import hdf5_arrays

_CLASSES = {"float64": "double", "float32": "single"}


def open_mat(path: Path, choice: Choice) -> Cube:
    return find_cube(path, mat_arrays(path), choice)


def mat_arrays(path: Path) -> dict[str, Stored]:
    """Returns the numeric and text variables of either flavour."""
    if h5py.is_hdf5(path):
        return hdf5_arrays(path, matlab=True)

    def load(name: str) -> np.ndarray:
        return scipy.io.loadmat(path, variable_names=[name])[name]

    return {
        name: Stored.whole(shape, "U" if kind == "char" else kind, functools.partial(load, name))
        for name, shape, kind in scipy.io.whosmat(path)
        if kind in ("char", *_CLASSES.values()) or "int" in kind
    }


def write_mat(path: Path, cube: Cube, version: str | None = None) -> None:
    # The wavelengths are called `bands`, as NTIRE's tools expect.
    variables = {{"wavelengths": "bands"}.get(k, k): v for k, v in facts(cube).items()}
    dtype = np.dtype(np.float32) if cube.data.dtype == np.float16 else cube.data.dtype
    fits_v5 = np.prod(cube.data.shape, dtype=float) * dtype.itemsize < 2**31 - 2**10
    if version == "5" and not fits_v5:
        raise InputError("A v5 .mat file holds under 2 GiB. Use --mat-version 7.3.")
    if version != "7.3" and fits_v5:
        scipy.io.savemat(path, variables | {"cube": cube.loaded().data.astype(dtype, copy=False)})
        return

    hdf5storage.savemat(str(path), variables, store_python_metadata=False, truncate_existing=True)
    height, width, bands = cube.data.shape
    with h5py.File(path, "r+") as file:
        chunks = (1, width, min(height, 32))
        data = file.create_dataset("cube", (bands, width, height), dtype, chunks=chunks)
        data.attrs["MATLAB_class"] = np.bytes_(_CLASSES.get(dtype.name, dtype.name))
        for start, block in cube.blocks():
            data[..., start : start + len(block)] = block.T
