"""Turns a file's numbers into upright linear RGB, a strip at a time."""

import functools
from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.photos import curves
from sissr_jax.files.photos.curves import Curve
from sissr_jax.files.photos.encodings import Colour
from sissr_jax.files.photos.spaces import Space
from sissr_jax.files.photos.stored import Stored

_STRIP_PIXELS = 2**17


class Photo(NamedTuple):
    """Linear RGB with white at 1, how it was decoded, and the share of clipped pixels."""

    rgb: np.ndarray
    decoding: str
    clipped: float


def develop(stored: Stored, colour: Colour) -> Photo:
    """Needs little memory beside the stored numbers and the result."""
    values, channels = _upright(stored.values, stored.orientation), stored.channels
    white = np.float32(stored.white or _white(values.dtype))
    linearise = _lineariser(colour.space, values.dtype, white, max(channels, 3))
    height, width = values.shape[:2]
    rgb, clipped, unknown = np.empty((height, width, 3), np.float32), 0, 0
    step = max(_STRIP_PIXELS // width, 1)

    for start in range(0, height, step):
        strip, result = values[start : start + step], rgb[start : start + step]
        colours = strip[..., :channels].repeat(3, -1) if channels == 1 else strip[..., :channels]
        at_limit = _at_limit(colours, stored, white)
        clipped += int(np.count_nonzero(_in_any_channel(at_limit)))
        with np.errstate(all="ignore"):
            result[:] = _mixed(linearise(colours), colour, at_limit)
            if strip.shape[-1] > channels and stored.straight_alpha:
                result *= strip[..., channels, None] / white
        if values.dtype.kind == "f":
            lost = _in_any_channel(~np.isfinite(colours)) | _in_any_channel(~np.isfinite(result))
            result[lost] = np.nan
            unknown += int(np.count_nonzero(lost))
    if unknown == height * width:
        raise InputError("Every pixel is NaN or infinite. Replace them.")
    return Photo(rgb, colour.space.name, clipped / (height * width))


def _lineariser(space: Space, dtype: np.dtype, white: np.float32, channels: int) -> Curve:
    """For 8 and 16 bits, the curve is computed once for each level."""

    def direct(values: np.ndarray) -> np.ndarray:
        return space.curve(values.astype(np.float32) / white)

    few_levels = dtype.kind == "u" and dtype.itemsize <= 2
    if space.curve is curves.linear or not (few_levels and space.per_channel):
        return direct
    levels = np.arange(np.iinfo(dtype).max + 1)
    with np.errstate(all="ignore"):
        tables = direct(levels[:, None].repeat(channels, axis=1)).T.astype(np.float32, order="C")
    if (tables == tables[0]).all():
        return tables[0].take
    return lambda x: np.stack([table.take(x[..., i]) for i, table in enumerate(tables)], axis=-1)


def _mixed(light: np.ndarray, colour: Colour, at_limit: np.ndarray) -> np.ndarray:
    """Applies the gains and the matrix in floats, so that nothing is cut at 0 or at 1."""
    if colour.gains is not None:
        light = light * colour.gains.astype(np.float32)
        # A full channel held at least this much. Left lower than the others, it would tint white.
        blown = _in_any_channel(at_limit)
        brightest = light[blown].max(axis=-1, keepdims=True)
        light[blown] = np.where(at_limit[blown], brightest, light[blown])
    matrix = colour.space.matrix
    return light if matrix is None else light @ matrix.astype(np.float32)


def _at_limit(colours: np.ndarray, stored: Stored, white: np.float32) -> np.ndarray:
    if stored.ceiling:
        return colours >= stored.ceiling
    no_ink = stored.channels == 4
    return colours == (0 if no_ink else white)  # Floats may go past white unclipped.


def _in_any_channel(flags: np.ndarray) -> np.ndarray:
    """Is several times quicker than `any` over so short an axis."""
    return functools.reduce(np.logical_or, np.moveaxis(flags, -1, 0))


def _upright(values: np.ndarray, code: int) -> np.ndarray:
    """Applies an EXIF orientation, of which 5 to 8 are 1 to 4 after swapping the axes."""
    values = values.swapaxes(0, 1) if code in (5, 6, 7, 8) else values
    values = values[:, ::-1] if code in (2, 3, 6, 7) else values
    return values[::-1] if code in (3, 4, 7, 8) else values


def _white(dtype: np.dtype) -> float:
    if dtype.kind == "f":
        return 1
    if dtype.kind != "u" or dtype.itemsize > 2:
        raise InputError(f"It holds {dtype}, whose white is unknown. Use 8 or 16 bits, or floats.")
    return np.iinfo(dtype).max
