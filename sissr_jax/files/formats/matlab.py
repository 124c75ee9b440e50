"""MATLAB files: v5 (which MATLAB also calls v6 and v7) and the HDF5-based v7.3."""

import functools
import importlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.cube import Cube
from sissr_jax.files.formats.arrays import find_cube
from sissr_jax.files.formats.facts import facts
from sissr_jax.files.formats.stored import Axis, Hints, LazyArray
from sissr_jax.files.formats.tree import Tree

V5_BYTES = 2**31 - 2**10
_HEIGHT = "n?(rows?|lines?)|height|h|nl|nr"
_WIDTH = "n?(col(umn)?s?|samples?)|width|w|nc"


def read(path: Path, hints: Hints) -> Cube:
    arrays = mat_arrays(path)
    if not any(len(array.shape) >= 3 for array in arrays.values()):
        arrays |= _folded(arrays, hints.variable)
    return find_cube(path, arrays, hints)


def mat_arrays(path: Path) -> dict[str, LazyArray]:
    """Returns the numbers and texts of either flavour. A struct's fields are `struct/field`."""
    with path.open("rb") as file:
        start = file.read(520)
    flavour = "mat73" if b"\x89HDF\r\n\x1a\n" in (start[:8], start[512:]) else "mat5"
    return importlib.import_module(f"{__package__}.{flavour}").variables(path)


def write(path: Path, cube: Cube, version: str | None = None) -> None:
    # The wavelengths are called `bands`, as NTIRE's tools expect.
    variables = {{"wavelengths": "bands"}.get(k, k): v for k, v in facts(cube).items()}
    if cube.data.dtype == np.float16:
        cube = cube.mapped(lambda x: x.astype(np.float32))
    fits_v5 = np.prod(cube.data.shape, dtype=float) * cube.data.dtype.itemsize < V5_BYTES
    if version == "5" and not fits_v5:
        raise InputError("A v5 .mat file holds under 2 GiB. Use --mat-version 7.3.")
    flavour = "mat5" if fits_v5 and version != "7.3" else "mat73"
    importlib.import_module(f"{__package__}.{flavour}").save(path, cube, variables)


def _folded(arrays: Mapping[str, LazyArray], variable: str | None) -> dict[str, LazyArray]:
    """Returns as cubes the matrices of a spectrum for each pixel, beside the image's size."""

    def fold(matrix: LazyArray, height: int, width: int) -> np.ndarray:
        values = matrix.read(())
        spectra = values.T if matrix.shape[1] == height * width else values
        return spectra.reshape((height, width, -1), order="F")  # As MATLAB's `reshape` does.

    cubes = {}
    for name, matrix in arrays.items():
        if len(matrix.shape) != 2 or min(matrix.shape) < 2 or matrix.dtype.kind not in "fiu":
            continue
        tree = Tree(arrays, name, [name])
        sizes = [tree.numbers(tree.nearest(pattern)) for pattern in (_HEIGHT, _WIDTH)]
        if any(size.size != 1 for size in sizes):
            continue
        height, width = (int(size[0]) for size in sizes)
        if height * width in matrix.shape:
            shape = (height, width, matrix.shape[0] * matrix.shape[1] // (height * width))
            cube = LazyArray.whole(
                shape, matrix.dtype, functools.partial(fold, matrix, height, width)
            )
            cubes[name] = cube._replace(axes=(Axis("y"), Axis("x"), Axis("band")))
    # Unmixing benchmarks call the observations Y or V, and may have abundances beside them.
    observed = {name: cube for name, cube in cubes.items() if name in ("Y", "V") and not variable}
    return observed or cubes
