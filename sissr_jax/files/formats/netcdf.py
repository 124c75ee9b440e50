"""NetCDF: version 4, which is HDF5, and the classic format."""

import functools
import warnings
from pathlib import Path

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.cube import Cube
from sissr_jax.files.formats.arrays import find_cube
from sissr_jax.files.formats.stored import Axis, Hints, LazyArray

_UNWRITTEN = 9.969209968386869e36  # What the library fills floats with, unless told otherwise.


def read(path: Path, hints: Hints) -> Cube:
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"CDF\x05":
        raise InputError(f"{path} is CDF-5, which cannot be read. Convert it: nccopy -k nc4.")
    if signature.startswith(b"CDF"):
        arrays = _classic_arrays(path)
    else:
        from sissr_jax.files.formats.hdf5 import hdf5_arrays

        arrays = hdf5_arrays(path)
    for name, array in list(arrays.items()):
        if array.dtype.kind == "f" and len(array.shape) >= 3:
            arrays.setdefault(f"{name}/_FillValue", LazyArray.of(_UNWRITTEN))
    return find_cube(path, arrays, hints)


def _classic_arrays(path: Path) -> dict[str, LazyArray]:
    from scipy.io import netcdf_file

    def values(name: str, index: tuple[slice, ...]) -> np.ndarray:
        with netcdf_file(path, mmap=True) as file:
            return np.array(file.variables[name].data[index])

    # The library warns if it is closed while an error still refers to its memory map.
    with warnings.catch_warnings(action="ignore"), netcdf_file(path, mmap=True) as file:
        arrays = {key: LazyArray.of(value) for key, value in file._attributes.items()}
        for name, variable in file.variables.items():
            axes = tuple(Axis(dimension, dimension) for dimension in variable.dimensions)
            load = functools.partial(values, name)
            arrays[name] = LazyArray(variable.shape, variable.data.dtype, load, axes)
            for key, value in variable._attributes.items():
                arrays[f"{name}/{key}"] = LazyArray.of(value)
    return arrays
