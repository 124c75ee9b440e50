"""Reads a photo for a model, and determines its camera and illuminant."""

import dataclasses
import functools
import hashlib
import logging
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.damage import reading
from sissr_jax.files.images.channels import channel_count, image_files, read_for_camera
from sissr_jax.files.images.develop import (
    Photo,
    StoredPhoto,
    clipped_pixels,
    develop,
    pixel_developer,
)
from sissr_jax.files.images.encodings import ENCODINGS, Encoding
from sissr_jax.files.images.linear import recorded_camera
from sissr_jax.files.images.sensors import Sensor
from sissr_jax.files.images.spaces import Space
from sissr_jax.models.loading import PRETRAINED
from sissr_jax.models.model import Model
from sissr_jax.photos.setups import Name, Setup, setup_for, takes_other_cameras
from sissr_jax.physics.bands import same_bands
from sissr_jax.physics.camera import Camera, same_camera
from sissr_jax.registry import names_code

logger = logging.getLogger(__name__)

_SMOOTH_NM = 60.0
_AS_RECORDED = "as the image records"
_CAST = 1.25  # A smaller ratio between the channels' means is no sign of a missing balance.


@dataclasses.dataclass(frozen=True, eq=False)
class Shot:
    """A photo's stored values and its set-up."""

    path: Path
    stored: StoredPhoto
    setup: Setup

    @functools.cached_property
    def space(self) -> Space:
        """The colour space of the stored values."""
        with reading(self.path):
            rule = self.setup.encoding.for_channels(self.setup.camera.channels)
            return rule.space_of(self.stored)

    @functools.cached_property
    def photo(self) -> Photo:
        """The result of `develop`, which is kept."""
        return self.develop()

    @functools.cached_property
    def clipped(self) -> np.ndarray:
        """Which pixels of the upright photo have a clipped channel."""
        return clipped_pixels(self.stored)

    def develop(self) -> Photo:
        """Returns the signal of the set-up's camera, in a new array."""
        with reading(self.path):
            photo = develop(self.stored, self.space, keep_grey=self.setup.camera.channels == 1)
        return self._mixed(photo)

    def develop_at(self, y: np.ndarray, x: np.ndarray) -> Photo:
        """Returns some pixels of `develop`, as a photo of one row."""
        return self._mixed(self._pixel_developer(y, x))

    @functools.cached_property
    def _pixel_developer(self) -> Callable[[np.ndarray, np.ndarray], Photo]:
        keep_grey = self.setup.camera.channels == 1
        with reading(self.path):
            return pixel_developer(self.stored, self.space, keep_grey=keep_grey)

    def _mixed(self, photo: Photo) -> Photo:
        """Applies the set-up's matrix in place to developed pixels."""
        if self.setup.mixing is None:
            return photo
        matrix = self.setup.mixing.astype(np.float32)
        for row in photo.rgb:
            row[:] = row @ matrix
        notes = filter(None, (photo.decoding, self.setup.mixing_note))
        return photo._replace(decoding=", ".join(notes))


def input_files(model: Model, names: Iterable[Name | float | None]) -> list[Path]:
    """Returns what no output may replace: the model, its custom code, and any file in `names`."""
    code = filter(names_code, (model.config.method, model.config.backbone))
    return [Path(str(name)) for name in (*names, model.source, *code, *PRETRAINED.values()) if name]


def photo_digest(path: Path) -> str:
    """Returns a checksum that identifies a photo, without naming it."""
    with image_files(path)[-1].open("rb") as file:  # In ENVI, that is the data.
        return f"SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"


def open_shot(path: Path, setup: Setup) -> Shot:
    """Reads a photo's stored values for a set-up that is already settled."""
    source = recorded_camera(path)
    with reading(path):
        stored = read_for_camera(path, setup.camera.channels)
    if source is not None:  # A simulated image has no EXIF to tell its camera from another.
        checksum = zlib.crc32(np.asarray(source.response, np.float16).tobytes())
        stored = stored._replace(capture=stored.capture._replace(camera=f"simulated {checksum:x}"))
    return Shot(path, stored, setup)


def read_shot(
    model: Model,
    path: Path,
    camera: Name | None = None,
    light: Name | float | None = None,
    *,
    channels: str = "",
    linear: bool | None = None,
    unbalanced: bool = False,
    calibration: Literal["white", "chart"] | None = None,
) -> Shot:
    """Reads a photo, and settles its set-up from the options of `calibrate_photo`."""
    setup, count = setup_for(model, camera, light, channels), model.camera.channels
    if linear is False and count != 3:
        raise InputError("--no-linear decodes sRGB, which needs three channels. Remove it.")
    source = recorded_camera(path) if linear is None else None
    if source and source.channels != count:
        raise InputError(
            f"{path} is from a camera with {channel_count(source.channels)}, but the model takes "
            f"{count}. Use a model for that camera."
        )
    if model.several_cameras and camera is None and source is None:
        or_srgb = ", or --camera srgb for an ordinary photo" if count == 3 else ""
        raise InputError(
            "This model was trained on several cameras. Pass the one that took the image with "
            f"--camera{or_srgb}."
        )
    rule = ENCODINGS["declared"] if source else _overruled(setup.encoding, linear, camera)
    rule = rule._replace(calibration=calibration, illuminant=setup.encoding.illuminant)
    if source:
        setup = _for_simulated(setup, model, source, camera, light, path)
    shot = open_shot(path, setup._replace(encoding=rule))
    if source:
        return shot
    if unbalanced and not isinstance(shot.stored.declared, Sensor):
        return dataclasses.replace(shot, setup=_balanced(shot.setup, shot.stored))
    if count != 3 and not calibration and _looks_unbalanced(shot.photo.rgb, setup.gains):
        logger.warning(
            "%s is read as balanced, so that white is equal in all channels, but it does not "
            "look so. If it holds the sensor's own signal, pass --unbalanced.",
            path,
        )
    return shot


def _for_simulated(
    setup: Setup,
    model: Model,
    source: Camera,
    camera: Name | None,
    light: Name | float | None,
    path: Path,
) -> Setup:
    """Reconciles the options with the camera that a simulated image records."""
    is_rgb = source.channels == 3
    if camera and light is not None:
        return setup
    if light is not None:
        is_srgb = is_rgb and np.min(source.response) < 0
        if is_srgb and setup.encoding.raw == "srgb":
            return setup
        return _as_recorded(setup, model, source, light)
    cameras = [source, setup.camera]
    if is_rgb:  # RGB that differs only by an overall gain is the same at another exposure.
        cameras = [c._replace(response=c.response / np.sum(c.response)) for c in cameras]
    needs_camera = model.several_cameras and camera is None
    if same_camera(*cameras) and not needs_camera:
        return setup
    if camera and not model.method.any_bands:
        return _as_named(setup, source, path)
    if camera:
        logger.warning("%s records its camera, so --camera applies only with --light.", path)
    return _as_recorded(setup, model, source, None)


def _as_named(setup: Setup, source: Camera, path: Path) -> Setup:
    """Takes a simulated image for one of the camera that the user names, but undoes its balance."""
    white = np.sum(source.response, axis=0)
    if not same_camera(source._replace(response=source.response / white), setup.camera):
        logger.warning("%s was simulated with another camera than --camera, which is used.", path)
    return setup._replace(mixing=np.diag(1 / white))


def _balanced(setup: Setup, stored: StoredPhoto) -> Setup:
    """Applies the camera's gains. Integers have no unit, so their strongest channel is kept."""
    if setup.gains is None:
        raise InputError(
            "--unbalanced needs the camera's gains, which are not known. Use --white instead."
        )
    gains = setup.gains if stored.values.dtype.kind == "f" else setup.gains / setup.gains.min()
    return setup._replace(mixing=np.diag(gains), mixing_note="balanced for the camera")


def _looks_unbalanced(image: np.ndarray, gains: np.ndarray | None) -> bool:
    """Returns whether the gains would remove most of the difference between the channels' means."""
    means = np.nanmean(image, axis=(0, 1), dtype=float)
    if gains is None or not (means > 0).all():
        return False
    before, after = np.ptp(np.log(means)), np.ptp(np.log(means * gains))
    return bool(before > np.log(_CAST) and after < 0.75 * before)


def _as_recorded(setup: Setup, model: Model, source: Camera, light: Name | float | None) -> Setup:
    """Uses the camera that a simulated image records, or converts it to the model's camera."""
    white = np.sum(source.response, axis=0)
    simulated, balance = Camera(source.wavelengths, source.response / white), np.diag(1 / white)
    simulated = simulated if light is None else simulated.under(light)
    light_note = _AS_RECORDED if light is None else setup.light_note
    if takes_other_cameras(model) and same_bands(simulated.wavelengths, setup.camera.wavelengths):
        return Setup(simulated, setup.encoding, _AS_RECORDED, light_note, mixing=balance)
    mixing = balance @ _conversion(simulated, setup.camera)
    return setup._replace(mixing=mixing, mixing_note="converted from another camera to the model's")


def _overruled(rule: Encoding, linear: bool | None, camera: Name | None) -> Encoding:
    """Applies --linear or --no-linear. Raw files keep the white balance that the camera needs."""
    if linear is None:
        return rule
    if linear:
        return ENCODINGS["linear"]._replace(raw=rule.raw)
    return ENCODINGS["srgb"]._replace(raw=rule.raw if camera else "srgb")


def _conversion(source: Camera, target: Camera) -> np.ndarray:
    """Returns the matrix between two cameras that is best for smooth spectra, and keeps grey."""

    def covariance(first: Camera, second: Camera) -> np.ndarray:
        distance = np.abs(np.subtract.outer(first.wavelengths, second.wavelengths)) / _SMOOTH_NM
        prior = 1e4 + (1 + distance) * np.exp(-distance)  # A free offset plus a Matern process.
        return np.asarray(first.response).T @ prior @ np.asarray(second.response)

    return np.linalg.lstsq(covariance(source, source), covariance(source, target))[0]
