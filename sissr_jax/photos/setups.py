"""Resolves the camera and the illuminant that a user names for a model."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sissr_jax.config import CameraConfig, Config
from sissr_jax.errors import InputError
from sissr_jax.files.images.encodings import AS_SHOT, ENCODINGS, Encoding, parse_encoding
from sissr_jax.files.images.spaces import LINEAR
from sissr_jax.models.model import Model
from sissr_jax.physics.camera import Camera
from sissr_jax.runs.model_encodings import encoding_of, guarded

Name = str | os.PathLike[str]

_DAYLIGHT = "D65 (assumed)"
_AS_TRAINED = "as the model was trained"
_NOT_A_SIGNAL = (
    "--camera is for raw files and linear images. Remove it for an ordinary photo, or add "
    "--linear if these values are that camera's signal."
)


class Setup(NamedTuple):
    """A camera under its illuminant, the encoding of its files, and notes for the cube's header.

    `gains` take the channels of the sensitivities as tabulated to those of `camera`, if known.
    `mixing` is a matrix that a decoded image still needs, and `mixing_note` says why.
    """

    camera: Camera
    encoding: Encoding
    camera_note: str
    light_note: str
    gains: np.ndarray | None = None
    mixing: np.ndarray | None = None
    mixing_note: str = ""


def takes_other_cameras(model: Model) -> bool:
    """Returns whether a model is designed for other cameras, or was trained on several."""
    return model.method.any_camera or model.several_cameras


def setup_for(
    model: Model, camera: Name | None = None, light: Name | float | None = None, channels: str = ""
) -> Setup:
    """Resolves the names of a camera and an illuminant for a model."""
    _check_options(model, camera, light, channels)
    if not channels and model.camera.channels != 3:
        channels = model.config.camera.channels or "all"
    is_own = light is None or not (_assumes_daylight(model) or model.encoding == "srgb")
    if camera is None and is_own:
        setup = _own_setup(model, light)
    elif camera is None or os.fspath(camera).partition(":")[0] == "srgb":
        setup = _srgb_setup(model, camera, light, channels)
    else:
        setup = _sensor_setup(model, os.fspath(camera), light, channels)
    model.check_camera(setup.camera)
    return setup


def _check_options(
    model: Model, camera: Name | None, light: Name | float | None, channels: str
) -> None:
    for option, name in {"camera": camera, "light": light}.items():
        if name is not None and not str(name).strip():
            raise InputError(f"--{option} is empty. Pass a name or a file, or remove the option.")
    if channels and camera is None:
        raise InputError("--channels selects columns of --camera. Pass that too, or remove it.")
    if (camera is not None or light is not None) and not takes_other_cameras(model):
        raise InputError(
            "This model was trained for one camera and illuminant. Remove --camera and --light, or "
            "use a model that accepts any, such as the pretrained one."
        )
    if light is not None and not model.method.any_camera:
        raise InputError(
            "This model's method cannot divide out an illuminant. Remove --light, or use a model "
            "of the method sissr_any."
        )


def _assumes_daylight(model: Model) -> bool:
    """Returns whether a model estimates reflectance, so that a sensor needs an illuminant.

    A model that was trained on scenes estimates the light that reaches the sensor.
    """
    return model.method.any_bands or model.quantity == "reflectance"


def _own_setup(model: Model, light: Name | float | None) -> Setup:
    rule = parse_encoding(guarded(model.encoding, model.camera))
    if rule.raw == "srgb":
        return Setup(
            model.camera, rule, "sRGB", _DAYLIGHT if model.method.any_camera else _AS_TRAINED
        )
    gains = None if rule.raw == AS_SHOT else np.array(rule.raw.split(","), float)
    if gains is not None and (gains == 1).all():
        gains = np.ones(model.camera.channels)
    return _lit(Setup(model.camera, rule, _AS_TRAINED, _AS_TRAINED, gains), light)


def _srgb_setup(
    model: Model, camera: Name | None, light: Name | float | None, channels: str
) -> Setup:
    from sissr_jax.optics.cameras import load_camera  # Its readers are slow to import.

    camera_light = os.fspath(camera or "").partition(":")[2]
    if camera_light and light is not None:
        raise InputError(f"The camera {camera} already names an illuminant. Remove --light.")
    light, grid = camera_light or light, np.asarray(model.camera.wavelengths)
    lit = load_camera("srgb" if light is None else f"srgb:{light}", grid, channels=channels)
    rule = ENCODINGS["srgb"]._replace(illuminant=_white_of(light, grid))
    return Setup(lit, rule, "sRGB", _light_note(light))


def _sensor_setup(model: Model, name: str, light: Name | float | None, channels: str) -> Setup:
    from sissr_jax.optics.cameras import load_camera

    grid = np.asarray(model.camera.wavelengths)
    bare = load_camera(name, grid, channels=channels)
    tabulated = load_camera(name, grid, channels=channels, balance=False, quiet=True)
    rule = parse_encoding(encoding_of(Config(camera=CameraConfig(name, channels)), bare))
    # Naming the camera means that an untagged image of over 8 bits is its signal.
    rule = rule._replace(deep=LINEAR, remedy=_NOT_A_SIGNAL)
    setup = Setup(bare, rule, Path(name).name, _AS_TRAINED, 1 / np.sum(tabulated.response, axis=0))
    if light is None and _assumes_daylight(model):
        as_shot = rule._replace(raw=AS_SHOT)
        return _lit(setup, "D65")._replace(encoding=as_shot, light_note=_DAYLIGHT)
    return _lit(setup, light)


def _lit(setup: Setup, light: Name | float | None) -> Setup:
    """Puts a sensor under an illuminant, which overrides the white balance of a raw file."""
    if light is None:
        return setup
    from sissr_jax.optics.illuminants import load_light

    camera, rule, note, gains = setup.camera, setup.encoding, setup.camera_note, setup.gains
    grid = np.asarray(camera.wavelengths)
    power = load_light(light, grid)
    lit, white = camera.under(power), np.asarray(power @ np.asarray(camera.response))
    if rule.raw != AS_SHOT and camera.channels == 3:
        raw = np.array(rule.raw.split(","), float) / white
        rule = rule._replace(raw=",".join(f"{gain:.6g}" for gain in raw / raw.min()))
    rule = rule._replace(illuminant=_white_of(light, grid))
    gains = None if gains is None else gains * white.max() / white
    return Setup(lit, rule, note, _light_note(light), gains)


def _white_of(light: Name | float | None, grid: np.ndarray) -> np.ndarray | None:
    """Returns an illuminant's XYZ, which balances a raw file that records no white."""
    from sissr_jax.colour_tables import observer
    from sissr_jax.optics.illuminants import load_light

    if light is None:
        return None
    return np.asarray(load_light(light, grid)) @ observer("cie1931", grid)


def _light_note(light: Name | float | None) -> str:
    if light is None:
        return _DAYLIGHT
    name = Path(str(light)).name
    return f"{name} K" if name.replace(".", "").isdigit() else name
