"""Reads the tags of a DNG, including its colour calibration."""

import numpy as np
import tifffile
from numpy.typing import ArrayLike
from tifffile import PHOTOMETRIC, TiffFile

from sissr_jax.files.images.formats.tiff import is_mosaic, leading_pages
from sissr_jax.files.images.sensors import DngCalibration, Sensor, valid_neutral

# The temperatures that Adobe gives to the light sources of EXIF.
_KELVINS = {1: 5500, 2: 4150, 3: 2850, 4: 5500, 9: 5500, 10: 6500, 11: 7500, 12: 6400, 13: 5050}
_KELVINS |= {14: 4150, 15: 3525, 16: 2925, 17: 2850, 18: 5500, 19: 6500, 20: 5500, 21: 6500}
_KELVINS |= {22: 7500, 23: 5000, 24: 3200}
# Older versions of tifffile lack the names of these tags.
_CODES = {"CalibrationIlluminant3": 52529, "CameraCalibration3": 52530, "ColorMatrix3": 52531}
_CODES |= {"ForwardMatrix3": 52532, "ColumnInterleaveFactor": 52547}


class DngTags:
    """The tags of the raw image, with those of the first page as a fallback."""

    def __init__(self, file: TiffFile) -> None:
        images = [page for page in leading_pages(file) if is_mosaic(page)]
        self.file = file
        self.page = min(images, key=lambda page: page.subfiletype, default=file.pages.first)

    @property
    def is_cfa(self) -> bool:
        """Whether the image is still to be demosaiced."""
        return self.page.photometric == PHOTOMETRIC.CFA

    def content(self, name: str) -> bytes:
        """Returns the bytes of a tag, which are empty if it is absent."""
        if (tag := self._tag(name)) is None:
            return b""
        self.file.filehandle.seek(tag.valueoffset)
        return self.file.filehandle.read(tag.valuebytecount)

    def numbers(self, name: str, default: ArrayLike = ()) -> np.ndarray:
        """Returns a tag as floats. tifffile itself drops half of a long list of fractions."""
        if (tag := self._tag(name)) is None:
            return np.array(default, float, ndmin=1)
        parts, kind = tuple(tifffile.TIFF.DATA_FORMATS[tag.dtype])
        values = np.frombuffer(self.content(name), self.file.byteorder + kind).astype(float)
        return np.nan_to_num(values[::2] / values[1::2], posinf=0) if parts == "2" else values

    def integers(self, name: str, default: ArrayLike = ()) -> list[int]:
        return self.numbers(name, default).astype(int).tolist()

    def sensor(self) -> Sensor:
        """Returns the as-shot white and the calibrations, as far as the file has them."""
        found = [calibration for digit in "123" if (calibration := self._calibration(digit))]
        by_temperature = {each.kelvin: each for each in reversed(found) if each.kelvin}
        sensor = Sensor(None, tuple(by_temperature.values() or found[:1]))
        neutral = self.numbers("AsShotNeutral", 0)
        if found and not neutral.any():
            x, y = self.numbers("AsShotWhiteXY", (np.nan, np.nan))
            neutral = sensor.neutral_under(np.array([x, y, 1 - x - y]))
        return sensor._replace(neutral=valid_neutral(neutral))

    def _calibration(self, digit: str) -> DngCalibration | None:
        from_xyz = self.numbers(f"ColorMatrix{digit}").reshape(-1, 3)
        if not from_xyz.any():
            return None
        colours = len(from_xyz)
        unit, forward = (
            self.numbers(f"{x}{digit}") for x in ("CameraCalibration", "ForwardMatrix")
        )
        camera, profile = (self.content(f"{x}CalibrationSignature") for x in ("Camera", "Profile"))
        applies = unit.any() and camera.rstrip(b"\0") == profile.rstrip(b"\0")
        unit = unit.reshape(colours, colours) if applies else np.eye(colours)
        return DngCalibration(
            from_xyz,
            self.numbers("AnalogBalance", 1)[:, None] * unit,
            forward.reshape(3, colours) if forward.any() else None,
            _KELVINS.get(self.integers(f"CalibrationIlluminant{digit}", 0)[0]),
        )

    def _tag(self, name: str) -> tifffile.TiffTag | None:
        code = _CODES.get(name) or tifffile.TIFF.TAGS[name]
        return self.page.tags.get(code, self.file.pages.first.tags.get(code))
