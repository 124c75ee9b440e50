"""What a photo's EXIF records about its camera, its exposure and its time."""

import collections
import contextlib
import datetime
import math
import struct
from numbers import Real
from typing import NamedTuple

from PIL import ExifTags, Image

DAMAGED_EXIF = (OSError, SyntaxError, TypeError, ValueError, struct.error)
"""What Pillow raises for tags that it cannot read. The photo's pixels are still usable."""

_TAG = ExifTags.Base


class Exposure(NamedTuple):
    """The settings that scale a sensor's signal. Each is None if the file does not record it."""

    seconds: float | None = None
    f_number: float | None = None
    iso: float | None = None

    def __str__(self) -> str:
        forms = zip(("{:.4g} s", "f/{:.3g}", "ISO {:g}"), self, strict=True)
        return ", ".join(form.format(x) for form, x in forms if x) or "no exposure"

    def relative_to(self, other: "Exposure") -> float:
        """Returns the ratio of the signals. A setting that either lacks counts as unchanged."""
        pairs = zip(self, other, (1, -2, 1), strict=True)
        return math.prod(
            (ours / theirs) ** power for ours, theirs, power in pairs if ours and theirs
        )


class Capture(NamedTuple):
    """How a photo was taken.

    Attributes:
        camera: Its make and model, or an empty string.
        exposure: Its exposure time, aperture and ISO speed.
        orientation: The EXIF orientation, which turns the sensor's image upright.
        time: The camera's clock, as in `2024-05-01 14:30:00`, or an empty string.
    """

    camera: str = ""
    exposure: Exposure = Exposure()
    orientation: int = 1
    time: str = ""


def capture_of(exif: Image.Exif) -> Capture:
    """Reads the tags from the EXIF directory or, as in TIFF/EP, from the image's own."""
    tags = collections.ChainMap(exif)
    with contextlib.suppress(*DAMAGED_EXIF):
        tags = tags.new_child(exif.get_ifd(ExifTags.IFD.Exif))
    make, model = _text(tags.get(_TAG.Make)), _text(tags.get(_TAG.Model))
    settings = (_TAG.ExposureTime, _TAG.FNumber, _TAG.ISOSpeedRatings)
    orientation = tags.get(_TAG.Orientation, 1)
    return Capture(
        camera=model if model.startswith(make) else f"{make} {model}".strip(),
        exposure=Exposure(*(setting(tags.get(tag)) for tag in settings)),
        orientation=int(orientation) if orientation in range(1, 9) else 1,
        time=_time(tags.get(_TAG.DateTimeOriginal)) or _time(tags.get(_TAG.DateTime)),
    )


def setting(value: object) -> float | None:
    """Returns a tag's number. Cameras write 0 or 0/0 for a setting that they do not know."""
    number = value[0] if isinstance(value, tuple) and value else value
    return float(number) if isinstance(number, Real) and 0 < float(number) < math.inf else None


def _text(value: object) -> str:
    return value.strip("\0 ") if isinstance(value, str) else ""


def _time(value: object) -> str:
    with contextlib.suppress(ValueError):
        return str(datetime.datetime.strptime(_text(value), "%Y:%m:%d %H:%M:%S"))
    return ""
