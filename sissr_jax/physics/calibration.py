"""Fits a camera's response to spectra and the signals that it recorded of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.physics.bands import widths
from sissr_jax.physics.camera import Camera, require_channels

SMOOTHNESS = 0.01
_SAMPLE = 5000


class Pair(NamedTuple):
    """Spectra of shape (samples, bands) and their linear camera signals, at one exposure."""

    spectra: np.ndarray
    rgb: np.ndarray


class CameraFit(NamedTuple):
    """A fitted camera, and its RMS residual as a fraction of the RMS signal."""

    camera: Camera
    residual: float


def sample_pair(cube: np.ndarray, image: np.ndarray) -> Pair:
    """Returns a fixed sample of the pixels that are known in both and not clipped at 1."""
    if cube.shape[:2] != image.shape[:2]:
        raise InputError(
            f"The cube has {cube.shape[:2]} pixels, but its image {image.shape[:2]}. Align them."
        )
    measured = np.isfinite(image) & (image != 1)
    usable = np.flatnonzero(np.isfinite(cube).all(axis=-1) & measured.all(axis=-1))
    rows, columns = np.divmod(np.random.RandomState(0).permutation(usable)[:_SAMPLE], cube.shape[1])
    return Pair(cube[rows, columns].astype(float), image[rows, columns].astype(float))


def fit_camera(
    pairs: Sequence[Pair],
    wavelengths: np.ndarray,
    *,
    smoothness: float = SMOOTHNESS,
    auto_exposed: bool = False,
) -> CameraFit:
    """Fits non-negative spectral sensitivities by least squares, with a penalty on curvature.

    With `auto_exposed`, each pair has its own gain, and the camera gets their geometric mean.
    """
    import scipy.optimize  # It is slow to import.

    _check(pairs)
    share, order = widths(wavelengths) / np.median(widths(wavelengths)), np.argsort(wavelengths)
    steps = np.diff(wavelengths[order]) / 10
    slope = np.diff(np.eye(len(share))[order], axis=0) / steps[:, None]
    bend = np.diff(slope, axis=0) / np.sqrt(steps[1:] + steps[:-1])[:, None]
    design = np.concatenate([pair.spectra for pair in pairs]) * share
    bend *= smoothness * np.linalg.norm(design) / np.median(widths(wavelengths) / 10)
    q, r = np.linalg.qr(np.r_[design, bend])

    gains = np.ones(len(pairs))
    for _ in range(20 if auto_exposed else 1):
        if auto_exposed:
            gains /= np.exp(np.mean(np.log(gains)))
        rgb = np.concatenate([pair.rgb / gain for pair, gain in zip(pairs, gains, strict=True)])
        channels = [scipy.optimize.nnls(r, column)[0] for column in (q[: len(rgb)].T @ rgb).T]
        response = np.stack(channels, axis=-1) * share[:, None]
        if auto_exposed:
            gains = np.array([p.rgb.sum() / (p.spectra @ response).sum() for p in pairs])
    return score_camera(Camera(wavelengths, response.astype(np.float32)), design / share, rgb)


def fit_gains(pairs: Sequence[Pair], camera: Camera) -> CameraFit:
    """Fits one gain for each channel of a camera, and keeps the shapes of its sensitivities."""
    _check(pairs)
    spectra, rgb = (np.concatenate(parts) for parts in zip(*pairs, strict=True))
    require_channels(rgb, camera.channels)
    expected = spectra @ np.asarray(camera.response)
    gains = np.sum(expected * rgb, axis=0) / np.sum(expected**2, axis=0)
    return score_camera(
        camera._replace(response=(camera.response * gains).astype(np.float32)), spectra, rgb
    )


def score_camera(camera: Camera, spectra: np.ndarray, rgb: np.ndarray) -> CameraFit:
    """Returns the camera with its residual on these colours."""
    require_channels(rgb, camera.channels)
    error = spectra @ np.asarray(camera.response) - rgb
    return CameraFit(camera, float(np.linalg.norm(error) / np.linalg.norm(rgb)))


def _check(pairs: Sequence[Pair]) -> None:
    for spectra, rgb in pairs:
        if len(spectra) != len(rgb):
            raise InputError(f"There are {len(spectra)} spectra but {len(rgb)} RGB. Pair them up.")
        if not (spectra.any() and rgb.any()):
            raise InputError("A pair has only black, clipped or NaN pixels. Remove that pair.")
    if sum(len(pair.rgb) for pair in pairs) < 6:
        raise InputError("A camera cannot be fitted to fewer than 6 colours. Add more.")
    counts = sorted({pair.rgb.shape[-1] for pair in pairs})
    if len(counts) > 1:
        raise InputError(
            f"Some images have {counts[0]} channels and others {counts[-1]}. "
            "Use images of one camera."
        )
    is_lit = np.any([(pair.rgb > 0).any(axis=0) for pair in pairs], axis=0)
    if not is_lit.all():
        raise InputError(
            f"Channel {is_lit.argmin() + 1} is black in every image, so it cannot be fitted. "
            "Remove that channel, or add images in which it has a signal."
        )
