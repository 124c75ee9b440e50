"""Encodings: the rules by which a photo is read for a model."""

from typing import Literal, NamedTuple

import numpy as np

from sissr_jax.errors import InputError, unknown
from sissr_jax.files.images import transfer
from sissr_jax.files.images.develop import StoredPhoto
from sissr_jax.files.images.profiles import from_profile
from sissr_jax.files.images.sensors import Sensor, valid_neutral
from sissr_jax.files.images.spaces import LINEAR, SRGB, Space, to_xyz

AS_SHOT = "as-shot"


class Encoding(NamedTuple):
    """The rules that choose a colour space for each kind of file.

    Attributes:
        tagged: How to treat a file that declares a colour space.
        shallow: The space of an untagged file of 8 bits; None refuses it.
        deep: The space of an untagged file of more bits; None refuses it.
        floats: The space of untagged floats.
        raw: `srgb` to develop camera raw, or its channels' gains: `R,G,B` or `as-shot`.
        remedy: The advice to add to the error message for a refused file.
        illuminant: The XYZ of the white to balance for, if a raw file records none.
        calibration: The reference with which the caller will correct the photo. A `white` patch
            makes the white balance optional, and a `chart` also the colour matrix.
    """

    tagged: Literal["honour", "ignore", "refuse"]
    shallow: Space | None
    deep: Space | None = LINEAR
    floats: Space = LINEAR
    raw: str = "1,1,1"
    remedy: str = (
        "Pass a raw file from the model's camera, --linear if the values are that camera's signal, "
        "or --no-linear to undo their transfer curve (in Python, the encoding linear or srgb)."
    )
    illuminant: np.ndarray | None = None
    calibration: Literal["white", "chart"] | None = None

    def space_of(self, stored: StoredPhoto) -> Space:
        """Returns the colour space in which to interpret a file's values."""
        if stored.is_multichannel:
            return LINEAR
        if isinstance(stored.declared, Sensor):
            return self._of_raw(stored.declared, stored.channels)
        declared = None if self.tagged == "ignore" else stored.declared
        if isinstance(declared, bytes) and self.tagged == "honour":
            return from_profile(declared, stored)
        if stored.is_cmyk:
            raise InputError("It is CMYK, with no ICC profile to use. Save it as RGB.")
        if declared is None:
            return self._of_untagged(stored.values.dtype)
        if isinstance(declared, Space) and self.tagged == "honour":
            return declared
        if isinstance(declared, Space) and declared.curve is transfer.identity:
            if not declared.has_primaries:
                return LINEAR
            raise InputError(
                f"It declares colour primaries, so it is not a camera's signal. {self.remedy}"
            )
        raise InputError(f"It is a processed image, not a camera's linear signal. {self.remedy}")

    def for_channels(self, count: int) -> "Encoding":
        """Returns the rules for a camera with `count` channels. Only three can be sRGB."""
        if count == 3 or self.tagged == "ignore":
            return self
        remedy = "Save the camera's linear signal as a TIFF, or pass --linear if it is that signal."
        rule = ENCODINGS["camera"] if self.raw == "srgb" else self
        return rule._replace(deep=LINEAR, remedy=remedy)

    def _of_untagged(self, dtype: np.dtype) -> Space:
        if dtype.kind == "f":
            return self.floats
        space = self.shallow if dtype == np.uint8 else self.deep
        if space is None:
            raise InputError(
                f"It has no colour space tag, and may be linear or srgb. {self.remedy}"
            )
        return space

    def _of_raw(self, sensor: Sensor, colours: int) -> Space:
        if self.raw == "srgb" and colours > 1:
            return self._to_srgb(sensor, colours)
        if colours == 4:
            raise InputError("Its sensor has four colours. Use a model for sRGB photos.")
        if self.raw in ("srgb", AS_SHOT):
            gains, how = self._gains(sensor, colours), "as shot"
        else:
            gains, how = np.array(self.raw.split(","), float), "for the model's camera"
        if (gains == 1).all():
            return LINEAR
        how = "for the illuminant" if self.raw == AS_SHOT and sensor.neutral is None else how
        return LINEAR._replace(name=f"the sensor's channels, balanced {how}", gains=gains)

    def _to_srgb(self, sensor: Sensor, colours: int) -> Space:
        if sensor.calibrations:
            gains = self._gains(sensor, colours)
            return LINEAR._replace(gains=gains, matrix=sensor.to_srgb(1 / gains))
        if self.calibration == "chart":
            return self._replace(raw=AS_SHOT)._of_raw(sensor, colours)
        raise InputError(
            "No colour matrix is known for its camera, so it cannot be converted to sRGB. Pass the "
            "spectral sensitivities with --camera, use --chart, or convert it with Adobe DNG "
            "Converter (in Python, the encoding linear reads the sensor's channels)."
        )

    def _gains(self, sensor: Sensor, colours: int) -> np.ndarray:
        """Returns the as-shot white balance gains, or else those for the caller's illuminant."""
        neutral, white = np.ones(1) if colours == 1 else sensor.neutral, self.illuminant
        if white is None and self.calibration:
            white = to_xyz().sum(axis=1)
        if neutral is None and white is not None and sensor.calibrations:
            neutral = valid_neutral(sensor.neutral_under(white))
        if neutral is None and self.calibration:
            neutral = np.ones(colours)
        if neutral is None:
            raise InputError(
                "It records no white balance. Pass --white, --chart or --light (in Python, the "
                "encoding camera:R,G,B applies those gains to the sensor's channels)."
            )
        return neutral.max() / neutral


ENCODINGS = {
    "srgb": Encoding("honour", SRGB, SRGB, raw="srgb"),
    "linear": Encoding("ignore", LINEAR),
    "declared": Encoding("honour", None),
    "camera": Encoding("refuse", None, None),
    "camera8": Encoding("refuse", LINEAR),
}


def parse_encoding(text: str) -> Encoding:
    """Parses a name, which may be followed by the gains for camera raw: `camera:2.1,1,1.7`."""
    name, _, gains = text.partition(":")
    if name not in ENCODINGS:
        raise unknown("encoding", name, ENCODINGS)
    return ENCODINGS[name]._replace(raw=gains) if gains else ENCODINGS[name]
