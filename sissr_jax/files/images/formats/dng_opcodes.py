"""The opcodes of a DNG that change its values, following chapter 7 of DNG 1.7."""

import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError

_VIGNETTE, _BAD_CONSTANT, _BAD_LIST, _TRIM, _TABLE, _POLYNOMIAL, _GAIN_MAP = range(3, 10)
_ROW_DELTA, _COLUMN_DELTA, _ROW_SCALE, _COLUMN_SCALE = range(10, 14)
_WARPS = (1, 2, 14)  # They move pixels and keep their values, so they are skipped.
_OPTIONAL = 1
_AREA_BYTES = 32

Step = Callable[[np.ndarray, int], None]
"""Changes a strip of shape (rows, width, planes) in place, given the index of its first row."""

_Change = Callable[[np.ndarray, np.ndarray], np.ndarray]  # Of values, and their rows' indices.
_Box = tuple[int, ...]  # Top, left, bottom and right.


class Opcode(NamedTuple):
    """An opcode's number, its parameters, and the bounds to which an earlier one has trimmed."""

    code: int
    body: bytes
    trimmed: _Box | None

    @property
    def is_gain(self) -> bool:
        """Whether it can raise an unclipped value above white."""
        return self.code in (_VIGNETTE, _GAIN_MAP, _ROW_SCALE, _COLUMN_SCALE)

    @property
    def lists_bad_pixels(self) -> bool:
        """Whether `bad_pixels` handles it, instead of `steps`."""
        return self.code in (_BAD_CONSTANT, _BAD_LIST)


def parse(content: bytes) -> list[Opcode]:
    """Returns the opcodes of a list that are to be applied."""
    opcodes, trimmed, start = [], None, 4
    for _ in range(int.from_bytes(content[:4])):
        code, _, flags, size = struct.unpack_from(">4I", content, start)
        (body,) = struct.unpack_from(f"{size}s", content, start + 16)
        start += 16 + size
        if code == _TRIM:
            trimmed = struct.unpack(">4I", body)
        elif _VIGNETTE <= code <= _COLUMN_SCALE:
            opcodes.append(Opcode(code, body, trimmed))
        elif code not in _WARPS and not flags & _OPTIONAL:
            raise InputError(
                f"It requires DNG opcode {code}, which sissr cannot apply. Develop it to a linear "
                "TIFF with a raw converter."
            )
    return opcodes


def bad_pixels(opcode: Opcode, mosaic: np.ndarray) -> np.ndarray:
    """Returns the mask of the samples that an opcode marks as bad."""
    numbers = np.frombuffer(opcode.body, ">u4")
    if opcode.code == _BAD_CONSTANT:
        return mosaic == numbers[0]
    points, boxes = np.split(numbers[3:], [2 * numbers[1]])
    bad = np.zeros(mosaic.shape, bool)
    for top, left, bottom, right in boxes.reshape(-1, 4):
        bad[top:bottom, left:right] = True
    points = points.reshape(-1, 2)
    bad[tuple(points[(points < bad.shape).all(axis=1)].T)] = True
    return bad


def steps(opcodes: list[Opcode], shape: tuple[int, ...], levels: int) -> list[Step]:
    """Prepares opcodes for an image, in which a value of 1 spans `levels` entries of a table."""
    return [_step(opcode, shape, levels) for opcode in opcodes if not opcode.lists_bad_pixels]


def _step(opcode: Opcode, shape: tuple[int, ...], levels: int) -> Step:
    whole = (0, 0, *shape[:2])
    area = (*whole, 0, shape[2], 1, 1)
    if opcode.code != _VIGNETTE:
        area = struct.unpack_from(">8I", opcode.body)
    top, left, bottom, right, plane, planes, row_pitch, column_pitch = area
    if top >= bottom or left >= right:  # An empty area means the whole image.
        top, left, bottom, right = whole
    rows = np.arange(top, min(bottom, shape[0]), row_pitch)
    columns = np.arange(left, min(right, shape[1]), column_pitch)
    chosen = np.arange(plane, min(plane + planes, shape[2]))
    change = _change(opcode, opcode.trimmed or whole, rows, columns, chosen, levels)

    def apply(strip: np.ndarray, start: int) -> None:
        first, last = np.searchsorted(rows, [start, start + len(strip)])
        if first < last:
            down = slice(rows[first] - start, rows[last - 1] - start + 1, row_pitch)
            part = strip[down, left:right:column_pitch, plane : plane + planes]
            part[:] = change(part, np.arange(first, last))

    return apply


def _change(
    opcode: Opcode,
    bounds: _Box,
    rows: np.ndarray,
    columns: np.ndarray,
    planes: np.ndarray,
    levels: int,
) -> _Change:
    code, parameters = opcode.code, opcode.body[_AREA_BYTES:]
    top, left, bottom, right = bounds
    height, width = bottom - top, right - left
    y, x = (rows - top + 0.5) / height, (columns - left + 0.5) / width
    if code == _VIGNETTE:
        return _vignette(opcode.body, y, x, height, width)
    if code == _GAIN_MAP:
        return _gain_map(parameters, y, x, planes)
    if code == _TABLE:
        table = np.frombuffer(parameters[4:], ">u2") / np.float32(levels)
        return lambda values, _: table.take(np.rint(values * levels).astype(int), mode="clip")
    if code == _POLYNOMIAL:
        terms = np.frombuffer(parameters[4:], ">f8").astype(np.float32)
        return lambda values, _: np.polynomial.polynomial.polyval(values, terms)
    numbers = np.frombuffer(parameters[4:], ">f4")
    combine = np.multiply if opcode.is_gain else np.add
    if code in (_ROW_DELTA, _ROW_SCALE):
        return lambda values, indices: combine(values, numbers[indices, None, None])
    return lambda values, _: combine(values, numbers[: len(columns), None])


def _vignette(body: bytes, y: np.ndarray, x: np.ndarray, height: int, width: int) -> _Change:
    """Builds a gain that is an even polynomial of the radius, 1 at the farthest corner."""
    *terms, centre_x, centre_y = struct.unpack(">7d", body)
    radius = np.hypot(max(centre_y, 1 - centre_y) * height, max(centre_x, 1 - centre_x) * width)
    down = np.square((y - centre_y) * height / radius, dtype=np.float32)
    across = np.square((x - centre_x) * width / radius, dtype=np.float32)
    polynomial = np.array([1, *terms], np.float32)

    def change(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
        gain = np.polynomial.polynomial.polyval(down[indices, None] + across, polynomial)
        return values * gain[..., None]

    return change


def _gain_map(parameters: bytes, y: np.ndarray, x: np.ndarray, planes: np.ndarray) -> _Change:
    """Interpolates a gain map bilinearly. Its last plane applies to all further planes."""
    down, across, step_y, step_x, origin_y, origin_x, depth = struct.unpack_from(
        ">2I4dI", parameters
    )
    grid = np.frombuffer(parameters[44:], ">f4").reshape(down, across, depth)
    if not np.isfinite(grid).all():
        raise ValueError("its gain map is not finite")
    grid = grid[..., np.minimum(planes, depth - 1)].astype(np.float32)
    wide = _interpolated(grid.swapaxes(0, 1), (x - origin_x) / step_x).swapaxes(0, 1).copy()
    places = (y - origin_y) / step_y
    return lambda values, indices: values * _interpolated(wide, places[indices])


def _interpolated(grid: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Reads a grid at fractional indices of its first axis, and repeats its edges."""
    shares, whole = np.modf(np.nan_to_num(places).clip(0, len(grid) - 1))
    before = whole.astype(int)
    lower, upper = grid[before], grid.take(before + 1, axis=0, mode="clip")
    return lower + (upper - lower) * shares.astype(np.float32)[:, None, None]
