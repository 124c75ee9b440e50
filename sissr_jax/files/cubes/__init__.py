"""Reads and writes spectral cubes. A path's suffix selects the format."""

import dataclasses
import importlib
import os
import re
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.cube import MAX_VALUES_ON_DISK, Cube, Rows, check_size
from sissr_jax.errors import InputError, unknown
from sissr_jax.files.atomic import refuse_outputs, replacing
from sissr_jax.files.cubes.envi_header import DATA_SUFFIXES, envi_files
from sissr_jax.files.cubes.gdal_metadata import mask_file, sidecar, world_file
from sissr_jax.files.cubes.lazy_arrays import Hints
from sissr_jax.files.damage import reading
from sissr_jax.files.wavelengths import parse_grid
from sissr_jax.physics.bands import describe, same_bands

FORMATS = {
    ".mat": "matlab",
    ".npy": "numpy_files",
    ".npz": "numpy_files",
    ".exr": "exr",
    **dict.fromkeys((".h5", ".hdf5", ".he5", ".nc", ".nc4"), "hdf5"),
    **dict.fromkeys((".tif", ".tiff"), "tiff"),
    **dict.fromkeys((".hdr", *DATA_SUFFIXES), "envi"),
}
"""The module that handles each suffix. It is imported on first use, since its library is slow."""

READ_ONLY = (".nc", ".nc4")

_HDF5 = (".h5", ".hdf5", ".he5", ".nc", ".nc4")
_SUPPORTED = {  # The first bytes of each format, its name and its suffixes.
    rb"II[*+]\0|MM\0[*+]": ("TIFF", (".tif", ".tiff")),
    rb"\x89HDF": ("HDF5", (*_HDF5, ".mat")),
    rb"CDF[\x01\x02\x05]": ("NetCDF", (".nc", *_HDF5)),
    rb"MATLAB 5": ("MATLAB", (".mat",)),
    rb"\x93NUMPY": ("NumPy", (".npy",)),
    rb"v/1\x01": ("OpenEXR", (".exr",)),
    rb"PK\x03\x04.{26}[\w./-]+\.npy": ("NumPy archive", (".npz",)),
}
_PHOTO = "Run `sissr reconstruct` to get a cube from a photo, or pass a folder of band images."
_GDAL = "That format is not supported. Convert it with `gdal_translate -of ENVI`."
_SAVE = "That format is not supported. Save the cube as .mat, .npz, .h5, TIFF or ENVI."
_FETCH = "Download the data again."
_UNSUPPORTED = {
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0{4}|....ftyp|IIU\0|P[56]\s": (
        f"an image, not a cube. {_PHOTO}"
    ),
    rb"#\?(RADIANCE|RGBE)": "a Radiance picture, not an ENVI header. Pass a spectral cube.",
    rb"\x0e\x03\x13\x01": f"an HDF4 file. {_GDAL}",
    rb"EHFA_HEADER_TAG": f"an ERDAS Imagine file. {_GDAL}",
    rb"\0\0\0\x0cjP  ": f"a JPEG 2000 file. {_GDAL}",
    rb"SIMPLE  =": f"a FITS file. {_GDAL}",
    rb"PDS_VERSION_ID|Object = IsisCube": f"a PDS or ISIS file. {_GDAL}",
    rb"\x5c\x01\0\0|\0\0\x01\x5c": f"an Analyze or NIfTI file. {_SAVE}",
    rb"# Created by Octave|Octave-1-": "in Octave's own format. Save it with `save -v7`.",
    rb"\x80[\x04\x05]\x95.{4}\0{4}": f"a pickle. {_SAVE}",
    rb"PK\x03\x04.{26}[^\0]*data\.pkl": f"a PyTorch file. {_SAVE}",
    rb"##TITLE": "a JCAMP-DX spectrum, not a cube. Pass a spectral image.",
    rb"PK\x03\x04|\x1f\x8b\x08|7z\xbc\xaf|Rar!": "an archive, not a cube. Unpack it first.",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the data with `git lfs pull`.",
    rb"(?i:\s*<(!doctype )?html)": f"a web page, not a cube. {_FETCH}",
    rb"\Z": f"truncated to an empty file. {_FETCH}",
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
        variable: The array to read from a file that contains several.
        band_axis: The stored axis that holds the bands, if the file does not specify it.
        wavelengths: The band centres for a file that has none. Pass all of them, the first and
            the last, or text such as `400:700:10`.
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
    bands: int | None = None,
) -> Cube:
    """Like `read_cube`, but the values stay on disk until their rows are requested.

    `bands` is the expected number of bands, which identifies the band axis if the file does not.
    """
    path = Path(path)
    if band_axis not in (None, *range(-3, 3)):
        raise InputError(f"The band axis must be 0, 1 or 2, not {band_axis}.")
    given = parse_grid(wavelengths) if isinstance(wavelengths, str) else wavelengths
    given = None if given is None else np.asarray(given, float)
    listed = len(given) if given is not None and len(given) > 2 else None
    with reading(path):
        if path.is_file() and not _is_envi_data(path):
            _refuse_other_format(path)
        kind = "envi" if _has_envi_header(path) else _format(path)
        hints = Hints(variable, band_axis, listed or bands, given is not None)
        cube: Cube = _module(kind).read(path, hints)
        check_size(cube.data.shape, MAX_VALUES_ON_DISK)
        if given is not None:
            given = given if listed else np.linspace(given[0], given[-1], cube.data.shape[-1])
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


def as_cube(
    source: Cube | str | os.PathLike[str] | ArrayLike,
    *,
    variable: str | None = None,
    band_axis: int | None = None,
    wavelengths: ArrayLike | None = None,
) -> Cube:
    """Returns a cube for a path (opened with `open_cube`), an array or a cube."""
    if isinstance(source, Cube):
        return source
    if isinstance(source, str | os.PathLike):
        return open_cube(source, variable=variable, band_axis=band_axis, wavelengths=wavelengths)
    grid = parse_grid(wavelengths) if isinstance(wavelengths, str) else wavelengths
    return Cube(np.asarray(source), None if grid is None else np.asarray(grid))


def write_cube(
    path: str | os.PathLike[str],
    cube: Cube,
    *,
    force: bool = False,
    mat_version: str | None = None,
    interleave: str | None = None,
) -> None:
    """Writes a cube atomically. A path without a suffix becomes a folder of band images.

    Args:
        path: Where to write.
        cube: From `read_cube` or `open_cube`, or `Cube(data, wavelengths, quantity)`.
        force: Whether to replace an existing file.
        mat_version: `5` or `7.3`, for .mat. By default it is 5 if that can hold the cube.
        interleave: `bsq`, `bil` or `bip`, for ENVI. By default it is the data file's suffix, or
            else `bsq`.
    """
    path, kind = Path(path), _format(Path(path))
    if mat_version not in (None, "5", "7.3"):
        raise unknown("MATLAB version", mat_version, ("5", "7.3"))
    if interleave not in (None, "bsq", "bil", "bip"):
        raise unknown("interleave", interleave, ("bsq", "bil", "bip"))
    if path.suffix.lower() in READ_ONLY:
        raise InputError(f"Cannot write {path}: NetCDF is supported only for reading. Use .h5.")
    if kind == "envi":
        _module(kind).refuse_unrelated_files(path)
    elif kind == "tiff":
        _module(kind).refuse_sidecar(path)
    refuse_outputs(envi_files(path) if kind == "envi" else [path], [], force)
    if not cube.data.dtype.isnative:
        cube = cube.mapped(lambda x: x.astype(x.dtype.newbyteorder("=")))

    write = _module(kind).write
    if kind == "envi":
        write(path, cube, interleave)
    elif kind == "band_images":
        write(path, cube)
    else:
        options = {"version": mat_version} if kind == "matlab" else {}
        with replacing(path) as partial:
            write(partial, cube, **options)


def cube_files(path: str | os.PathLike[str]) -> list[Path]:
    """Returns the paths of all files that make up a cube, whether or not they exist yet."""
    path = Path(path)
    if path.is_dir():
        return [path, *_module("band_images").parts(path)]
    kind = FORMATS.get(path.suffix.lower())
    if kind == "envi" or _has_envi_header(path):
        return list(envi_files(path))
    beside = (sidecar(path), world_file(path), mask_file(path)) if kind == "tiff" else ()
    return [path, *(file for file in beside if file and file.is_file())]


def _has_envi_header(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() not in FORMATS and envi_files(path)[0].is_file()


def _is_envi_data(path: Path) -> bool:
    """Returns whether a file holds the raw values for a header, and so has no signature."""
    header = envi_files(path)[0]
    if path.suffix.lower() in ("", *DATA_SUFFIXES):
        return header.is_file()
    return _has_envi_header(path) and _module("envi").describes(header, path)


def _format(path: Path) -> str:
    if path.is_dir() or not (path.suffix or path.exists()):
        return "band_images"
    if path.suffix.lower() not in FORMATS:
        raise InputError(
            f"{path} is not in a known cube format. Use .mat, .hdr, .tif, .exr, .h5, .nc, .npz, "
            ".npy or a folder of band images."
        )
    return FORMATS[path.suffix.lower()]


def _module(kind: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{kind}")


def _refuse_other_format(path: Path) -> None:
    """Raises an error if a file's first bytes show a different format than its suffix."""
    with path.open("rb") as file:
        start = file.read(256)
    suffix = path.suffix.lower()
    for pattern, (name, suffixes) in _SUPPORTED.items():
        if re.match(pattern, start, re.DOTALL):
            if name == "TIFF" and suffix not in FORMATS:  # Raw photos are TIFF files too.
                raise InputError(f"{path} is a raw photo, or a TIFF not named .tif. {_PHOTO}")
            if suffix in suffixes:
                return
            raise InputError(f"{path} is in the {name} format. Change its suffix to {suffixes[0]}.")
    if suffix == ".npz" and start.startswith(b"PK"):
        return
    for pattern, cause in _UNSUPPORTED.items():
        if re.match(pattern, start, re.DOTALL):
            raise InputError(f"{path} is {cause}")
