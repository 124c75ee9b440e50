"""Reads spectral cubes."""

import dataclasses
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from sissr_jax.errors import InputError

_WAVELENGTH_NAMES = ("wavelengths", "bands", "band")
# What the libraries raise for a file that is cut short or is something else.
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    TypeError,
    IndexError,
    NotImplementedError,
    zlib.error,
    zipfile.BadZipFile,
    scipy.io.matlab.MatReadError,
)


@dataclasses.dataclass(frozen=True)
class Cube:
    """A spectral image.

    Attributes:
        data: The values as stored, of shape (height, width, bands).
        wavelengths: The band centres in nm, or None if the file does not give them.
    """

    data: np.ndarray
    wavelengths: np.ndarray | None = None


def read_cube(path: str | os.PathLike[str]) -> Cube:
    """Reads a .mat (v5 or v7.3), .npy or .npz file. Values are never rescaled.

    The cube is the array called `cube`, or else the only one with three axes.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    if (read := _READERS.get(path.suffix.lower())) is None:
        raise InputError(f"{path} is not in a known cube format. Use {', '.join(_READERS)}.")
    try:
        arrays = read(path)
    except _DAMAGE as error:
        raise InputError(
            f"{path} is truncated or damaged ({error}). Copy or download it again."
        ) from error
    data = _find_cube(path, arrays)
    return Cube(data, _find_wavelengths(path, arrays, data.shape))


def _read_mat(path: Path) -> Mapping[str, Any]:
    if not h5py.is_hdf5(path):
        return scipy.io.loadmat(path)
    with h5py.File(path) as file:  # MATLAB is column-major, so HDF5 shows the axes reversed.
        return {k: np.transpose(v[()]) for k, v in file.items() if isinstance(v, h5py.Dataset)}


def _read_npz(path: Path) -> Mapping[str, Any]:
    with np.load(path) as file:
        return dict(file)


_READERS: dict[str, Callable[[Path], Mapping[str, Any]]] = {
    ".mat": _read_mat,
    ".npy": lambda path: {"cube": np.load(path)},
    ".npz": _read_npz,
}


def _find_cube(path: Path, arrays: Mapping[str, Any]) -> np.ndarray:
    cubes = {k: v for k, v in arrays.items() if _is_numeric(v) and v.ndim == 3 and v.size}
    if not cubes:
        raise InputError(f"{path} holds no cube. Save an array of shape (height, width, bands).")
    if "cube" not in cubes and len(cubes) > 1:
        raise InputError(
            f"{path} holds several cubes: {', '.join(cubes)}. Call one of them 'cube'."
        )
    data = cubes.get("cube", next(iter(cubes.values())))
    return np.ascontiguousarray(data, data.dtype.newbyteorder("="))


def _find_wavelengths(
    path: Path, arrays: Mapping[str, Any], shape: tuple[int, ...]
) -> np.ndarray | None:
    name = next((name for name in _WAVELENGTH_NAMES if _is_numeric(arrays.get(name))), None)
    if name is None:
        return None
    if arrays[name].size != shape[-1]:
        raise InputError(
            f"{path} lists {arrays[name].size} wavelengths in {name!r} for a cube of shape "
            f"{shape}. Save the cube as (height, width, bands)."
        )
    return arrays[name].astype(float).ravel()


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiu"
