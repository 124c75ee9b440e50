"""Converts a photo's stored values to upright linear RGB."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sissr_jax.cube import FULL_SCALES, Rows
from sissr_jax.errors import InputError
from sissr_jax.files.images import transfer
from sissr_jax.files.images.capture import Capture
from sissr_jax.files.images.sensors import Sensor
from sissr_jax.files.images.spaces import Space
from sissr_jax.files.images.transfer import Curve

MAX_PHOTO_PIXELS = 2 * 89_478_485  # The same limit as Pillow's.
NEARLY_FULL = 0.995  # The saturation level varies slightly between photosites.
_STRIP_PIXELS = 2**17


class StoredPhoto(NamedTuple):
    """A photo's stored values and their metadata.

    Attributes:
        values: An array or `Rows` of shape (height, width, channels): the colours, then any alpha.
        declared: The colour space, an ICC profile or the sensor of a raw file; None if unknown.
        orientation: The EXIF orientation that has yet to be applied.
        white: The value for white, if that is not the largest of its type.
        ceiling: The smallest value that counts as clipped, if that is not white.
        colours: The number of colour channels, if that is not 1 or 3 as the shape suggests.
        straight_alpha: Whether the colours are still to be multiplied by alpha.
        full: For camera raw, the smallest value of a saturated photosite. The response may be
            nonlinear between the ceiling and this value.
        may_saturate_early: Whether the sensor may saturate anywhere above the ceiling.
        levels: The values before the correction of lens shading, if there is one. The ceiling
            applies to these.
        is_multichannel: Whether the channels are a camera's linear signals, other than three.
        capture: What its EXIF records.
    """

    values: Any
    declared: Space | bytes | Sensor | None = None
    orientation: int = 1
    white: float | None = None
    ceiling: float | np.ndarray | None = None
    colours: int | None = None
    straight_alpha: bool = True
    full: float | np.ndarray = np.inf
    may_saturate_early: bool = False
    levels: Any = None
    is_multichannel: bool = False
    capture: Capture = Capture()

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of the upright photo."""
        height, width = self.values.shape[:2]
        return (width, height) if self.orientation in (5, 6, 7, 8) else (height, width)

    @property
    def channels(self) -> int:
        """The number of channels that are not alpha."""
        return self.colours or (1 if self.values.shape[-1] < 3 else 3)

    @property
    def is_cmyk(self) -> bool:
        """Whether the channels are inks."""
        is_sensor = self.is_multichannel or isinstance(self.declared, Sensor)
        return self.channels == 4 and not is_sensor


def check_pixels(height: int, width: int) -> None:
    """Raises an error if the size in a header is too large, before any memory is allocated."""
    if int(height) * int(width) > MAX_PHOTO_PIXELS:
        raise too_large()


def too_large() -> InputError:
    return InputError(f"It exceeds the limit of {MAX_PHOTO_PIXELS:,} pixels. Crop or scale it.")


class Photo(NamedTuple):
    """Linear channels with white at 1, how they were decoded, and the share of clipped pixels."""

    rgb: np.ndarray
    decoding: str
    clipped: float


def develop(stored: StoredPhoto, space: Space, *, keep_grey: bool = False) -> Photo:
    """Converts stored values to linear RGB. It works in strips, to save memory.

    A multichannel image keeps its channels. With `keep_grey`, a grey image gives one channel.
    """
    photo, unknown = _developed(_with_ceiling(stored), space, keep_grey)
    if unknown == math.prod(stored.size):
        raise InputError("Every pixel is NaN or infinite. Replace them.")
    return photo


def pixel_developer(
    stored: StoredPhoto, space: Space, *, keep_grey: bool = False
) -> Callable[[np.ndarray, np.ndarray], Photo]:
    """Returns a function that develops only the pixels at some y and x, as a photo of one row."""
    stored = _with_ceiling(stored)
    values = _upright(stored.values[:], stored.orientation)
    levels = None if stored.levels is None else _upright(stored.levels[:], stored.orientation)

    def develop_at(y: np.ndarray, x: np.ndarray) -> Photo:
        some_levels = None if levels is None else levels[None, y, x]
        some = stored._replace(values=values[None, y, x], levels=some_levels, orientation=1)
        return _developed(some, space, keep_grey)[0]

    return develop_at


def turned(stored: StoredPhoto, orientation: int) -> StoredPhoto:
    """Returns a photo as if its camera had recorded another orientation."""
    values, recorded = stored.values, stored.capture.orientation
    if stored.orientation != recorded:  # Its decoder has already turned it upright.
        values = _upright(values, _inverse(recorded))
    capture = stored.capture._replace(orientation=orientation)
    return stored._replace(values=values, orientation=orientation, capture=capture)


def _developed(stored: StoredPhoto, space: Space, keep_grey: bool) -> tuple[Photo, int]:
    """Returns the photo and the number of its pixels that are not finite."""
    dtype, channels = stored.values.dtype, stored.channels
    white = np.float32(stored.white or _white(dtype))
    linearise = _lineariser(space, dtype, white, max(channels, 3))
    count = channels if stored.is_multichannel or (keep_grey and channels == 1) else 3
    rgb, clipped, unknown = np.empty((*stored.size, count), np.float32), 0, 0

    with np.errstate(all="ignore"):
        for strip, levels, result in _strips(stored, rgb):
            colours = strip[..., :1].repeat(3, -1) if channels == 1 else strip[..., :channels]
            at_limit = _at_limit(levels, stored, white)
            suspect = _in_any_channel(at_limit)
            clipped += int(np.count_nonzero(suspect))
            light = linearise(colours)
            if space.gains is not None:
                light = light * space.gains.astype(np.float32)
                pixels = light[suspect], levels[suspect], at_limit[suspect]
                light[suspect] = _raise_saturated(*pixels, stored)
            if space.matrix is not None:
                light = light @ space.matrix.astype(np.float32)  # The result is not clipped.
            light = light.astype(np.float32, copy=False)
            if strip.shape[-1] > channels and stored.straight_alpha:
                light *= strip[..., channels, None] / white
            if dtype.kind == "f" and not (np.isfinite(colours).all() and np.isfinite(light).all()):
                lost = _in_any_channel(~np.isfinite(colours)) | _in_any_channel(~np.isfinite(light))
                light[lost] = np.nan
                unknown += int(np.count_nonzero(lost))
            result[:] = light[..., :count]
    return Photo(rgb, space.name, clipped / (rgb.size // count)), unknown


def clipped_pixels(stored: StoredPhoto) -> np.ndarray:
    """Returns a mask of the pixels in the upright photo that have a clipped channel."""
    stored = _with_ceiling(stored)
    white = np.float32(stored.white or _white(stored.values.dtype))
    clipped = np.empty(stored.size, bool)
    uncorrected = stored._replace(values=stored.levels or stored.values, levels=None)
    with np.errstate(all="ignore"):
        for _, levels, result in _strips(uncorrected, clipped):
            result[:] = _in_any_channel(_at_limit(levels, stored, white))
    return clipped


def _with_ceiling(stored: StoredPhoto) -> StoredPhoto:
    """Detects the clipping level of a converter that has fewer bits than the file declares."""
    if stored.ceiling is not None or stored.is_cmyk or stored.values.dtype.itemsize == 1:
        return stored
    largest = float(np.fmax.reduce(stored.values[..., : stored.channels], axis=None))
    return stored._replace(ceiling=largest) if largest in FULL_SCALES else stored


def _strips(stored: StoredPhoto, upright: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Yields strips of the values, of their colours' levels, and of an `upright` array."""
    values, code = stored.values, stored.orientation
    if isinstance(values, Rows):  # Rows come in stored order, so the result is rotated back.
        upright = _upright(upright, _inverse(code))
    else:
        values = _upright(values, code)
    height, width = upright.shape[:2]
    step = max(_STRIP_PIXELS // width, 1)
    for start in range(0, height, step):
        rows = slice(start, start + step)
        strip = values[rows]
        levels = strip[..., : stored.channels] if stored.levels is None else stored.levels[rows]
        yield strip, levels, upright[rows]


def _lineariser(space: Space, dtype: np.dtype, white: np.float32, channels: int) -> Curve:
    """Returns the function that linearises stored values, using a table for 8 and 16 bits."""

    def direct(values: np.ndarray) -> np.ndarray:
        return space.curve(values.astype(np.float32) / white)

    few_levels = dtype.kind == "u" and dtype.itemsize <= 2
    if space.curve is transfer.identity or not (few_levels and space.per_channel):
        return direct
    levels = np.arange(np.iinfo(dtype).max + 1)
    with np.errstate(all="ignore"):
        tables = direct(levels[:, None].repeat(channels, axis=1)).T.astype(np.float32, order="C")
    if (tables == tables[0]).all():
        return tables[0].take
    return lambda x: np.stack([table.take(x[..., i]) for i, table in enumerate(tables)], axis=-1)


def _raise_saturated(
    light: np.ndarray, levels: np.ndarray, at_limit: np.ndarray, stored: StoredPhoto
) -> np.ndarray:
    """Raises saturated channels to their pixel's maximum, so that highlights stay white."""
    full = levels >= stored.full
    if stored.may_saturate_early:
        full |= at_limit.all(axis=-1, keepdims=True)
    return np.where(full, light.max(axis=-1, keepdims=True), light)


def _at_limit(colours: np.ndarray, stored: StoredPhoto, white: np.float32) -> np.ndarray:
    if stored.ceiling is not None:
        return colours >= stored.ceiling
    return colours == (0 if stored.is_cmyk else white)  # Floats may go past white unclipped.


def _in_any_channel(flags: np.ndarray) -> np.ndarray:
    """Computes `flags.any(-1)`, but several times faster for such a short axis."""
    return functools.reduce(np.logical_or, np.moveaxis(flags, -1, 0))


def _inverse(code: int) -> int:
    return {6: 8, 8: 6}.get(code, code)


def _upright(values: np.ndarray, code: int) -> np.ndarray:
    """Applies an EXIF orientation, of which 5 to 8 are 1 to 4 after swapping the axes."""
    values = values.swapaxes(0, 1) if code in (5, 6, 7, 8) else values
    values = values[:, ::-1] if code in (2, 3, 6, 7) else values
    return values[::-1] if code in (3, 4, 7, 8) else values


def _white(dtype: np.dtype) -> float:
    if dtype.kind == "f":
        return 1
    if dtype.kind != "u" or dtype.itemsize > 2:
        raise InputError(f"The white level of {dtype} is unknown. Use 8 or 16 bits, or floats.")
    return np.iinfo(dtype).max
