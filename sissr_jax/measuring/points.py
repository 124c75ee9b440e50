"""Reads a table of points, and finds the pixels around each."""

import logging
import math
import os
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.errors import InputError
from sissr_jax.files.tables import read_table
from sissr_jax.files.tables.cells import SUMMARY, Grid, OtherContentError, Table, to_array
from sissr_jax.measuring.statistics import Regions

logger = logging.getLogger(__name__)

Points = str | os.PathLike[str] | ArrayLike

MAX_PIXELS = 2**25
_IN_PIXELS = re.compile(r"^(pixel|cent(er|re|roid))[ _]|[ _]*[(\[]?(px|pixels?)[)\]]?$")
_AXES = (("x", "y"), ("column", "row"), ("col", "row"), ("xm", "ym"), ("axis-1", "axis-0"))
_NAMES = (
    "name",
    "(?!file).*name",
    "label",
    "sample",
    "region|roi|point|patch",
    "(.*[ _])?id",
    "index",
)
_SOURCES = re.compile(r"(photo|cube|image|file)([ _]?name)?")
_UNITS = ("-", "px", "pixel", "pixels")
_IMAGEJ_SUMMARY = ["Mean", "SD", "Min", "Max"]


class Point(NamedTuple):
    """A pixel, from (0, 0) at the top left, with the side of a square or the radius of a disc."""

    name: str
    x: int
    y: int
    size: float | None = None
    radius: float | None = None


def read_points(points: Points) -> list[Point]:
    """Reads a table's file, or an array with an x and a y in each row."""
    if isinstance(points, str | os.PathLike):
        return read_table(points, _points_of)
    pairs = np.asarray(points, float)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not pairs.size or not np.isfinite(pairs).all():
        raise InputError("Points must be pairs of numbers. Pass them as [(x, y), (x, y), ...].")
    return [Point(str(n), math.floor(x), math.floor(y)) for n, (x, y) in enumerate(pairs, 1)]


def around(points: list[Point], height: int, width: int) -> Regions:
    """Returns each point's pixels. A square or a disc is cut off at the image's edge."""
    outside = [p for p in points if not (0 <= p.x < width and 0 <= p.y < height)]
    if outside:
        listed = ", ".join(f"{p.name!r} at ({p.x}, {p.y})" for p in outside[:5])
        more = f" and {len(outside) - 5} more" if len(outside) > 5 else ""
        raise InputError(
            f"Points are outside the image: {listed}{more}. Use x from 0 to {width - 1}, and y "
            f"from 0 to {height - 1}."
        )
    members, total = [], 0
    for point in points:
        members.append(_pixels(point, height, width))
        total += len(members[-1])
        if total > MAX_PIXELS:
            raise InputError(f"The points cover over {MAX_PIXELS:,} pixels. Use a mask.")
    pixel = np.concatenate(members)
    region = np.repeat(np.arange(len(points)), [len(pixels) for pixels in members])
    order = np.argsort(pixel, kind="stable")
    return Regions([point.name for point in points], pixel[order], region[order])


def _pixels(point: Point, height: int, width: int) -> np.ndarray:
    size, radius = 1 if point.size is None else point.size, point.radius
    if radius is not None and point.size is not None:
        raise InputError(f"The point {point.name!r} has both a size and a radius. Keep one.")
    if size < 1 or size % 1 != 0 or not 0 <= (radius or 0) < math.inf:
        raise InputError(
            f"The point {point.name!r} needs an integer size >= 1, or a finite radius >= 0."
        )
    side = int(size) if radius is None else 2 * int(radius) + 1
    top, left = point.y - side // 2, point.x - side // 2
    y = np.arange(max(top, 0), min(top + side, height))[:, None]
    x = np.arange(max(left, 0), min(left + side, width))
    square = y * width + x
    if radius is None:
        return square.ravel()
    return square[np.hypot(y - point.y, x - point.x) <= radius]


def _points_of(table: Table) -> list[Point]:
    header, heads, axes = _header(table)
    if "axis-2" in heads and axes[0] == "axis-1":
        raise InputError(
            f"{table.source} has three axes, and does not say which is the bands. Rename the "
            "other two to row and column."
        )
    if "vertex-index" in heads:
        raise InputError(f"{table.source} holds shapes. Convert them to labels, and use --mask.")
    columns = {key: heads.index(key) for key in (*axes, "size", "radius") if key in heads}
    for key in columns:
        if heads.count(key) > 1:
            raise InputError(f"{table.source} has two columns named {key}. Keep one.")
    name_column = _name_column(heads, table.rows[header + 1 :], columns[axes[0]])
    body = _body(table, header, name_column, [columns[axis] for axis in axes])
    if not body:
        raise OtherContentError(f"{table.source} has a header but no points. Add them below it.")

    for column, head in enumerate(heads):
        if _SOURCES.fullmatch(head) and len({row[column].text for row in body}) > 1:
            message = "%s: the column %r is ignored, and every point is measured in every input."
            logger.warning(message, table.source, table.rows[header][column].text)

    # In napari a whole number is a pixel's centre. In ImageJ it is its top left corner.
    shift = 0.5 if axes[0] == "axis-1" else 0.0
    points = []
    for number, row in enumerate(body, 1):
        given = {key: row[i] for key, i in columns.items() if row[i].text or key in axes}
        for key, cell in given.items():
            if cell.number is None or "%" in cell.text:
                raise InputError(
                    f"{table.source}, line {row[0].line}: {key} is {cell.text!r}, not a number of "
                    "pixels. Fix it, or remove the row."
                )
        values = {key: cell.number or 0.0 for key, cell in given.items()}
        x, y = (math.floor(values[axis] + shift) for axis in axes)
        name = row[name_column].text if name_column is not None else ""
        points.append(Point(name or str(number), x, y, values.get("size"), values.get("radius")))
    # This refuses a number such as 1,024, whose comma could be a thousands separator.
    to_array(table.source, [[row[columns[axis]] for axis in axes] for row in body])
    return points


def _header(table: Table) -> tuple[int, list[str], tuple[str, str]]:
    """Returns the header's index, its names in plain form, and those that mean x and y."""
    for index, row in enumerate(table.rows):
        heads = [_IN_PIXELS.sub("", cell.text.lower().lstrip("# ")) for cell in row]
        for axes in _AXES:
            if set(axes) <= set(heads):
                return index, heads, axes
    raise OtherContentError(
        f"{table.source} has no header with pixel coordinates. Name the columns of the points "
        "x and y, or column and row."
    )


def _name_column(heads: list[str], body: Grid, x_column: int) -> int | None:
    """Finds the column of names by its header, or else takes the first that holds words."""
    for pattern in _NAMES:
        for column, head in enumerate(heads):
            if re.fullmatch(pattern, head):
                return column
    points = [row for row in body if row[x_column].number is not None]
    for column in range(len(heads)):
        if points and all(row[column].text and row[column].number is None for row in points):
            return column
    return 0 if not heads[0] else None


def _body(table: Table, header: int, name_column: int | None, axes: list[int]) -> Grid:
    """Returns the rows of points, without notes, summaries, units and repeats of the header."""
    heads, *rows = table.rows[header:]
    rows = sorted([*rows, *table.comments], key=lambda row: row[0].line)
    if name_column is not None and [row[name_column].text for row in rows[-4:]] == _IMAGEJ_SUMMARY:
        rows = rows[:-4]
    body = []
    for row in rows:
        has_place = any(row[column].number is not None for column in axes)
        # A name such as #12 is not a comment.
        if row[0].text.startswith("#") and not (name_column == 0 and has_place):
            continue
        if all(row[column].text in (heads[column].text, *_UNITS) for column in axes):
            continue
        is_note = not has_place and sum(bool(cell.text) for cell in row) == 1
        if is_note or SUMMARY.fullmatch(row[name_column or 0].text):
            label = next(cell.text for cell in row if cell.text)
            logger.warning("%s, line %d: %r is left out.", table.source, row[0].line, label)
        else:
            body.append(row)
    return body
