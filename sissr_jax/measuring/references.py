"""Reads the white and dark references of a scan: frames, line scans or single spectra."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.files.cubes import open_cube
from sissr_jax.files.damage import reading
from sissr_jax.files.tables import split_choice
from sissr_jax.files.tables.spectra import (
    LARGEST_FRACTION,
    SpectraTable,
    read_reflectances,
    read_spectra,
)
from sissr_jax.physics.bands import describe, resample, same_bands

Reference = Cube | str | os.PathLike[str] | ArrayLike

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")


def open_reference(reference: Reference, counts: Cube, **options: Any) -> Cube:
    """Opens a reference with `open_cube`'s options. A line has one row, a spectrum one pixel."""
    if isinstance(reference, Cube):
        return reference
    if not isinstance(reference, str | os.PathLike):
        return Cube(np.array(reference, copy=None, ndmin=3))
    path = Path(reference)
    if split_choice(path)[0].suffix.lower() in _TABLES:
        grid, values = _only_spectrum(path, read_spectra(path))
        if counts.wavelengths is not None and counts.wavelengths[0] > counts.wavelengths[-1]:
            grid, values = grid[::-1], values[::-1]
        return Cube(values[None, None], grid)
    if path.suffix.lower() == ".npy":
        with reading(path):
            array = _line_or_spectrum(path)
            if array is not None:
                return Cube(np.array(array, ndmin=3))
    # A scan often has fewer lines than bands, so its shape alone would suggest the wrong axis.
    return open_cube(path, bands=counts.data.shape[-1], **options)


def check_fit(reference: Cube, counts: Cube, role: str) -> None:
    """Refuses a reference that was not taken with the same columns and bands."""
    lines, columns, bands = reference.data.shape
    _, width, cube_bands = counts.data.shape
    remedy = "Use one taken with the same binning and crop."
    if bands != cube_bands:
        raise InputError(
            f"The {role} reference has {bands} bands, but the cube has {cube_bands}. {remedy}"
        )
    if columns != width and (lines, columns) != (1, 1):
        raise InputError(
            f"The {role} reference is {columns} pixels wide, but the cube is {width}. {remedy}"
        )
    theirs, ours = reference.wavelengths, counts.wavelengths
    if theirs is not None and ours is not None and not same_bands(theirs, ours):
        band = np.abs(theirs - ours).argmax()
        raise InputError(
            f"The {role} reference and the cube differ in wavelength: band {band + 1} is at "
            f"{theirs[band]:g} nm, not {ours[band]:g}. {remedy}"
        )


def on_one_scale(cubes: list[Cube]) -> list[Cube]:
    """Rescales cubes so that all of them have the same divisor."""
    divisors = {cube.divisor for cube in cubes}
    if len(divisors) == 1 or all(cube.quantity == "reflectance" for cube in cubes):
        return cubes
    if divisors >= {2**8 - 1, 2**16 - 1}:
        raise InputError(
            "The cube and its references mix 8-bit and 16-bit images. Save them at one bit depth."
        )
    return [
        cube if _lost_its_divisor(cube) else cube.divided(max(divisors) / cube.divisor)
        for cube in cubes
    ]


def mean_line(scan: Cube) -> Cube:
    """Returns the mean of a scan's lines for each column and band, ignoring NaN."""
    total, known = np.zeros(scan.data.shape[1:]), np.zeros(scan.data.shape[1:], int)
    for _, block in scan.blocks():
        finite = np.isfinite(block)
        total += block.sum(axis=0, dtype=float, where=finite)
        known += finite.sum(axis=0)
    with np.errstate(invalid="ignore"):
        return dataclasses.replace(scan, data=(total / known)[None])


def tile_reflectance(given: str | os.PathLike[str] | ArrayLike, counts: Cube) -> np.ndarray:
    """Returns the white tile's reflectance: one number, or one for each band of the cube."""
    if isinstance(given, str | os.PathLike):
        if counts.wavelengths is None:
            raise InputError(f"To use {given}, the cube needs wavelengths. Pass --wavelengths.")
        grid, values = _only_spectrum(given, read_reflectances(given, counts.wavelengths))
        try:
            given = resample(values, grid, counts.wavelengths)
        except InputError:
            raise InputError(
                f"{given} covers {grid[0]:g}-{grid[-1]:g} nm, but the cube has "
                f"{describe(counts.wavelengths)}. Extend the table, or pass one number."
            ) from None
    reflectance = np.asarray(given, float).ravel()
    if reflectance.size not in (1, counts.data.shape[-1]):
        raise InputError(
            f"The tile's reflectance has {reflectance.size} values. Pass one, or one for each of "
            f"the {counts.data.shape[-1]} bands."
        )
    if not np.all((reflectance > 0) & (reflectance <= LARGEST_FRACTION)):
        raise InputError("The tile's reflectance must be a fraction above 0, such as 0.99.")
    return reflectance


def _only_spectrum(name: object, table: SpectraTable) -> tuple[np.ndarray, np.ndarray]:
    if len(table.values) > 1:
        raise InputError(f"{name} has {len(table.values)} spectra. Keep only the reference's.")
    return table.wavelengths, table.values[0]


def _line_or_spectrum(path: Path) -> np.ndarray | None:
    """Loads an .npy file only if it has fewer than three axes, and so is small."""
    with path.open("rb") as file:
        if np.lib.format.read_magic(file) != (1, 0):
            return None
        shape, _, _ = np.lib.format.read_array_header_1_0(file)
    return np.load(path, allow_pickle=False) if len(shape) < 3 else None


def _lost_its_divisor(cube: Cube) -> bool:
    """Returns whether a cube holds fractions without a recorded divisor, as a table may."""
    if cube.divisor != 1 or cube.data.dtype.kind != "f":
        return False
    return not any((block > LARGEST_FRACTION).any() for _, block in cube.blocks())
