"""Reads a photo for a model, and determines its camera and illuminant."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.damage import reading
from sissr_jax.files.images.channels import channel_count, read_for_camera
from sissr_jax.files.images.develop import Photo, StoredPhoto, clipped_pixels, develop
from sissr_jax.files.images.encodings import ENCODINGS, Encoding
from sissr_jax.files.images.linear import recorded_camera
from sissr_jax.files.images.sensors import Sensor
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


class PhotoInput(NamedTuple):
    """A photo, its camera and illuminant, and which pixels are clipped."""

    photo: Photo
    setup: Setup
    clipped: np.ndarray


def input_files(model: Model, names: Iterable[Name | float | None]) -> list[Path]:
    """Returns what no output may replace: the model, its custom code, and any file in `names`."""
    code = filter(names_code, (model.config.method, model.config.backbone))
    return [Path(str(name)) for name in (*names, model.source, *code, *PRETRAINED.values()) if name]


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
) -> PhotoInput:
    """Reads a photo as `reconstruct_photo` does. `clipped` is empty without a `calibration`."""
    setup, count = setup_for(model, camera, light, channels), model.camera.channels
    if linear is False and count != 3:
        raise InputError("--no-linear decodes sRGB, which needs three channels. Remove it.")
    source = recorded_camera(path) if linear is None else None
    if source and source.channels != count:
        raise InputError(
            f"{path} is from a camera with {channel_count(source.channels)}, but the model takes "
            f"{count}. Use a model for that camera."
        )
    needs_camera = model.several_cameras and camera is None
    if needs_camera and source is None:
        or_srgb = ", or --camera srgb for an ordinary photo" if count == 3 else ""
        raise InputError(
            "This model was trained on several cameras. Pass the one that took the image with "
            f"--camera{or_srgb}."
        )
    rule = ENCODINGS["declared"] if source else _overruled(setup.encoding, linear, camera)
    rule = rule._replace(calibration=calibration, illuminant=setup.encoding.illuminant)
    with reading(path):
        stored = read_for_camera(path, count)
        photo = develop(stored, rule.for_channels(count).space_of(stored), keep_grey=count == 1)
    shot = PhotoInput(
        photo, setup, clipped_pixels(stored) if calibration else np.zeros((0, 0), bool)
    )
    if source is None:
        if unbalanced and not isinstance(stored.declared, Sensor):
            return shot._replace(photo=_balanced(photo, stored, setup.gains))
        if count != 3 and not calibration and _looks_unbalanced(photo.rgb, setup.gains):
            logger.warning(
                "%s is read as balanced, so that white is equal in all channels, but it does not "
                "look so. If it holds the sensor's own signal, pass --unbalanced.",
                path,
            )
        return shot
    if camera and light is not None:
        return shot
    if light is not None:
        is_srgb = count == 3 and np.min(source.response) < 0
        if is_srgb and setup.encoding.raw == "srgb":
            return shot
        return _as_recorded(shot, model, source, light)
    cameras = [source, setup.camera]
    if count == 3:  # RGB that differs only by an overall gain is the same at another exposure.
        cameras = [c._replace(response=c.response / np.sum(c.response)) for c in cameras]
    is_expected = same_camera(*cameras) and not needs_camera
    if is_expected:
        return shot
    if camera and not model.method.any_bands:
        return _as_named(shot, source, path)
    if camera:
        logger.warning("%s records its camera, so --camera applies only with --light.", path)
    return _as_recorded(shot, model, source, None)


def _as_named(shot: PhotoInput, source: Camera, path: Path) -> PhotoInput:
    """Takes a simulated image for one of the camera that the user names, but undoes its balance."""
    white = np.sum(source.response, axis=0)
    if not same_camera(source._replace(response=source.response / white), shot.setup.camera):
        logger.warning("%s was simulated with another camera than --camera, which is used.", path)
    return shot._replace(photo=shot.photo._replace(rgb=shot.photo.rgb / white))


def _balanced(photo: Photo, stored: StoredPhoto, gains: np.ndarray | None) -> Photo:
    """Applies the camera's gains. Integers have no unit, so their strongest channel is kept."""
    if gains is None:
        raise InputError(
            "--unbalanced needs the camera's gains, which are not known. Use --white instead."
        )
    gains = gains if stored.values.dtype.kind == "f" else gains / gains.min()
    np.multiply(photo.rgb, gains.astype(np.float32), out=photo.rgb)
    return photo._replace(decoding=f"{photo.decoding}, balanced for the camera")


def _looks_unbalanced(image: np.ndarray, gains: np.ndarray | None) -> bool:
    """Returns whether the gains would remove most of the difference between the channels' means."""
    means = np.nanmean(image, axis=(0, 1), dtype=float)
    if gains is None or not (means > 0).all():
        return False
    before, after = np.ptp(np.log(means)), np.ptp(np.log(means * gains))
    return bool(before > np.log(_CAST) and after < 0.75 * before)


def _as_recorded(
    shot: PhotoInput, model: Model, source: Camera, light: Name | float | None
) -> PhotoInput:
    """Uses the camera that a simulated image records, or converts it to the model's camera."""
    photo, setup = shot.photo, shot.setup
    white = np.sum(source.response, axis=0)
    simulated = Camera(source.wavelengths, source.response / white)
    simulated, rgb = simulated if light is None else simulated.under(light), photo.rgb / white
    light_note = _AS_RECORDED if light is None else setup.light_note
    if takes_other_cameras(model) and same_bands(simulated.wavelengths, setup.camera.wavelengths):
        recorded = Setup(simulated, setup.encoding, _AS_RECORDED, light_note)
        return shot._replace(photo=photo._replace(rgb=rgb), setup=recorded)
    rgb = rgb @ _conversion(simulated, setup.camera).astype(np.float32)
    decoding = "another camera's linear signal, converted to the model's"
    return shot._replace(photo=Photo(rgb, decoding, photo.clipped))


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
