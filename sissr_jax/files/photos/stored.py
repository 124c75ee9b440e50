"""What the reader of a format returns."""

from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.photos.spaces import Space

MAX_PIXELS = 2 * 89_478_485  # Where Pillow stops, too.


class Sensor(NamedTuple):
    """What a raw file says of its channels.

    Attributes:
        as_shot: The gain of each channel in the camera's white balance.
        to_srgb: Takes rows of balanced channels to linear sRGB.
    """

    as_shot: np.ndarray
    to_srgb: np.ndarray


class Stored(NamedTuple):
    """A file's numbers, and what it says of them.

    Attributes:
        values: Of shape (height, width, channels): the colours, then perhaps alpha.
        declared: The colour space, or an ICC profile; None if the file names neither.
        orientation: The EXIF code of the turn that is still to be made.
        white: The value for white, if that is not the largest of its type.
        ceiling: The least value that counts as clipped, if that is not white.
        colours: The number of colour channels, if that is not 1 or 3 as the shape suggests.
        straight_alpha: Whether the colours are still to be multiplied by alpha.
        sensor: Only for camera raw.
    """

    values: np.ndarray
    declared: Space | bytes | None = None
    orientation: int = 1
    white: float | None = None
    ceiling: float | None = None
    colours: int | None = None
    straight_alpha: bool = True
    sensor: Sensor | None = None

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
