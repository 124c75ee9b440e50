"""Balances a photo on a neutral patch of known reflectance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.physics.camera import Camera

MAX_CLIPPED = 0.1
"""A patch is unusable if a larger fraction of its pixels is clipped."""

_BLACK = (
    0.004  # Relative to the photo's bright values. At this level, one step of 8-bit sRGB is 8%.
)
_MAX_CONTRAST = 1.5  # The ratio between the brightest and the darkest quarter of a patch.
_MIN_CHECKED_SIDE = 6  # The quarters of a smaller square may differ by noise alone.


class White(NamedTuple):
    """A square by its centre and its side, in pixels of the upright photo."""

    x: float
    y: float
    size: float
    reflectance: float = 1.0

    def __str__(self) -> str:
        return f"the {self.size:g}-pixel patch at {self.x:g},{self.y:g}"


def parse_white(numbers: Sequence[float]) -> White:
    """Returns the patch that three or four numbers describe."""
    if len(numbers) not in (3, 4) or not np.isfinite(numbers).all() or numbers[2] < 1:
        raise InputError(
            "A white patch must be X,Y,SIZE or X,Y,SIZE,REFLECTANCE, where X,Y is its centre and "
            "SIZE is its side, of 1 pixel or more."
        )
    white = White(*numbers)
    if not 0 < white.reflectance <= 1:
        raise InputError(
            f"A patch cannot reflect {white.reflectance:g}. Pass a fraction above 0 and up to 1, "
            "such as 0.18 for 18%."
        )
    return white


def white_gains(rgb: np.ndarray, clipped: np.ndarray, white: White, camera: Camera) -> np.ndarray:
    """Returns the gain of each channel that gives the patch the signal of its reflectance."""
    height, width, channels = rgb.shape
    size = round(white.size)
    left, top = round(white.x) - size // 2, round(white.y) - size // 2
    if not (0 <= left <= width - size and 0 <= top <= height - size):
        raise InputError(
            f"The photo is {width} pixels wide and {height} high, so {white} is not wholly inside. "
            "Pass the patch's centre, with X from the left and Y from the top."
        )
    square = np.s_[top : top + size, left : left + size]
    if (share := clipped[square].mean()) > MAX_CLIPPED:
        raise InputError(
            f"{share:.0%} of {white} is clipped. Use a grey patch and pass its reflectance, or "
            "reduce the exposure."
        )
    colour = interquartile_mean(rgb[square].reshape(-1, channels))
    if not (colour > _BLACK * _bright_level(rgb)).all():
        raise InputError(f"A channel is black or NaN in {white}. Use a white or grey patch.")
    if size >= _MIN_CHECKED_SIDE and not _is_even(rgb[square]):
        raise InputError(
            f"The brightness is uneven in {white}, so it covers more than one surface. Pass the "
            "patch's centre, and a side that fits inside it."
        )
    return (white.reflectance * np.asarray(camera.response).sum(axis=0) / colour).astype(np.float32)


def _is_even(patch: np.ndarray) -> bool:
    """Compares the medians of the quarters, which are robust to noise and specks."""
    halves = np.array_split(np.nan_to_num(patch.sum(axis=-1)), 2)
    levels = [np.median(part) for half in halves for part in np.array_split(half, 2, axis=1)]
    return bool(max(levels) <= _MAX_CONTRAST * min(levels))


def _bright_level(rgb: np.ndarray) -> float:
    """Returns the 99th percentile, at most 1, so that hot pixels and lamps do not count."""
    step = max(min(rgb.shape[:2]) // 256, 1)
    return min(float(np.percentile(np.nan_to_num(rgb[::step, ::step]), 99)), 1)


def interquartile_mean(pixels: np.ndarray) -> np.ndarray:
    """Returns the mean of the middle half of (..., pixels, channels), which is robust to specks."""
    count = pixels.shape[-2]
    middle = np.sort(pixels, axis=-2)[..., count // 4 : count - count // 4, :]
    return middle.mean(axis=-2, dtype=float)
