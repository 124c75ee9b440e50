"""The camera of a config: named, read from a file, or fitted to measured images."""

import logging

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.config import CameraConfig
from sissr_jax.data.sets import Split
from sissr_jax.errors import InputError
from sissr_jax.optics.cameras import load_camera
from sissr_jax.physics.calibration import fit_camera, fit_gains, sample_pair
from sissr_jax.physics.camera import Camera

logger = logging.getLogger(__name__)
FIT = "fit"
_FITTING_SCENES = 64
_POOR_FIT = 0.05


def named_camera(settings: CameraConfig, wavelengths: ArrayLike) -> Camera:
    """Returns the camera that the `camera` section of a config names, on these bands."""
    camera = load_camera(settings.name, wavelengths, balance=settings.balance)
    return camera._replace(response=np.float32(settings.gain) * np.asarray(camera.response))


def camera_for(settings: CameraConfig, scenes: Split) -> Camera:
    """Returns the camera for these training scenes, fitted to their images if so asked."""
    builder = scenes.builder
    if settings.name != FIT and not settings.fit_gains:
        return named_camera(settings, builder.wavelengths)
    if not builder.reading.measured:
        raise InputError("Fitting a camera needs measured images. Set scenario=measured.")

    pairs = [sample_pair(cube, np.asarray(rgb)) for cube, rgb in scenes.spaced(_FITTING_SCENES)]
    if settings.name == FIT:
        fit = fit_camera(pairs, builder.wavelengths, auto_exposed=builder.auto_exposed)
    else:
        fit = fit_gains(pairs, named_camera(settings, builder.wavelengths))
    residual = f"The fitted camera leaves a residual of {fit.residual:.2%} of the signal."
    if fit.residual > _POOR_FIT:
        logger.warning("%s Check data.encoding, and that images and cubes are aligned.", residual)
    else:
        logger.info(residual)
    return fit.camera
