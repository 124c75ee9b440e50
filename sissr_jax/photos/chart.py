"""Fits a photo's correction to the 24-patch ColorChecker in it, and scores the result."""

import os
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.colour_tables import colour_checker, new_checker_colours
from sissr_jax.errors import InputError, unknown
from sissr_jax.files.atomic import split_choice
from sissr_jax.methods.least_change import linear_match
from sissr_jax.models.model import Model
from sissr_jax.photos.flat_field import centre_of, field_at
from sissr_jax.photos.white import MAX_CLIPPED, interquartile_mean
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.correction import Board, Correction, fit_correction, misses

CELLS = np.array([(column, row) for row in range(4) for column in range(6)], float)
"""The position of each patch on the chart, in reading order from dark skin."""

CORNERS = [0, 5, 23, 18]
"""Dark skin, bluish green, black and white."""

FAR_OFF = 0.4
"""A patch with a larger relative error has almost no weight in the fit."""

_HALF_SIDE = 0.2  # Of the sampled square, as a fraction of the distance between patches.
_HALF_IN_FRAME = 0.3  # A patch itself reaches to about 0.42.
_SAMPLES = 24  # Along each side of a patch.
_MIN_PATCHES = 16
_MAX_MISPLACED = 7
_UNEVEN = 0.3
_NO_CHART = 0.25  # A chart's median error is 0.1 or less, and 0.5 with the corners out of order.
_REMEDY = "Pass the centres of the dark skin, bluish green, black and white patches, in this order."
BEFORE_2014, AFTER_2014 = "before2014", "after2014"
_MEASURED_BANDS = np.arange(380.0, 731, 10)


class ClippedChartError(InputError):
    """There is a chart, but it is overexposed."""


class Chart(NamedTuple):
    """A chart in a photo.

    Attributes:
        corners: The x and y of the patches that `CORNERS` names.
        pixels: A square of samples from each patch.
        spectra: The reflectance of each patch.
        used: Which patches are fitted: those that are even, and neither clipped nor black.
        correction: The fit to all of those.
        misses: The relative error of each used patch after that fit.
        misplaced: How many patches are uneven, and how many bars of the frame are not found.
        board: The flat field at the patches, if there is one.
    """

    corners: np.ndarray
    pixels: np.ndarray
    spectra: np.ndarray
    used: np.ndarray
    correction: Correction
    misses: np.ndarray
    misplaced: int
    board: Board | None = None


class ChartScore(NamedTuple):
    """A model's errors on the patches of a chart.

    Attributes:
        corners: Where the chart is.
        errors: The MRAE of each used patch by name, as a fraction, after a fit to the others.
        far_off: The names of the outliers that the fit ignores, such as shaded or covered patches.
    """

    corners: np.ndarray
    errors: dict[str, float]
    far_off: list[str]

    @property
    def mrae(self) -> float:
        """The mean over all used patches."""
        return float(np.mean(list(self.errors.values())))


def parse_corners(numbers: ArrayLike) -> np.ndarray:
    """Returns eight numbers as four corners, if they form a convex quadrilateral."""
    corners = np.asarray([] if isinstance(numbers, str) else numbers, float)
    if corners.size != 8 or not np.isfinite(corners).all():
        raise InputError(f"A chart must be auto or eight numbers: X1,Y1,...,X4,Y4. {_REMEDY}")
    corners = corners.reshape(4, 2)
    sides = np.roll(corners, -1, axis=0) - corners
    turns = np.linalg.det(np.stack([sides, np.roll(sides, -1, axis=0)], axis=1))
    if not ((turns > 1).all() or (turns < -1).all()):
        raise InputError(f"The four corners are not in order around a chart. {_REMEDY}")
    return corners


def read_chart(
    rgb: np.ndarray,
    clipped: np.ndarray,
    corners: ArrayLike,
    camera: Camera,
    spectra: np.ndarray | None = None,
    field: np.ndarray | None = None,
) -> Chart:
    """Fits a correction to the chart at these corners, or raises an error if there is none.

    The `spectra` of its patches are by default those of charts made before November 2014.
    The `field` of a blank board corrects the patches for uneven light.
    """
    spectra = colour_checker(camera.wavelengths)[1] if spectra is None else spectra
    corners = parse_corners(corners)
    height, width = rgb.shape[:2]
    if (corners < 0).any() or (corners >= (width, height)).any():
        raise InputError(
            f"The photo is {width} pixels wide and {height} high, so a corner of the chart is "
            "outside. Pass X from the left and Y from the top of the upright photo."
        )
    if not is_in_frame(corners, height, width):
        raise InputError(
            "The frame cuts off the ColorChecker at these corners. Photograph the whole chart."
        )
    rows, columns = _sample_grid(CELLS, corners, height, width)
    pixels = rgb[rows, columns].astype(float)
    colours = _colours(pixels)
    is_clipped = clipped[rows, columns].mean(axis=(1, 2)) > MAX_CLIPPED
    is_even = _are_even(pixels)
    misplaced = int(np.sum(~is_even)) + _missing_bars(rgb, corners, colours)
    if misplaced > _MAX_MISPLACED:
        raise InputError(f"There is no ColorChecker with even patches at these corners. {_REMEDY}")
    used = is_even & ~is_clipped
    if used.sum() < _MIN_PATCHES:
        raise ClippedChartError(
            f"{is_clipped.sum()} of the chart's 24 patches are clipped. Check the corners, or "
            "reduce the exposure."
        )
    board = None
    if field is not None:
        lit = field_at(field, rows, columns, (height, width))
        board = Board(lit.mean(axis=(1, 2)), centre_of(field))
    correction, shading = _fit(colours, spectra, camera, board, used)
    missed = misses(correction(colours, shading)[used], spectra[used], camera)
    if not np.median(missed) < _NO_CHART:
        raise InputError(
            f"The colours at these corners are not a ColorChecker's. {_REMEDY} A table for "
            "--chart-reference must list the patches row by row, from dark skin."
        )
    return Chart(corners, pixels, spectra, used, correction, missed, misplaced, board)


def score_chart(chart: Chart, model: Model, camera: Camera) -> ChartScore:
    """Scores each patch's spectrum against its reference, after a fit to the other patches."""
    names, spectra = colour_checker(camera.wavelengths)[0], chart.spectra
    colours, patches = _colours(chart.pixels), np.flatnonzero(chart.used)
    corrected = []
    for patch in patches:
        others = patches[patches != patch]
        correction, shading = _fit(colours, spectra, camera, chart.board, others)
        corrected.append(correction(chart.pixels[patch], shading[patch]))
    errors = patch_errors(np.array(corrected), spectra[patches], model, camera)
    by_name = {names[patch]: float(error) for patch, error in zip(patches, errors, strict=True)}
    return ChartScore(chart.corners, by_name, [names[p] for p in patches[chart.misses > FAR_OFF]])


def _fit(
    colours: np.ndarray, spectra: np.ndarray, camera: Camera, board: Board | None, used: np.ndarray
) -> tuple[Correction, np.ndarray]:
    """Returns the correction for the `used` patches, and the shading of all."""
    correction = fit_correction(colours[used], spectra[used], camera, board and board.at(used))
    return correction, correction.shading(board) if board else np.ones_like(colours)


def patch_errors(
    pixels: np.ndarray, spectra: np.ndarray, model: Model, camera: Camera
) -> np.ndarray:
    """Returns the MRAE of the mean spectrum that a model gives each square of pixels."""
    count, side = pixels.shape[:2]
    cube = model.cube(pixels.reshape(count * side, side, 3), camera).data[:]
    inner = slice(side // 4, -(side // 4))  # The edges depend on the neighbouring square.
    estimates = cube.reshape(count, side, side, -1)[:, inner, inner].mean(axis=(1, 2))
    return np.mean(np.abs(estimates - spectra) / spectra, axis=-1)


def in_perspective(points: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Moves points by the homography that best takes four or more of `source` to `target`."""
    centre, size = target.mean(axis=0), target.std()
    rows = []
    for (x, y), (u, v) in zip(source, (target - centre) / size, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y, -u], [0, 0, 0, x, y, 1, -v * x, -v * y, -v]]
    matrix = np.linalg.svd(np.array(rows))[2][-1].reshape(3, 3)
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    return moved[..., :2] / moved[..., 2:] * size + centre


def patch_outlines(corners: np.ndarray, half_side: float = _HALF_SIDE) -> np.ndarray:
    """Returns the x and y of the four corners of a square on each patch, by default its samples."""
    square = half_side * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    return in_perspective(CELLS[:, None] + square, CELLS[CORNERS], corners)


def is_in_frame(corners: np.ndarray, height: int, width: int) -> bool:
    """Returns whether a photo shows nearly all of every patch."""
    outlines = patch_outlines(corners, _HALF_IN_FRAME)
    return bool(((outlines >= -0.5) & (outlines <= (width - 0.5, height - 0.5))).all())


def _sample_grid(
    centres: np.ndarray, corners: np.ndarray, height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows and the columns of a square of samples around points of the chart."""
    steps = np.linspace(-_HALF_SIDE, _HALF_SIDE, _SAMPLES)
    on_chart = centres[:, None, None] + np.stack(np.meshgrid(steps, steps), axis=-1)
    places = in_perspective(on_chart, CELLS[CORNERS], corners)
    places = np.clip(places, 0, (width - 1, height - 1)).round().astype(int)
    return places[..., 1], places[..., 0]


def _missing_bars(rgb: np.ndarray, corners: np.ndarray, colours: np.ndarray) -> int:
    """Counts the neighbouring patches with no dark bar between them, if the chart has such a frame.

    A misplaced grid can still fall on even surfaces, but it then misses the frame.
    """
    levels, is_missing = colours.mean(axis=-1), []
    for axis, step in ((0, 1), (1, 6)):
        first = np.flatnonzero(CELLS[:, axis] < CELLS[-1, axis])
        between = rgb[
            _sample_grid((CELLS[first] + CELLS[first + step]) / 2, corners, *rgb.shape[:2])
        ]
        darkest = between.mean(axis=(1 + axis, 3)).min(axis=-1)
        is_missing += list(darkest > 0.9 * np.minimum(levels[first], levels[first + step]))
    return int(np.sum(is_missing)) if np.mean(is_missing) < 0.5 else 0


def _colours(pixels: np.ndarray) -> np.ndarray:
    return interquartile_mean(pixels.reshape(len(pixels), -1, 3))


def _are_even(pixels: np.ndarray) -> np.ndarray:
    """Compares the ninths of each patch, in which noise averages out. Black is not even."""
    third = _SAMPLES // 3
    ninths = np.abs(pixels).reshape(len(pixels), 3, third, 3, third, 3).mean(axis=(2, 4, 5))
    return ninths.std(axis=(1, 2)) < _UNEVEN * np.abs(_colours(pixels)).mean(axis=-1)


def reference_spectra(name: str | os.PathLike[str], wavelengths: ArrayLike) -> np.ndarray:
    """Returns the 24 patches in reading order, from dark skin to black."""
    edition = os.fspath(name).lower()
    if edition == BEFORE_2014:
        return colour_checker(wavelengths)[1]
    if edition == AFTER_2014:
        grid = np.asarray(wavelengths)
        return np.array([np.interp(grid, _MEASURED_BANDS, patch) for patch in _after_2014()])

    from sissr_jax.files.tables.spectra_sets import read_sets  # Its readers are slow to import.

    if not split_choice(name)[0].is_file():
        raise unknown("chart reference", os.fspath(name), [BEFORE_2014, AFTER_2014, "or a table"])
    (spectra,) = read_sets(name, wavelengths).values()
    if len(spectra) != 24 or not (spectra > 0).all():
        raise InputError(
            f"{name} has {len(spectra)} spectra. A chart reference needs 24 with positive values, "
            "row by row from dark skin to black."
        )
    return spectra


def _after_2014() -> np.ndarray:
    """Adjusts the old spectra to the new pigments, for which only colours are published."""
    spectra = colour_checker(_MEASURED_BANDS)[1]
    weights, colours = new_checker_colours(_MEASURED_BANDS)
    return np.asarray(linear_match(spectra, spectra, colours, weights))
