"""Reads and writes spectral cubes, in the format that a path's suffix names."""

import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.errors import InputError, unknown
from sissr_jax.files.atomic import refuse_outputs, replacing
from sissr_jax.files.cube import MAX_VALUES, Cube, Rows, check_size
from sissr_jax.files.damage import reading
from sissr_jax.files.formats import band_images, envi, exr, hdf5, matlab, numpy_files, tiff
from sissr_jax.files.formats.arrays import Choice
from sissr_jax.files.wavelengths import parse_grid
from sissr_jax.physics.bands import describe, same_bands


class _Format(NamedTuple):
    open: Callable[[Path, Choice], Cube]
    write: Callable[..., None]


_ENVI = _Format(envi.open_envi, envi.write_envi)
_MATLAB = _Format(matlab.open_mat, matlab.write_mat)
_FOLDER = _Format(band_images.open_band_images, band_images.write_band_images)
FORMATS = {
    ".mat": _MATLAB,
    ".npy": _Format(numpy_files.open_npy, numpy_files.write_npy),
    ".npz": _Format(numpy_files.open_npz, numpy_files.write_npz),
    ".exr": _Format(exr.open_exr, exr.write_exr),
    **dict.fromkeys((".h5", ".hdf5", ".he5"), _Format(hdf5.open_hdf5, hdf5.write_hdf5)),
    **dict.fromkeys((".tif", ".tiff"), _Format(tiff.open_tiff, tiff.write_tiff)),
    **dict.fromkeys((".hdr", *envi.DATA_SUFFIXES), _ENVI),
}


def read_cube(
    path: str | os.PathLike[str],
    *,
    variable: str | None = None,
    band_axis: int | None = None,
    wavelengths: ArrayLike | None = None,
) -> Cube:
    """Reads a cube file, or a folder of band images. docs/files.md has the rules of each format.

    Args:
        path: The file or folder.
        variable: Which array to take from a file that holds several.
        band_axis: Which stored axis is the bands, where the file does not say.
        wavelengths: The band centres of a file that has none: all, the first and last, or text
            like `400:700:10`.
    """
    cube = open_cube(path, variable=variable, band_axis=band_axis, wavelengths=wavelengths)
    with reading(Path(path)):
        return cube.loaded()


def open_cube(
    path: str | os.PathLike[str],
    *,
    variable: str | None = None,
    band_axis: int | None = None,
    wavelengths: ArrayLike | None = None,
) -> Cube:
    """Like `read_cube`, but the values stay on disk until rows of them are asked for."""
    path = Path(path)
    if band_axis not in (None, *range(-3, 3)):
        raise InputError(f"The band axis is 0, 1 or 2, not {band_axis}.")
    given = parse_grid(wavelengths) if isinstance(wavelengths, str) else wavelengths
    given = None if given is None else np.asarray(given, float)
    bands = len(given) if given is not None and len(given) > 2 else None
    with reading(path):
        bare_envi = path.is_file() and path.suffix.lower() not in FORMATS
        kind = _ENVI if bare_envi and envi.envi_files(path)[0].is_file() else _format(path)
        cube = kind.open(path, Choice(variable, band_axis, bands))
        check_size(cube.data.shape, MAX_VALUES)
        if given is not None:
            given = given if bands else np.linspace(given[0], given[-1], cube.data.shape[-1])
            if cube.wavelengths is None:
                cube = dataclasses.replace(cube, wavelengths=given)
            elif not same_bands(cube.wavelengths, given):
                raise InputError(
                    f"{path} has {describe(cube.wavelengths)}, not those given. To change them, "
                    "resample it."
                )

    def read(rows: slice, data: Rows = cube.data) -> np.ndarray:
        with reading(path):
            return data[rows]

    return dataclasses.replace(cube, data=Rows(cube.data.shape, cube.data.dtype, read))


def write_cube(
    path: str | os.PathLike[str],
    cube: Cube,
    *,
    force: bool = False,
    mat_version: str | None = None,
    interleave: str = "bsq",
) -> None:
    """Writes a cube, wholly or not at all. A path without a suffix becomes a folder of bands.

    Args:
        path: Where to write.
        cube: From `read_cube` or `open_cube`, or `Cube(data, wavelengths, quantity)`.
        force: Whether to replace what is there.
        mat_version: `5` or `7.3`, for .mat. By default it is 5 if that can hold the cube.
        interleave: `bsq`, `bil` or `bip`, for ENVI.
    """
    path, kind = Path(path), _format(Path(path))
    if mat_version not in (None, "5", "7.3"):
        raise unknown("MATLAB version", mat_version, ("5", "7.3"))
    if interleave not in ("bsq", "bil", "bip"):
        raise unknown("interleave", interleave, ("bsq", "bil", "bip"))
    refuse_outputs(envi.envi_files(path) if kind is _ENVI else [path], [], force)
    if not cube.data.dtype.isnative:
        cube = cube.mapped(lambda x: x.astype(x.dtype.newbyteorder("=")))

    if kind is _ENVI:
        kind.write(path, cube, interleave)
    elif kind is _FOLDER:
        kind.write(path, cube)
    else:
        write = (
            functools.partial(kind.write, version=mat_version) if kind is _MATLAB else kind.write
        )
        with replacing(path) as partial:
            write(partial, cube)


def cube_files(path: str | os.PathLike[str]) -> list[Path]:
    """Returns every file that makes up the cube at a path, written yet or not."""
    path = Path(path)
    if path.is_dir():
        return [path, *sorted(path.iterdir())]
    if FORMATS.get(path.suffix.lower()) is _ENVI:
        return list(envi.envi_files(path))
    return [path]


def _format(path: Path) -> _Format:
    if path.is_dir() or not (path.suffix or path.exists()):
        return _FOLDER
    if path.suffix.lower() not in FORMATS:
        raise InputError(
            f"{path} is not in a known cube format. Use .mat, .hdr, .tif, .exr, .h5, .npz, .npy or "
            "a folder of band images."
        )
    return FORMATS[path.suffix.lower()]
