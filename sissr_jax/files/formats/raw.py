"""A bare block of numbers in a file, read in parts.

A memory map would do, but it counts in full against a limit on the address space.
"""

import math
from pathlib import Path

import numpy as np

from sissr_jax.files.formats.stored import LazyArray


def raw_array(
    path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype, order: tuple[int, ...]
) -> LazyArray:
    """Returns an array of three axes, which the file nests in `order`, the outermost first."""
    needed, size = offset + math.prod(shape) * dtype.itemsize, path.stat().st_size
    if size < needed:
        raise EOFError(f"its header asks for {needed:,} bytes, but {path.name} has {size:,}")
    nested = [shape[axis] for axis in order]

    def read(index: tuple[slice, ...]) -> np.ndarray:
        outer, *inner = (index[axis] for axis in order)
        planes, plane_bytes = range(nested[0])[outer], nested[1] * nested[2] * dtype.itemsize
        lines = range(nested[1])[inner[0]]
        start = offset + lines.start * nested[2] * dtype.itemsize
        result = np.empty((len(planes), len(lines), len(range(nested[2])[inner[1]])), dtype)
        with path.open("rb") as file:
            for place, plane in enumerate(planes):
                file.seek(start + plane * plane_bytes)
                values = np.fromfile(file, dtype, len(lines) * nested[2])
                result[place] = values.reshape(len(lines), nested[2])[:, inner[1]]
        return result.transpose([order.index(axis) for axis in range(3)])

    return LazyArray(tuple(shape), dtype, read)


def planes(block: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Returns rows of a cube with their bands first, moved in pieces that fit the CPU's cache."""
    pixels = block.reshape(-1, block.shape[-1])
    moved = np.empty(pixels.shape[::-1], dtype)
    step = max(2**16 // block.shape[-1], 256)
    for start in range(0, len(pixels), step):
        moved[:, start : start + step] = pixels[start : start + step].T
    return moved.reshape(-1, *block.shape[:2])
