"""A calibration, and how it is applied to a photo."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.images.channels import channel_count
from sissr_jax.files.images.develop import Photo
from sissr_jax.files.images.formats import RAW_SUFFIXES
from sissr_jax.models.model import Model
from sissr_jax.photos.chart import ChartScore
from sissr_jax.photos.flat_field import field_at
from sissr_jax.photos.frames import Frame
from sissr_jax.photos.inputs import Shot, open_shot, photo_digest
from sissr_jax.photos.setups import Name, Setup, takes_other_cameras
from sissr_jax.physics.bands import describe, same_bands
from sissr_jax.physics.camera import Camera, same_camera
from sissr_jax.physics.correction import Correction

logger = logging.getLogger(__name__)

_STRIP_PIXELS = 2**15


@dataclasses.dataclass(frozen=True, eq=False)
class Calibration:
    """All that was settled on one photo, to be applied to any photo of the same set-up.

    Make one with `calibrate_photo` or `read_calibration`. It needs no other file.

    Attributes:
        setup: The camera under its illuminant, and how its files are decoded.
        frame: The first photo's size, camera, exposure, orientation and white balance.
        note: Describes the white patch or the chart, and the flat field.
        shading: The relative light on a grid that spans the photo, if there is a flat field.
        board: The checksum of the flat field's photo.
        gains: The factor for each channel, if there is a white patch.
        correction: The tone curve, colour matrix and flare, if there is a chart.
        chart: Where that chart was, and the error on patches that were left out of the fit.
        scored_with: The model that this error was measured with.
    """

    setup: Setup = dataclasses.field(repr=False)
    frame: Frame
    note: str = "none, so values are relative to the photo's white"
    shading: np.ndarray | None = dataclasses.field(default=None, repr=False)
    board: str = ""
    gains: np.ndarray | None = None
    correction: Correction | None = dataclasses.field(default=None, repr=False)
    chart: ChartScore | None = dataclasses.field(default=None, repr=False)
    scored_with: str = ""

    @property
    def camera(self) -> Camera:
        """The camera to pass to a model, along with the result of `read_photo`."""
        return self.setup.camera

    @property
    def is_absolute(self) -> bool:
        """Whether a white patch or a chart fixes the scale of reflectance."""
        return self.gains is not None or self.correction is not None

    @property
    def notes(self) -> dict[str, str]:
        """What a cube records of its calibration."""
        notes = {"camera": self.setup.camera_note, "light": self.setup.light_note}
        notes["calibration"] = self.note
        if self.chart:
            notes["chart_error"] = (
                f"{self.chart.mrae:.1%} leave-one-out MRAE on {len(self.chart.errors)} patches, "
                f"with {self.scored_with}"
            )
        return notes

    def quantity(self, model: Model) -> str:
        """Returns what a model's cubes hold after this calibration."""
        return "reflectance" if self.is_absolute else model.quantity

    def check_model(self, model: Model) -> None:
        """Raises an error unless a model takes the signal of this calibration's camera."""
        ours, theirs = self.camera, model.camera
        fits = same_camera(ours, theirs)
        if takes_other_cameras(model) and ours.channels == theirs.channels:
            fits = model.method.any_bands or same_bands(ours.wavelengths, theirs.wavelengths)
        if not fits:
            raise InputError(
                f"The calibration is for another camera than the model's ({self.setup.camera_note}"
                f", {channel_count(ours.channels)}, {describe(ours.wavelengths)}). Pass the "
                "--model that it was made with, or calibrate again with this one."
            )

    def of_series(self, paths: Sequence[Path]) -> list[Path]:
        """Leaves the board out of a batch, and the other half of each pair of raw file and JPEG."""

        def is_of_our_kind(path: Path) -> bool:
            return (path.suffix.lower() in RAW_SUFFIXES) == (self.frame.kind == "raw")

        shots = {path.with_suffix("") for path in paths if is_of_our_kind(path)}
        photos = [x for x in paths if is_of_our_kind(x) or x.with_suffix("") not in shots]
        if twins := len(paths) - len(photos):
            logger.info("Of %d pairs of a raw and a rendered file, only one is used.", twins)
        boards = [x for x in photos if self.board and x.is_file() and photo_digest(x) == self.board]
        if len(boards) == len(photos):
            return photos
        for board in boards:
            logger.info("%s is the calibration's board, and is skipped.", board)
        return [photo for photo in photos if photo not in boards]

    def read_photo(self, path: Name) -> Photo:
        """Reads a photo of this set-up, and returns the calibrated signal of `camera`."""
        return self.applied_to(open_shot(Path(path), self.setup)).whole()

    def applied_to(self, shot: Shot) -> "CalibratedPhoto":
        """Returns a photo under this calibration, or refuses one from another set-up."""
        shot = self.frame.matched(shot)
        gain = self.frame.gain(shot)
        if self.shading is not None:
            self.frame.warn_of_aperture(shot)
        return CalibratedPhoto(self, shot, gain)


@dataclasses.dataclass(frozen=True, eq=False)
class CalibratedPhoto:
    """A photo that is developed on demand. `gain` takes it to the calibration's exposure."""

    calibration: Calibration
    shot: Shot
    gain: float

    def whole(self) -> Photo:
        """Returns all pixels."""
        rgb, decoding, clipped = self.shot.develop()
        height, width, _ = rgb.shape
        step = max(_STRIP_PIXELS // width, 1)
        for start in range(0, height, step):
            rows = slice(start, min(start + step, height))
            rgb[rows] = self._corrected(rgb[rows], *np.ogrid[rows, :width])
        scaled = "" if self.gain == 1 else f", multiplied by {self.gain:.4g} for its exposure"
        return Photo(rgb, decoding + scaled, clipped)

    def at(self, y: np.ndarray, x: np.ndarray) -> Photo:
        """Returns some pixels of `whole`, as a photo of one row."""
        photo = self.shot.develop_at(y, x)
        return photo._replace(rgb=self._corrected(photo.rgb, y, x))

    @np.errstate(invalid="ignore", over="ignore")
    def _corrected(self, rgb: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        field, correction = self.calibration.shading, self.calibration.correction
        rgb = self.gain * rgb
        shading = 1.0 if field is None else field_at(field, y, x, self.shot.stored.size)
        if correction:
            return correction(rgb, shading)
        gains = self.calibration.gains
        return rgb / shading if gains is None else rgb / shading * gains.astype(np.float32)
