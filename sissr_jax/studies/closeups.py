"""One scene in detail: a method's errors in a few bands, and its mean spectrum in a patch."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError, unknown
from sissr_jax.evaluation.details import render
from sissr_jax.evaluation.scoring import EvalSetup, Trial
from sissr_jax.physics.bands import describe

_LONGEST_SIDE = 640  # Larger scenes are subsampled, since a printed panel shows no more.
_PATCHES_PER_SIDE = 16


class ViewError(InputError):
    """The scenes lack the band or the patch that was asked for."""


class Closeup(NamedTuple):
    """The arrays of the figures of one scene.

    Attributes:
        scene: Its name.
        size: Its height and width.
        rendering: The scene in 8-bit sRGB.
        bands: The wavelengths of the chosen bands.
        truth: The true values in those bands.
        error: The absolute errors in them.
        patch: The first column, the first row and the side of the patch.
        spectra: The true and the estimated mean spectrum of the patch, with NaN in unscored bands.
    """

    scene: np.ndarray
    size: np.ndarray
    rendering: np.ndarray
    bands: np.ndarray
    truth: np.ndarray
    error: np.ndarray
    patch: np.ndarray
    spectra: np.ndarray


@dataclasses.dataclass(frozen=True)
class View:
    """What to show. The defaults are the first scene, three bands, and an even, bright patch.

    Attributes:
        scene: A scene's name.
        bands: Wavelengths in nm, each of which selects the nearest band.
        patch: The column and row of a square's centre, and its side.
    """

    scene: str = ""
    bands: Sequence[float] = ()
    patch: Sequence[int] = ()

    def __post_init__(self) -> None:
        is_whole = all(float(number).is_integer() for number in self.patch)
        if self.patch and not (len(self.patch) == 3 and is_whole and self.patch[2] >= 1):
            raise InputError("--patch takes the centre and side of a square in pixels: X,Y,SIZE.")

    def __bool__(self) -> bool:
        return bool(self.scene or self.bands or self.patch)

    def index_in(self, names: Sequence[str]) -> int:
        """Returns the index of the scene, whose folder and case matter only to tell it apart."""
        if not self.scene or self.scene in names:
            return names.index(self.scene) if self.scene else 0
        ending = f"/{self.scene.casefold()}"
        alike = [i for i, name in enumerate(names) if f"/{name.casefold()}".endswith(ending)]
        if len(alike) != 1:
            raise unknown("scored scene", self.scene, names)
        return alike[0]

    def of(self, trial: Trial, name: str, setup: EvalSetup) -> Closeup:
        """Returns the close-up of a scene's prediction."""
        cube, estimate = np.asarray(trial.cube), np.asarray(trial.prediction.spectra)
        wavelengths, scored = (
            np.asarray(setup.dataset.camera.wavelengths),
            setup.dataset.shared_bands,
        )
        bands = np.flatnonzero(scored)[self._band_indices(wavelengths[scored])]
        left, top, side = self._square(cube, name) if self.patch else _even_patch(cube)
        pixels = np.stack([x[top : top + side, left : left + side] for x in (cube, estimate)])
        is_unknown = np.broadcast_to(~np.isfinite(pixels[0]) | ~scored, pixels.shape)
        if self.patch and is_unknown.all():
            raise ViewError(f"{name} has no true spectra in that patch. Choose another --patch.")
        stride = math.ceil(max(cube.shape[:2]) / _LONGEST_SIDE)
        shown, estimated = cube[::stride, ::stride], estimate[::stride, ::stride]
        return Closeup(
            scene=np.array(name),
            size=np.array(cube.shape[:2]),
            rendering=render(shown, setup),
            bands=wavelengths[bands],
            truth=shown[..., bands],
            error=np.abs(estimated[..., bands] - shown[..., bands]),
            patch=np.array([left, top, side]),
            spectra=np.ma.array(pixels, mask=is_unknown).mean(axis=(1, 2)).filled(np.nan),
        )

    def _band_indices(self, wavelengths: np.ndarray) -> list[int]:
        low, high = wavelengths.min(), wavelengths.max()
        margin = (high - low) / max(len(wavelengths) - 1, 1) / 2
        for wanted in self.bands:
            if not low - margin <= wanted <= high + margin:
                raise ViewError(
                    f"There is no band at {wanted:g} nm. The scenes have {describe(wavelengths)}, "
                    "so give --bands within that range."
                )
        chosen = self.bands or low + (high - low) * np.array([1, 3, 5]) / 6
        return list(dict.fromkeys(int(np.abs(wavelengths - x).argmin()) for x in chosen))

    def _square(self, cube: np.ndarray, name: str) -> tuple[int, int, int]:
        (x, y, side), (height, width) = map(int, self.patch), cube.shape[:2]
        left, top = x - side // 2, y - side // 2
        if min(left, top) < 0 or left + side > width or top + side > height:
            raise ViewError(
                f"The patch {x},{y},{side} reaches outside {name}, which is {width} pixels wide "
                f"and {height} high. X,Y is its centre."
            )
        return left, top, side


def _even_patch(cube: np.ndarray) -> tuple[int, int, int]:
    """Returns the most even square among the brighter half of a grid of them."""
    side = max(min(cube.shape[:2]) // _PATCHES_PER_SIDE, 1)
    rows, columns = (length // side for length in cube.shape[:2])
    brightness = np.nan_to_num(cube[: rows * side, : columns * side].mean(axis=-1))
    squares = brightness.reshape(rows, side, columns, side)
    means, deviations = squares.mean(axis=(1, 3)), squares.std(axis=(1, 3))
    is_bright = (means > 0) & (means >= np.median(means))
    unevenness = np.where(is_bright, deviations / np.where(is_bright, means, 1), np.inf)
    row, column = divmod(int(unevenness.argmin()), columns)
    return column * side, row * side, side
