"""Checks that a photo comes from the same set-up as a calibration's first photo."""

import dataclasses
import logging
from typing import Literal, NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.images import transfer
from sissr_jax.files.images.capture import Capture
from sissr_jax.files.images.develop import turned
from sissr_jax.files.images.sensors import Sensor
from sissr_jax.photos.inputs import Shot

logger = logging.getLogger(__name__)

Kind = Literal["raw", "linear", "rendered"]

_SAME_EXPOSURE = 0.025  # Nominal settings are rounded: f/5.6 admits 2.04 times the light of f/8.


class Frame(NamedTuple):
    """What later photos must share with the first, or are adjusted to.

    Attributes:
        size: The height and width of the upright photo.
        kind: Whether it is camera raw, a linear image, or rendered with a tone curve.
        capture: Its camera, exposure and orientation.
        neutral: The white balance that a raw file records, as the channels of a white surface.
    """

    size: tuple[int, int]
    kind: Kind
    capture: Capture
    neutral: np.ndarray | None

    @classmethod
    def of(cls, shot: Shot) -> "Frame":
        """Describes a photo."""
        stored = shot.stored
        if isinstance(stored.declared, Sensor):
            return cls(stored.size, "raw", stored.capture, stored.declared.neutral)
        kind: Kind = "linear" if shot.space.curve is transfer.identity else "rendered"
        return cls(stored.size, kind, stored.capture, None)

    def matched(self, shot: Shot) -> Shot:
        """Returns a photo with the first one's orientation and white balance, or refuses it."""
        other, stored = Frame.of(shot), shot.stored
        cameras = other.capture.camera, self.capture.camera
        if all(cameras) and cameras[0] != cameras[1]:
            raise _differs(shot, f"from the camera {cameras[0]}", f"from {cameras[1]}")
        if other.kind != self.kind:
            raise _differs(shot, f"a {other.kind} image", f"a {self.kind} one")

        # A camera that points down guesses its orientation, although it has not moved.
        if other.capture.orientation != self.capture.orientation:
            as_first = turned(stored, self.capture.orientation)
            if as_first.size == self.size:
                logger.warning("%s is turned to the orientation of the calibration.", shot.path)
                stored = as_first
        if stored.size != self.size:
            sizes = (f"{width}x{height} pixels" for height, width in (stored.size, self.size))
            raise _differs(shot, *sizes)
        if isinstance(stored.declared, Sensor):
            stored = stored._replace(declared=stored.declared._replace(neutral=self.neutral))
        return dataclasses.replace(shot, stored=stored)

    def warn_of_aperture(self, shot: Shot) -> None:
        """Warns if a photo's vignetting differs from the first one's."""
        first, own = self.capture.exposure.f_number, shot.stored.capture.exposure.f_number
        if first and own and first != own:
            message = "%s is at f/%g, not f/%g, so the flat field may leave some vignetting."
            logger.warning(message, shot.path, own, first)

    def gain(self, shot: Shot) -> float:
        """Returns the factor that takes a matched photo to the first one's exposure."""
        first, own = self.capture.exposure, shot.stored.capture.exposure
        if any((ours is None) != (theirs is None) for ours, theirs in zip(first, own, strict=True)):
            message = "%s records %s, and the calibration %s. The rest is assumed to be equal."
            logger.warning(message, shot.path, own, first)
        gain = first.relative_to(own)
        if self.kind != "rendered":
            return gain
        if abs(np.log(gain)) > _SAME_EXPOSURE:
            raise InputError(
                f"{shot.path} has another exposure ({own}) than the calibration ({first}), and a "
                "rendered image cannot be rescaled. Set the exposure manually, or use raw files."
            )
        return 1.0


def _differs(shot: Shot, found: str, expected: str) -> InputError:
    return InputError(
        f"{shot.path} is {found}, but the calibration's photo is {expected}. Use the same camera "
        "and settings for all photos, or calibrate again."
    )
