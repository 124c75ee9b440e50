"""NumPy's .npy and .npz files. Nothing is ever unpickled."""

import dataclasses
import functools
import math
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from sissr_jax.cube import Cube
from sissr_jax.files.cubes.lazy_arrays import Hints, LazyArray, kept_axes, raw_array
from sissr_jax.files.cubes.metadata import metadata_fields
from sissr_jax.files.cubes.named_arrays import find_cube


def read(path: Path, hints: Hints) -> Cube:
    if path.suffix.lower() == ".npz":
        return find_cube(path, npz_arrays(path), hints)
    with path.open("rb") as file:
        shape, fortran, dtype = _header(file)
        offset = file.tell()
    shape = tuple(shape[axis] for axis in kept_axes(shape))
    arrays = {}
    if len(shape) == 3 and dtype.kind in "fiu":
        arrays["cube"] = raw_array(path, offset, shape, dtype, (2, 1, 0) if fortran else (0, 1, 2))
    return find_cube(path, arrays, dataclasses.replace(hints, variable=None))


def npz_arrays(path: Path) -> dict[str, LazyArray]:
    """Returns the arrays of an .npz file that hold no Python objects."""

    def load(name: str) -> np.ndarray:
        with np.load(path, allow_pickle=False) as file:
            return file[name]

    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                continue
            with archive.open(member) as file:
                shape, _, dtype = _header(file)
            if dtype.hasobject:
                continue
            if (needed := math.prod(shape) * dtype.itemsize) > member.file_size:
                raise EOFError(f"{member.filename} has {member.file_size:,} of {needed:,} bytes")
            name = member.filename.removesuffix(".npy")
            arrays[name] = LazyArray.whole(shape, dtype, functools.partial(load, name))
    return arrays


def write(path: Path, cube: Cube) -> None:
    if path.suffix.lower() == ".npy":
        with path.open("wb") as file:
            _stream(file, cube)
        return
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in metadata_fields(cube).items():
            with archive.open(f"{name}.npy", "w") as member:
                npy.write_array(member, np.asarray(value))
        with archive.open("cube.npy", "w", force_zip64=True) as member:
            _stream(member, cube)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)


def _stream(file: IO[bytes], cube: Cube) -> None:
    header = {"descr": cube.data.dtype.str, "fortran_order": False, "shape": cube.data.shape}
    npy.write_array_header_1_0(file, header)
    for _, block in cube.blocks():
        file.write(block.tobytes())
