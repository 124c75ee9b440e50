"""Reads a photo for a model, and determines its camera and illuminant."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from sissr_jax.config import CameraConfig, Config
from sissr_jax.errors import InputError
from sissr_jax.files.damage import reading
from sissr_jax.files.images.develop import Photo, clipped_pixels, develop
from sissr_jax.files.images.encodings import AS_SHOT, ENCODINGS, Encoding, parse_encoding
from sissr_jax.files.images.formats import read_stored
from sissr_jax.files.images.linear import recorded_camera
from sissr_jax.files.images.spaces import LINEAR
from sissr_jax.models.loading import PRETRAINED
from sissr_jax.models.model import Model
from sissr_jax.physics.bands import same_bands
from sissr_jax.physics.camera import Camera, same_camera
from sissr_jax.registry import names_code
from sissr_jax.runs.model_encodings import encoding_of, guarded

Name = str | os.PathLike[str]

_SMOOTH_NM = 60.0
_DAYLIGHT = "D65 (assumed)"
_AS_TRAINED = "as the model was trained"
_AS_RECORDED = "as the image records"
_NOT_A_SIGNAL = (
    "--camera is for raw files and linear images. Remove it for an ordinary photo, or add "
    "--linear if these values are that camera's signal."
)


class Setup(NamedTuple):
    """A camera under its illuminant, the encoding of its files, and notes for the cube's header."""

    camera: Camera
    encoding: Encoding
    camera_note: str
    light_note: str


class PhotoInput(NamedTuple):
    """A photo, its camera and illuminant, and which pixels are clipped."""

    photo: Photo
    setup: Setup
    clipped: np.ndarray


def input_files(model: Model, names: Iterable[Name | float | None]) -> list[Path]:
    """Returns what no output may replace: the model, its custom code, and any file in `names`."""
    code = filter(names_code, (model.config.method, model.config.backbone))
    return [Path(str(name)) for name in (*names, model.source, *code, *PRETRAINED.values()) if name]


def setup_for(model: Model, camera: Name | None = None, light: Name | float | None = None) -> Setup:
    """Resolves the names of a camera and an illuminant for a model."""
    for option, name in {"camera": camera, "light": light}.items():
        if name is not None and not str(name).strip():
            raise InputError(f"--{option} is empty. Pass a name or a file, or remove the option.")
    rule = parse_encoding(guarded(model.encoding, model.camera))
    is_srgb = rule.raw == "srgb"
    if camera is None and light is None:
        light_note = _DAYLIGHT if is_srgb and model.method.any_camera else _AS_TRAINED
        return Setup(model.camera, rule, "sRGB" if is_srgb else _AS_TRAINED, light_note)
    if not model.method.any_camera:
        raise InputError(
            "This model was trained for one camera and illuminant. Remove --camera and --light, or "
            "use a model that accepts any, such as the pretrained one."
        )
    kind, _, camera_light = os.fspath(camera or "srgb").partition(":")
    grid = np.asarray(model.camera.wavelengths)
    if camera and kind != "srgb":
        return _sensor_setup(os.fspath(camera), light, grid)
    if camera_light and light is not None:
        raise InputError(f"The camera {camera} already names an illuminant. Remove --light.")

    from sissr_jax.optics.cameras import load_camera  # Its readers are slow to import.

    light = camera_light or light
    lit = load_camera("srgb" if light is None else f"srgb:{light}", grid)
    rule = ENCODINGS["srgb"]._replace(illuminant=_white_of(light, grid))
    return Setup(lit, rule, "sRGB", _light_note(light))


def _white_of(light: Name | float | None, grid: np.ndarray) -> np.ndarray | None:
    """Returns an illuminant's XYZ, which balances a raw file that records no white."""
    from sissr_jax.colour_tables import observer
    from sissr_jax.optics.illuminants import load_light

    if light is None:
        return None
    return np.asarray(load_light(light, grid)) @ observer("cie1931", grid)


def read_shot(
    model: Model,
    path: Path,
    camera: Name | None = None,
    light: Name | float | None = None,
    *,
    linear: bool | None = None,
    calibration: Literal["white", "chart"] | None = None,
) -> PhotoInput:
    """Reads a photo as `reconstruct_photo` does. `clipped` is empty without a `calibration`."""
    setup = setup_for(model, camera, light)
    source = recorded_camera(path) if linear is None else None
    rule = ENCODINGS["declared"] if source else _overruled(setup.encoding, linear, camera)
    rule = rule._replace(calibration=calibration, illuminant=setup.encoding.illuminant)
    with reading(path):
        stored = read_stored(path)
        photo = develop(stored, rule.space_of(stored))
    shot = PhotoInput(
        photo, setup, clipped_pixels(stored) if calibration else np.zeros((0, 0), bool)
    )
    if source is None or (camera and light is not None):
        return shot
    if light is not None:
        is_srgb = np.min(source.response) < 0
        return shot if is_srgb else _as_recorded(shot, model, source, light)
    # A camera that differs only by an overall gain gives the same image at another exposure.
    unit = (c._replace(response=c.response / np.sum(c.response)) for c in (source, setup.camera))
    return shot if same_camera(*unit) else _as_recorded(shot, model, source, None)


def _as_recorded(
    shot: PhotoInput, model: Model, source: Camera, light: Name | float | None
) -> PhotoInput:
    """Uses the camera that a simulated image records, or converts it to the model's camera."""
    photo, setup = shot.photo, shot.setup
    white = np.sum(source.response, axis=0)
    simulated = Camera(source.wavelengths, source.response / white)
    simulated, rgb = simulated if light is None else simulated.under(light), photo.rgb / white
    light_note = _AS_RECORDED if light is None else setup.light_note
    if model.method.any_camera and same_bands(simulated.wavelengths, setup.camera.wavelengths):
        recorded = Setup(simulated, setup.encoding, _AS_RECORDED, light_note)
        return shot._replace(photo=photo._replace(rgb=rgb), setup=recorded)
    rgb = rgb @ _conversion(simulated, setup.camera).astype(np.float32)
    decoding = "another camera's linear RGB, converted to the model's"
    return shot._replace(photo=Photo(rgb, decoding, photo.clipped))


def _light_note(light: Name | float | None) -> str:
    if light is None:
        return _DAYLIGHT
    name = Path(str(light)).name
    return f"{name} K" if name.replace(".", "").isdigit() else name


def _sensor_setup(name: str, light: Name | float | None, grid: np.ndarray) -> Setup:
    """Returns the setup for a sensor. A given illuminant overrides the photo's white balance."""
    from sissr_jax.optics.cameras import load_camera
    from sissr_jax.optics.illuminants import load_light

    bare, power = load_camera(name, grid), load_light("D65" if light is None else light, grid)
    rule = parse_encoding(encoding_of(Config(camera=CameraConfig(name=name)), bare))
    lit, raw = bare.under(power), AS_SHOT
    if light is not None and rule.raw != AS_SHOT:
        gains = np.array(rule.raw.split(","), float) / (power @ np.asarray(bare.response))
        raw = ",".join(f"{gain:.6g}" for gain in gains / gains.min())
    # Naming the camera means that an untagged image of over 8 bits is its signal.
    rule = rule._replace(deep=LINEAR, raw=raw, remedy=_NOT_A_SIGNAL)
    rule = rule._replace(illuminant=_white_of(light, grid))
    return Setup(lit, rule, Path(name).name, _light_note(light))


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
