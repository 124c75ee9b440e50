"""Finds a ColorChecker with the contour method of colour-checker-detection."""

import contextlib
import warnings
from collections.abc import Iterator
from types import ModuleType

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.photos.chart import CELLS, CORNERS, FAR_OFF, Chart, in_perspective, read_chart
from sissr_jax.physics.camera import Camera

_WIDTH = 1440  # The library works on landscape images of this width.
_OUTLINE = np.array([(-0.5, -0.5), (5.5, -0.5), (5.5, 3.5), (-0.5, 3.5)])
_SIDES = (10, 240)  # The range of a patch's side in pixels, at that width.
_SLANT = 0.15  # The library's distance from a square. A 2:1 rectangle has 0.1.
_DILATIONS = (1.35, 1.7)  # Squares that touch after growing by this much are one cluster.
_MIN_SQUARES, _MAX_SQUARES = 8, 100
_MAX_MISPLACED = 4  # A proposal must fit more closely than corners that a user gives.


def find_chart(
    rgb: np.ndarray,
    clipped: np.ndarray,
    camera: Camera,
    spectra: np.ndarray | None = None,
    field: np.ndarray | None = None,
) -> Chart:
    """Returns the best-fitting chart among the library's proposals, in all four rotations."""
    charts = []
    for corners in np.unique(list(_proposals(rgb)), axis=0):
        with contextlib.suppress(InputError):
            charts.append(read_chart(rgb, clipped, corners, camera, spectra, field))
    charts = [chart for chart in charts if chart.misplaced <= _MAX_MISPLACED]
    if not charts:
        raise InputError(
            "No ColorChecker was found with all its patches in the frame. Pass the centres of its "
            "dark skin, bluish green, black and white patches, as --chart X1,Y1,X2,Y2,X3,Y3,X4,Y4."
        )
    return min(charts, key=_misfit)


def _misfit(chart: Chart) -> float:
    """Sums the patches' errors. Unused patches count as outliers, so a shifted grid cannot win."""
    return float(np.minimum(chart.misses, FAR_OFF).sum() + FAR_OFF * np.sum(~chart.used))


def _library() -> ModuleType:
    try:
        # The import warns of optional packages and changes how numpy prints.
        with warnings.catch_warnings(action="ignore"), np.printoptions():
            from colour_checker_detection.detection import common
    except ModuleNotFoundError:
        raise InputError(
            "--chart auto needs the chart extra. Run pip install '.[chart]', or pass the corners."
        ) from None
    except ImportError as error:
        raise InputError(
            f"--chart auto needs OpenCV, which does not load ({error}). Run pip install "
            "--force-reinstall --no-deps 'opencv-python-headless<5', or pass the corners."
        ) from None
    return common


def _proposals(rgb: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the corners of each cluster of squares, in all four rotations."""
    is_portrait = rgb.shape[0] > rgb.shape[1]
    landscape = rgb.swapaxes(0, 1) if is_portrait else rgb
    step = max(landscape.shape[1] // (2 * _WIDTH), 1)
    small = np.nan_to_num(landscape[::step, ::step]).clip(0)
    scale = small.shape[1] / _WIDTH
    for outline, centres in _clusters(small):
        for rotation in range(4):
            corners = _snapped(np.roll(outline, rotation, axis=0), centres)
            in_photo = np.round(((corners + 0.5) * scale - 0.5) * step)
            # A transposed chart is a mirrored one, so its rows are in the other order.
            yield in_photo[::-1, ::-1] if is_portrait else in_photo


def _clusters(rgb: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields outlines of clusters of squares, clockwise, each with its squares' centres.

    It follows the steps of the library's segmenter, which itself rejects a slanted chart.
    """
    library = _library()
    import cv2

    brightest = np.minimum(rgb.max(axis=-1), np.percentile(rgb, 99.5)) ** (1 / 2.2)
    if not np.ptp(brightest) or len(rgb) * _WIDTH < _SIDES[0] * rgb.shape[1]:
        return
    image = library.reformat_image(brightest, _WIDTH, cv2.INTER_AREA)[..., None]
    smallest, largest = np.square(_SIDES)
    shapes = [c for c in library.detect_contours(image) if smallest < cv2.contourArea(c) < largest]
    squares = [
        four
        for shape, four in zip(shapes, library.quadrilateralise_contours(shapes), strict=True)
        if four.shape == (4, 2)
        and cv2.contourArea(four) > 0.75 * cv2.contourArea(shape)
        and library.is_square(four, _SLANT)
    ]
    swatches = np.reshape(library.remove_stacked_contours(squares), (-1, 4, 2))
    for dilation in _DILATIONS:
        clusters = library.cluster_swatches(image, swatches, dilation)
        for box in library.filter_clusters(clusters, swatches, _MIN_SQUARES, _MAX_SQUARES):
            yield from _outlines(box, swatches)


def _outlines(box: np.ndarray, swatches: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the rectangle and the quadrilateral round the squares in a box, without specks."""
    import cv2

    centres = swatches.mean(axis=1).tolist()
    inside = swatches[[cv2.pointPolygonTest(box, centre, False) >= 0 for centre in centres]]
    areas = np.array([cv2.contourArea(square) for square in inside])
    patches = inside[areas > np.sort(areas)[-_MIN_SQUARES:][0] / 4]
    hull = cv2.convexHull(patches.reshape(-1, 2))
    for outline in (cv2.boxPoints(cv2.minAreaRect(hull)), _library().approximate_contour(hull)):
        if outline.shape == (4, 2):
            yield outline.astype(float), patches.mean(axis=1)


def _snapped(outline: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Returns the corner patches of a grid that starts from an outline and moves onto squares."""
    grid = in_perspective(CELLS, _OUTLINE, outline)
    for _ in range(3):
        distances = np.linalg.norm(grid[:, None] - centres, axis=-1)
        pitch = min(np.linalg.norm(np.diff(grid[[1, 0, 6]], axis=0), axis=-1))
        near = distances.min(axis=1) < 0.4 * pitch
        if near.sum() < _MIN_SQUARES:
            break
        grid = in_perspective(CELLS, CELLS[near], centres[distances.argmin(axis=1)[near]])
    return grid[CORNERS]
