"""The cameras of a config: one or several, named, read from files, or fitted to measured images."""

import dataclasses
import logging
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.config import CameraConfig, Config
from sissr_jax.data.sets import Split
from sissr_jax.errors import InputError
from sissr_jax.optics.cameras import NAMES, load_camera, load_cameras
from sissr_jax.physics.calibration import fit_camera, fit_gains, sample_pair
from sissr_jax.physics.camera import Camera, same_camera
from sissr_jax.physics.scenarios import MEASURED
from sissr_jax.runs.camera_sets import Cameras, CameraSet

logger = logging.getLogger(__name__)
FIT = "fit"
_FITTING_SCENES = 64
_POOR_FIT = 0.05
_MOST_HELD_OUT = 4


def named_cameras(settings: CameraConfig, wavelengths: ArrayLike, quiet: bool = False) -> Cameras:
    """Returns the cameras that the `camera` section of a config names, on these bands."""
    cameras = load_cameras(
        settings.name,
        wavelengths,
        channels=settings.channels,
        balance=settings.balance,
        quiet=quiet,
    )

    if len(cameras) > 1 and not settings.balance:  # They share cubes, and so need one scale.
        cameras = {k: _scaled(x, 1 / np.sum(x.response, axis=0).max()) for k, x in cameras.items()}
    return {name: _scaled(camera, settings.gain) for name, camera in cameras.items()}


def named_camera(settings: CameraConfig, wavelengths: ArrayLike) -> Camera:
    """Like `named_cameras`, where only one camera will do."""
    name, channels = settings.name, settings.channels
    camera = load_camera(name, wavelengths, channels=channels, balance=settings.balance)
    return _scaled(camera, settings.gain)


def settings_for_other(
    name: str, own: CameraConfig, camera: Camera, has_several: bool
) -> CameraConfig:
    """Returns the settings with which a model reads other cameras than its `own`.

    The scale of its one camera may not suit another. That of several cameras applies to any.
    """
    channels = own.channels or ("" if camera.channels == 3 else "all")
    if camera.channels == 3 and name.partition(":")[0] in NAMES:
        channels = ""
    scale = {} if has_several else {"balance": True, "gain": 1.0}
    return dataclasses.replace(own, name=name, channels=channels, **scale)  # type: ignore[arg-type]


def training_cameras(config: Config, wavelengths: ArrayLike) -> tuple[Camera, CameraSet]:
    """Returns a config's camera. If it names several, also returns them, with some held out."""
    cameras = named_cameras(config.camera, wavelengths)
    if len(cameras) == 1:
        return next(iter(cameras.values())), CameraSet()
    several = CameraSet(cameras, _held_out(cameras) if config.data.hold_out else ())
    if not several.train:
        raise InputError(f"The cameras of {config.camera.name} are all the same. Keep one.")
    return cameras[several.default_names[0]], several


def cameras_for(config: Config, scenes: Split) -> tuple[Camera, CameraSet]:
    """Like `training_cameras`, but fits the camera to the scenes' images if so asked."""
    settings, builder = config.camera, scenes.builder
    if config.scenario != MEASURED:
        if settings.name == FIT or settings.fit_gains:
            raise InputError("Fitting a camera needs measured images. Set scenario=measured.")
        return training_cameras(config, builder.wavelengths)
    if settings.name == FIT:
        return _fitted(scenes, None), CameraSet()
    camera = named_camera(settings, builder.wavelengths)
    require_image_channels(camera, builder.image_channels)
    return _fitted(scenes, camera) if settings.fit_gains else camera, CameraSet()


def require_image_channels(camera: Camera, measured: int) -> None:
    """Raises unless a camera has as many channels as the measured images."""
    if camera.channels != measured:
        raise InputError(
            f"The measured images have {measured} channels, and the camera has {camera.channels}. "
            "Use the camera that took them, and choose its columns with camera.channels."
        )


def white_camera(config: Config, camera: Camera, is_one_of_several: bool) -> tuple[str, Camera]:
    """Returns the camera whose image sets each cube's white level, named if it is another one.

    Several cameras must see the same cubes, so their scale cannot depend on any of them.
    """
    name, bands = config.data.white_camera, np.asarray(camera.wavelengths)
    if not (name or is_one_of_several):
        return "", camera
    if name or (bands.min() <= 450 and 650 <= bands.max() <= 780):
        return name or "cie1964", load_camera(name or "cie1964", bands, quiet=True)
    thirds = np.array_split(np.eye(len(bands), dtype="f4")[bands.argsort()], min(3, len(bands)))
    response = np.stack([third.mean(axis=0) for third in thirds], axis=-1)
    return "three equal ranges of bands", Camera(bands, response)


def paired(scenes: int, cameras: Iterable[str]) -> list[tuple[int, str]]:
    """Pairs scenes with cameras in turn, until each has been used. One camera is named ""."""
    names = list(cameras) or [""]
    return [(i % scenes, names[i % len(names)]) for i in range(max(scenes, len(names)))]


def _scaled(camera: Camera, gain: float) -> Camera:
    return camera._replace(response=np.float32(gain) * np.asarray(camera.response))


def _held_out(cameras: Cameras) -> tuple[str, ...]:
    """Picks a tenth of the cameras, evenly spaced by name, and any copies of those."""
    names, count = sorted(cameras), int(np.clip(len(cameras) // 10, 1, _MOST_HELD_OUT))
    picked = [cameras[names[(2 * i + 1) * len(names) // (2 * count)]] for i in range(count)]
    return tuple(name for name in names if any(same_camera(cameras[name], x) for x in picked))


def _fitted(scenes: Split, camera: Camera | None) -> Camera:
    """Fits the gains of a camera to the scenes' images, or without one its whole sensitivities."""
    builder = scenes.builder
    pairs = [sample_pair(cube, np.asarray(rgb)) for cube, rgb in scenes.spaced(_FITTING_SCENES)]
    if camera is None:
        fit = fit_camera(pairs, builder.wavelengths, auto_exposed=builder.auto_exposed)
    else:
        fit = fit_gains(pairs, camera)
    residual = f"The fitted camera leaves a residual of {fit.residual:.2%} of the signal."
    if fit.residual > _POOR_FIT:
        logger.warning("%s Check data.encoding, and that images and cubes are aligned.", residual)
    else:
        logger.info(residual)
    return fit.camera
