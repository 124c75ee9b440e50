"""The encoding in which a trained model takes its photos."""

import numpy as np

from sissr_jax import colour_tables
from sissr_jax.config import CameraConfig, Config
from sissr_jax.errors import InputError
from sissr_jax.physics.camera import Camera, same_camera

_LINEAR_8_BIT_SETS = ("ntire2020", "arad_1k")
_AS_SHOT = ":as-shot"


def encoding_of(config: Config, camera: Camera) -> str:
    """Returns the encoding for a run's config and camera. docs/photos.md has the rules."""
    data, settings = config.data, config.camera
    name, stated = settings.name, data.encoding
    if stated == "srgb" or (not stated and name.partition(":")[0] == "srgb"):
        return "srgb"
    fitted = name == "fit" or settings.fit_gains
    gains = "" if fitted or not settings.balance else _balancing_gains(settings, camera)
    if stated == "linear" or data.name in _LINEAR_8_BIT_SETS:
        return f"camera8{gains}"
    return "declared" if fitted else f"camera{gains}"


def guarded(encoding: str, camera: Camera) -> str:
    """Replaces a model's `linear`, which would read any JPEG as linear, by a camera encoding."""
    if encoding != "linear":
        return encoding
    return f"camera{_AS_SHOT}" if _are_equal(np.sum(camera.response, axis=0)) else "camera"


def _balancing_gains(settings: CameraConfig, camera: Camera) -> str:
    """Returns the gains that balanced the camera's sensitivities, which raw channels need too.

    If the sensitivities do not determine them, the photo's as-shot white balance is used. Other
    cameras than RGB have no raw files, so their gains keep the scale of the sensitivities.
    """
    measured = None if settings.name in colour_tables.OBSERVERS else _as_measured(settings, camera)
    if measured is None:
        return _AS_SHOT
    sums = measured.sum(axis=0)
    if camera.channels != 3:
        return _listed(1 / sums)
    if _are_equal(sums) or _are_equal(measured.max(axis=0), tolerance=0.03):
        return _AS_SHOT  # Each channel was scaled separately.
    return _listed(sums.max() / sums)


def _listed(gains: np.ndarray) -> str:
    return ":" + ",".join(f"{gain:.6g}" for gain in gains)


def _as_measured(settings: CameraConfig, camera: Camera) -> np.ndarray | None:
    """Returns the unbalanced sensitivities, unless their file is gone, changed or has several."""
    from sissr_jax.optics.cameras import load_camera  # Its readers are slow to import.

    name, channels = settings.name, settings.channels
    try:
        loaded = load_camera(name, camera.wavelengths, channels=channels, balance=False, quiet=True)
    except (InputError, OSError):
        return None
    measured = np.asarray(loaded.response)
    now, then = (
        camera._replace(response=x / np.sum(x, axis=0)) for x in (measured, camera.response)
    )
    return measured if same_camera(now, then, tolerance=0.02) else None


def _are_equal(values: np.ndarray, tolerance: float = 1e-3) -> bool:
    return bool(np.ptp(values) <= tolerance * values.max())
