"""Finds the cube, its band axis and its facts in a file of named arrays."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.cube import MAX_BANDS, MAX_VALUES_IN_MEMORY, QUANTITIES, Cube, Rows, check_size
from sissr_jax.files.wavelengths import in_nm
from sissr_jax.physics.bands import VISIBLE

_WAVELENGTH_NAMES = ("wavelengths", "wavelength", "bands", "band", "lambda", "wl", "wvl")


@dataclasses.dataclass(frozen=True)
class Choice:
    """What the user says where a file is ambiguous: its variable, its band axis, its band count."""

    variable: str | None = None
    band_axis: int | None = None
    bands: int | None = None


class Stored(NamedTuple):
    """An array that is still in its file. `read` takes a tuple of slices."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[tuple[slice, ...]], np.ndarray]

    @classmethod
    def whole(cls, shape: tuple[int, ...], dtype: Any, load: Callable[[], np.ndarray]) -> "Stored":
        """For a format that cannot be read in parts: the array is loaded once, on first use."""
        loaded: list[np.ndarray] = []

        def read(index: tuple[slice, ...]) -> np.ndarray:
            if not loaded:
                check_size((*shape, 1), MAX_VALUES_IN_MEMORY)
                loaded.append(load())
            return loaded[0][index]

        return cls(tuple(shape), np.dtype(dtype), read)

    def bands_last(self, axis: int) -> Rows:
        """Returns the array as a cube's rows, with this axis moved to the end."""
        order = [*(other for other in range(3) if other != axis % 3), axis % 3]

        def read(rows: slice) -> np.ndarray:
            index = tuple(rows if other == order[0] else slice(None) for other in range(3))
            return self.read(index).transpose(order)

        return Rows(tuple(self.shape[other] for other in order), self.dtype.newbyteorder("="), read)


def find_cube(path: Path, arrays: Mapping[str, Stored], choice: Choice) -> Cube:
    """Takes the chosen array, or the one called `cube`, or the only one with three axes."""
    cubes = [k for k, v in arrays.items() if len(v.shape) == 3 and v.dtype.kind in "fiu"]
    spectral = [name for name in cubes if arrays[name].shape[-1] != 3] or cubes  # Not an RGB twin.
    if not cubes:
        raise InputError(f"{path} holds no cube. Save an array of shape (height, width, bands).")
    name = choice.variable or ("cube" if "cube" in cubes else spectral[0] * (len(spectral) == 1))
    if name not in cubes:
        raise InputError(f"Choose the cube in {path} with --variable: {', '.join(cubes)}.")

    def nearness(key: str) -> int:
        group = key.rpartition("/")[0]
        return len(group) if not group or f"{name}/".startswith(f"{group}/") else -1

    # In a tree of groups, a fact next to the cube wins over one of the same name further off.
    small = {
        key.rpartition("/")[2].lower(): array
        for key, array in sorted(arrays.items(), key=lambda item: nearness(item[0]))
        if array.dtype.kind in "fiuUS" and np.prod(array.shape, dtype=float) <= MAX_BANDS
    }

    def fact(key: str, default: Any) -> Any:
        return np.ravel(small[key].read(())) if key in small else np.array([default])

    unit, quantity = (
        str(fact(k, "").astype(str)[0]).strip() for k in ("wavelength_units", "quantity")
    )
    lists = (fact(key, 0) for key in _WAVELENGTH_NAMES if key in small)
    grids = (
        in_nm(values, unit) for values in lists if values.dtype.kind in "fiu" and values.size > 1
    )
    wavelengths = next((grid for grid in grids if grid is not None), None)
    axis = choice.band_axis
    if axis is None:
        axis = _band_axis(
            path, arrays[name].shape, choice.bands if wavelengths is None else len(wavelengths)
        )
    quantity = quantity if quantity in QUANTITIES else "unknown"
    return Cube(arrays[name].bands_last(axis), wavelengths, quantity, float(fact("divisor", 1)[0]))


def facts(cube: Cube) -> dict[str, Any]:
    """Returns what is stored beside the values, under the names that `find_cube` reads."""
    known = {} if cube.wavelengths is None else {"wavelengths": cube.wavelengths}
    return known | {"quantity": cube.quantity, "divisor": cube.divisor}


def ambiguous_axis(path: Path, shape: tuple[int, ...]) -> InputError:
    """Returns the error for an array whose band axis cannot be told."""
    return InputError(
        f"{path} has shape {shape}, and its bands could be first or last. Say which with "
        "--band-axis 0 or --band-axis 2."
    )


def _band_axis(path: Path, shape: tuple[int, ...], bands: int | None) -> int:
    first, middle, last = shape
    if bands is not None:
        matches = [axis for axis in range(3) if shape[axis] == bands]
        if not matches:
            raise InputError(
                f"{path} has shape {shape}, but there are {bands} wavelengths. Mend the list, or "
                "choose another cube with --variable."
            )
        if matches != [0, 1]:
            return matches[-1]
    else:
        planes = first < min(middle, last) and (min(middle, last) > 32 or last == middle)
        if last == len(VISIBLE) or not (planes or first == len(VISIBLE)):
            return 2
    raise ambiguous_axis(path, shape)
