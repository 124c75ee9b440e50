"""A photo's numbers as its file has them, and their way to upright linear RGB."""

import functools
from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.photos import curves
from sissr_jax.files.photos.curves import Curve
from sissr_jax.files.photos.spaces import Space

MAX_PIXELS = 2 * 89_478_485  # Where Pillow stops, too.
_STRIP_PIXELS = 2**17


class StoredPhoto(NamedTuple):
    """A file's numbers, and what it says of them.

    Attributes:
        values: Of shape (height, width, channels): the colours, then perhaps alpha.
        declared: The colour space, or an ICC profile; None if the file names neither.
        orientation: The EXIF code of the turn that is still to be made.
        white: The value for white, if that is not the largest of its type.
        ceiling: The least value that counts as clipped, if that is not white.
        colours: The number of colour channels, if that is not 1 or 3 as the shape suggests.
        straight_alpha: Whether the colours are still to be multiplied by alpha.
    """

    values: np.ndarray
    declared: Space | bytes | None = None
    orientation: int = 1
    white: float | None = None
    ceiling: float | None = None
    colours: int | None = None
    straight_alpha: bool = True

    @property
    def channels(self) -> int:
        """The number of channels that are not alpha."""
        return self.colours or (1 if self.values.shape[-1] < 3 else 3)


def check_pixels(height: int, width: int) -> None:
    """Refuses an image by the size in its header, before memory is spent on it."""
    if int(height) * int(width) > MAX_PIXELS:
        raise too_large()


def too_large() -> InputError:
    """Returns the error for an image past the limit."""
    return InputError(f"It is past the limit of {MAX_PIXELS:,} pixels. Crop or scale it.")


class Photo(NamedTuple):
    """Linear RGB with white at 1, how it was decoded, and the share of clipped pixels."""

    rgb: np.ndarray
    decoding: str
    clipped: float


def develop(stored: StoredPhoto, space: Space) -> Photo:
    """Needs little memory beside the stored numbers and the result."""
    values, channels = _upright(stored.values, stored.orientation), stored.channels
    white = np.float32(stored.white or _white(values.dtype))
    linearise = _lineariser(space, values.dtype, white, max(channels, 3))
    height, width = values.shape[:2]
    rgb, clipped, unknown = np.empty((height, width, 3), np.float32), 0, 0
    step = max(_STRIP_PIXELS // width, 1)

    for start in range(0, height, step):
        strip, result = values[start : start + step], rgb[start : start + step]
        colours = strip[..., :channels].repeat(3, -1) if channels == 1 else strip[..., :channels]
        at_limit = _at_limit(colours, stored, white)
        clipped += int(np.count_nonzero(_in_any_channel(at_limit)))
        with np.errstate(all="ignore"):
            result[:] = _mixed(linearise(colours), space, at_limit)
            if strip.shape[-1] > channels and stored.straight_alpha:
                result *= strip[..., channels, None] / white
        if values.dtype.kind == "f":
            lost = _in_any_channel(~np.isfinite(colours)) | _in_any_channel(~np.isfinite(result))
            result[lost] = np.nan
            unknown += int(np.count_nonzero(lost))
    if unknown == height * width:
        raise InputError("Every pixel is NaN or infinite. Replace them.")
    return Photo(rgb, space.name, clipped / (height * width))


def clipped_pixels(stored: StoredPhoto) -> np.ndarray:
    """Tells which pixels of the upright photo have a clipped channel."""
    colours = _upright(stored.values, stored.orientation)[..., : stored.channels]
    white = np.float32(stored.white or _white(colours.dtype))
    return _in_any_channel(_at_limit(colours, stored, white))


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


def _mixed(light: np.ndarray, space: Space, at_limit: np.ndarray) -> np.ndarray:
    """Applies the gains and the matrix in floats, so that nothing is cut at 0 or at 1."""
    if space.gains is not None:
        light = light * space.gains.astype(np.float32)
        # A full channel held at least this much. Left lower than the others, it would tint white.
        blown = _in_any_channel(at_limit)
        brightest = light[blown].max(axis=-1, keepdims=True)
        light[blown] = np.where(at_limit[blown], brightest, light[blown])
    return light if space.matrix is None else light @ space.matrix.astype(np.float32)


def _at_limit(colours: np.ndarray, stored: StoredPhoto, white: np.float32) -> np.ndarray:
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
