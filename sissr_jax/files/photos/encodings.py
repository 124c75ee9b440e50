"""Encodings: the rules by which a photo is read for a model."""

from typing import Literal, NamedTuple

import numpy as np

from sissr_jax.errors import InputError, unknown
from sissr_jax.files.photos import curves
from sissr_jax.files.photos.develop import StoredPhoto
from sissr_jax.files.photos.profiles import from_profile
from sissr_jax.files.photos.spaces import LINEAR, SRGB, Space

AS_SHOT = "as-shot"


class Encoding(NamedTuple):
    """What is made of each kind of file.

    Attributes:
        tagged: What is done with a file that declares a colour space.
        shallow: The space of an untagged file of 8 bits; None refuses it.
        deep: The space of an untagged file of more bits.
        floats: The space of untagged floats.
        raw: `srgb` to develop camera raw, or its channels' gains: `R,G,B` or `as-shot`.
        remedy: What a refusal advises.
    """

    tagged: Literal["honour", "ignore", "refuse"]
    shallow: Space | None
    deep: Space = LINEAR
    floats: Space = LINEAR
    raw: str = "1,1,1"
    remedy: str = (
        "Give the model its camera's raw file, or use --linear if these values are that camera's "
        "signal, or --no-linear to undo their curve (in Python, the encoding linear or srgb)."
    )

    def space_of(self, stored: StoredPhoto) -> Space:
        """Settles what a file's numbers mean."""
        if isinstance(stored.declared, Space) and stored.declared.gains is not None:
            return stored.declared if self.raw == "srgb" else self._balanced(stored.declared.gains)
        declared = None if self.tagged == "ignore" else stored.declared
        if isinstance(declared, bytes) and self.tagged == "honour":
            return from_profile(declared, stored)
        if stored.channels == 4:
            raise InputError("It is CMYK, with no ICC profile to use. Save it as RGB.")
        if declared is None:
            return self._of_untagged(stored.values.dtype)
        if isinstance(declared, Space) and self.tagged == "honour":
            return declared
        if isinstance(declared, Space) and declared.curve is curves.linear:
            return LINEAR
        raise InputError(f"It is a finished picture, not a camera's linear signal. {self.remedy}")

    def _of_untagged(self, dtype: np.dtype) -> Space:
        if dtype.kind == "f":
            return self.floats
        space = self.shallow if dtype == np.uint8 else self.deep
        if space is None:
            raise InputError(f"It has 8 bits, and could be linear or srgb. {self.remedy}")
        return space

    def _balanced(self, as_shot: np.ndarray) -> Space:
        if len(as_shot) != 3:
            raise InputError("Its sensor has four colours. Use a model for sRGB photos.")
        gains = as_shot if self.raw == AS_SHOT else np.array(self.raw.split(","), float)
        if (gains == 1).all():
            return LINEAR
        how = "as shot" if self.raw == AS_SHOT else "as the model's curves are"
        return LINEAR._replace(name=f"the sensor's channels, balanced {how}", gains=gains)


ENCODINGS = {
    "srgb": Encoding("honour", SRGB, SRGB, raw="srgb"),
    "linear": Encoding("ignore", LINEAR),
    "declared": Encoding("honour", None),
    "camera": Encoding("refuse", None),
    "camera8": Encoding("refuse", LINEAR),
}


def parse_encoding(text: str) -> Encoding:
    """Reads a name, which may be followed by the gains for camera raw: `camera:2.1,1,1.7`."""
    name, _, gains = text.partition(":")
    if name not in ENCODINGS:
        raise unknown("encoding", name, ENCODINGS)
    return ENCODINGS[name]._replace(raw=gains) if gains else ENCODINGS[name]
