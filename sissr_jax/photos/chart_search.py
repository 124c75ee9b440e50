"""Finds a ColorChecker among the squares that colour-checker-detection's contour method gives.

Squares of one size that lie side by side are joined into lattices, so the background has no say.
Each block of 6x4 cells on a lattice is a proposal, and the colours decide among those.
"""

import itertools
import warnings
from collections.abc import Iterator
from types import ModuleType

import numpy as np

from sissr_jax.colour_tables import colour_checker
from sissr_jax.errors import InputError
from sissr_jax.photos.chart import (
    CELLS,
    CORNERS,
    FAR_OFF,
    Chart,
    ClippedChartError,
    in_perspective,
    is_in_frame,
    read_chart,
)
from sissr_jax.physics.camera import Camera

_WIDTH = 1440  # The library's settings suit a longer side of this many pixels.
_ZOOMS = (1, 0.5, 2, 4)  # They are tried in turn, until one shows a chart.
_MAX_ENLARGEMENT = 3
_SIDES = (10, 240)  # The range of a patch's side in pixels, after zooming.
_SLANT = 0.15  # The library's distance from a square. A 2:1 rectangle has 0.1.
_PITCH = (1.0, 1.9)  # The distance between neighbouring squares, in their sides.
_MIN_SQUARES = 8
_REACH = 5  # A lattice extends this many cells from its first square.
_MIN_LIKENESS, _MAX_FITS = 0.5, 6
_MAX_MISPLACED = 4  # A proposal must fit more closely than corners that a user gives.
_AROUND = np.array(
    [(x, y) for x in range(-1, 7) for y in range(-1, 5) if x in (-1, 6) or y in (-1, 4)], float
)
_MAX_AROUND = 12  # Of those 24 cells.
_SAME_GRID = 0.06  # In pitches. A printed grid goes on this exactly, and a tiled background seldom.

_BLOCKS = [CELLS @ np.linalg.matrix_power(np.array([[0, 1], [-1, 0]]), turns) for turns in range(4)]


def find_chart(
    rgb: np.ndarray,
    clipped: np.ndarray,
    camera: Camera,
    spectra: np.ndarray | None = None,
    field: np.ndarray | None = None,
) -> Chart:
    """Returns the best-fitting chart, at any rotation. The arguments are those of `read_chart`."""
    spectra = colour_checker(camera.wavelengths)[1] if spectra is None else spectra
    expected = spectra @ np.asarray(camera.response)
    failure = InputError(
        "No ColorChecker was found with all its patches in the frame. If they are, pass the "
        "centres of dark skin, bluish green, black and white, as --chart X1,Y1,X2,Y2,X3,Y3,X4,Y4."
    )
    for squares in _squares_at_each_zoom(rgb):
        proposals = [x for x in _proposals(squares) if is_in_frame(x, *rgb.shape[:2])]
        likeness = np.array([_likeness(rgb, corners, expected) for corners in proposals])
        charts = []
        for best in np.argsort(-likeness)[: min(np.sum(likeness > _MIN_LIKENESS), _MAX_FITS)]:
            try:
                charts.append(read_chart(rgb, clipped, proposals[best], camera, spectra, field))
            except InputError as error:
                failure = error if isinstance(error, ClippedChartError) else failure
        charts = [chart for chart in charts if chart.misplaced <= _MAX_MISPLACED]
        if charts := [x for x in charts if not _is_in_larger_chart(x.corners, squares)]:
            return min(charts, key=_misfit)
    raise failure


def _misfit(chart: Chart) -> float:
    """Sums the patches' errors. Unused patches count as outliers, so a shifted grid cannot win."""
    return float(np.minimum(chart.misses, FAR_OFF).sum() + FAR_OFF * np.sum(~chart.used))


def _is_in_larger_chart(corners: np.ndarray, squares: np.ndarray) -> bool:
    """Returns whether the grid goes on around a proposal, as in the middle of a Digital SG."""
    centres, pitch = squares.mean(axis=1), np.linalg.norm(corners[1] - corners[0]) / 5

    def distances(places: np.ndarray) -> np.ndarray:
        return np.linalg.norm(places[:, None] - centres, axis=-1) / pitch

    # The corners are rough, so the grid is fitted again to the squares at the patches.
    inside = distances(in_perspective(CELLS, CELLS[CORNERS], corners))
    seen = inside.min(axis=1) < 0.3
    if seen.sum() < _MIN_SQUARES:
        return False
    around = in_perspective(_AROUND, CELLS[seen], centres[inside.argmin(axis=1)[seen]])
    return bool(np.count_nonzero(distances(around).min(axis=1) < _SAME_GRID) > _MAX_AROUND)


def _likeness(rgb: np.ndarray, corners: np.ndarray, expected: np.ndarray) -> float:
    """Returns the correlation of the colours at the patches' centres with a chart's."""
    x, y = in_perspective(CELLS, CELLS[CORNERS], corners).round().astype(int).T
    found, wanted = (np.sqrt(np.nan_to_num(c, posinf=0).clip(0)) for c in (rgb[y, x], expected))
    found, wanted = found - found.mean(axis=0), wanted - wanted.mean(axis=0)
    return float(np.sum(found * wanted) / (np.linalg.norm(found) * np.linalg.norm(wanted) + 1e-30))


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


def _squares_at_each_zoom(rgb: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the photo's squares, as the x and y of their four corners."""
    library = _library()
    import cv2

    brightest = np.nan_to_num(np.maximum.reduce(np.moveaxis(rgb, -1, 0)), posinf=0).clip(0)
    step = max(max(brightest.shape) // _WIDTH, 1)
    grey = np.minimum(brightest, np.percentile(brightest[::step, ::step], 99.9)) ** (1 / 2.2)
    size = np.array(grey.shape[::-1])
    for zoom in _ZOOMS:
        zoomed = np.round(size * zoom * _WIDTH / size.max()).astype(int)
        is_pointless = zoom > 1 and zoomed.max() > _MAX_ENLARGEMENT * size.max()
        if is_pointless or zoomed.min() < _SIDES[0]:
            continue
        method = cv2.INTER_AREA if zoomed.max() < size.max() else cv2.INTER_LINEAR
        image = cv2.resize(grey.astype(np.float32), zoomed.tolist(), interpolation=method)
        if np.ptp(image):
            squares = _squares_among(library.detect_contours(image[..., None]))
            yield (squares + 0.5) * size / zoomed - 0.5


def _squares_among(contours: tuple[np.ndarray, ...]) -> np.ndarray:
    import cv2

    library, (smallest, largest) = _library(), np.square(_SIDES)
    shapes = [shape for shape in contours if smallest < cv2.contourArea(shape) < largest]
    squares = [
        four
        for shape, four in zip(shapes, library.quadrilateralise_contours(shapes), strict=True)
        if four.shape == (4, 2)
        and cv2.contourArea(four) > 0.75 * cv2.contourArea(shape)
        and library.is_square(four, _SLANT)
    ]
    return np.reshape(squares, (-1, 4, 2)).astype(float)


def _proposals(squares: np.ndarray) -> np.ndarray:
    """Returns the corners of each block of a lattice that has enough squares, in each rotation."""
    proposals = []
    for cells, centres in _lattices(squares):
        low, high = cells.min(axis=0) - _REACH, cells.max(axis=0) + _REACH + 1
        for block, origin in itertools.product(_BLOCKS, itertools.product(*map(range, low, high))):
            placed = block + origin
            inside = ((cells >= placed.min(axis=0)) & (cells <= placed.max(axis=0))).all(axis=-1)
            if inside.sum() >= _MIN_SQUARES and np.ptp(cells[inside], axis=0).all():
                corners = in_perspective(placed[CORNERS], cells[inside], centres[inside])
                proposals.append(corners.round())
    return np.unique(np.reshape(proposals, (-1, 4, 2)), axis=0)


def _lattices(squares: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields each group of neighbouring squares, as their column and row and as their centres."""
    centres, is_placed = squares.mean(axis=1), np.zeros(len(squares), bool)
    sides = _sides(squares)
    for first in range(len(squares)):
        if is_placed[first]:
            continue
        members, waiting = {(0, 0): first}, [((0, 0), first, sides[first])]
        for cell, square, axes in waiting:
            for step, neighbour in _neighbours(square, axes, centres, sides):
                place = (cell[0] + step[0], cell[1] + step[1])
                if place not in members and max(map(abs, place)) <= _REACH:
                    members[place] = neighbour
                    waiting.append((place, neighbour, _aligned(sides[neighbour], axes)))
        if len(members) >= _MIN_SQUARES:
            is_placed[list(members.values())] = True
            yield np.array(list(members)), centres[list(members.values())]


def _sides(squares: np.ndarray) -> np.ndarray:
    """Returns two sides of each square as vectors. The second is clockwise from the first."""
    first, second, third, fourth = squares.swapaxes(0, 1)
    sides = np.stack([second - first + third - fourth, fourth - first + third - second], axis=1) / 2
    return np.where(np.linalg.det(sides)[:, None, None] > 0, sides, sides[:, ::-1])


def _aligned(sides: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Turns a square's sides by quarter turns, until they point as a neighbour's `axes` do."""
    across, down = sides
    turns = np.array([(across, down), (down, -across), (-across, -down), (-down, across)])
    return turns[np.argmax(np.sum(turns * axes, axis=(1, 2)))]


def _neighbours(
    square: int, axes: np.ndarray, centres: np.ndarray, sides: np.ndarray
) -> Iterator[tuple[tuple[int, int], int]]:
    """Yields the squares of a similar size that adjoin one, each with the step that leads to it."""
    offsets = (centres - centres[square]) @ np.linalg.pinv(axes)
    along, aside = np.abs(offsets).max(axis=-1), np.abs(offsets).min(axis=-1)
    for other in np.flatnonzero((_PITCH[0] < along) & (along < _PITCH[1]) & (aside < 0.3)):
        if 0.6 < np.linalg.det(sides[other]) / np.linalg.det(axes) < 1 / 0.6:
            column, row = np.round(offsets[other] / along[other]).astype(int).tolist()
            yield (column, row), int(other)
