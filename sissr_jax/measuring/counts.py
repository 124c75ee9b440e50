"""Turns a scanner's counts into reflectance, a few rows at a time."""

import dataclasses
import logging
import os

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.cube import Cube, Rows
from sissr_jax.errors import InputError
from sissr_jax.files.cubes import as_cube
from sissr_jax.measuring import count_checks
from sissr_jax.measuring.references import (
    Reference,
    check_fit,
    mean_line,
    on_one_scale,
    open_reference,
    tile_reflectance,
)

logger = logging.getLogger(__name__)

_AS_A_FRAME = "pixel by pixel"


def calibrate(
    counts: Cube | str | os.PathLike[str] | ArrayLike,
    white: Reference,
    dark: Reference | None = None,
    *,
    white_reflectance: str | os.PathLike[str] | ArrayLike = 1.0,
    average_lines: bool = False,
) -> Cube:
    """Returns `(counts - dark) / (white - dark) * white_reflectance` as a float32 cube.

    It is NaN where white is saturated or not above dark. If the counts are in memory, so is the
    result. Otherwise its rows are computed as `write_cube` or `extract` asks for them.

    Args:
        counts: A cube, its path, or an array of shape (height, width, bands).
        white: Likewise. One of the cube's size is used pixel by pixel. One with another number of
            lines is averaged for each column and band. It may also be a line of shape
            (width, bands), or a spectrum.
        dark: Like `white`. Without it, dark is 0.
        white_reflectance: The white tile's own: a number, one for each band, or a table's path.
        average_lines: Whether to average a reference even if it has as many lines as the cube.
    """
    cube = as_cube(counts)
    given = {"white": white} if dark is None else {"white": white, "dark": dark}
    references = {role: open_reference(source, cube) for role, source in given.items()}
    for role, reference in references.items():
        if cube.wavelengths is None and reference.data.shape[-1] == cube.data.shape[-1]:
            cube = dataclasses.replace(cube, wavelengths=reference.wavelengths)
        check_fit(reference, cube, role)
    tile = tile_reflectance(white_reflectance, cube)
    count_checks.refuse_reflectance(cube, references)
    sources = [cube, *references.values()]
    good = np.all([source.good for source in sources], axis=0)
    if not good.any():
        raise InputError("Every band is marked as bad in the cube or a reference. Fix the lists.")

    signal, *scaled = on_one_scale(sources)
    levels, uses = {"dark": Cube(np.zeros((1, 1, len(good)), np.float32))}, {}
    for role, reference in zip(references, scaled, strict=True):
        levels[role], uses[role] = _level(reference, cube, average_lines)
    samples = [count_checks.sample(x, good) for x in (signal, levels["white"], levels["dark"])]
    count_checks.check_levels(*samples, tile=float(tile.mean()))
    levels["white"] = _unsaturated(levels["white"], scaled[0], good)
    count_checks.saturation_level(samples[0], signal.divisor, "cube")
    for role in (role for role, use in uses.items() if use == _AS_A_FRAME):
        logger.warning(
            "The %s reference has the cube's size, so it is used pixel by pixel. If it is a line "
            "scan, add --average-lines.",
            role,
        )
    if (tile != 1).any():
        uses["white's reflectance"] = f"{tile[0]:g}" if tile.size == 1 else "by band"

    rows = _reflectance(signal, levels["white"], levels["dark"], tile)
    calibration = "; ".join(f"{role}: {use}" for role, use in uses.items())
    return dataclasses.replace(
        cube,
        data=rows if isinstance(cube.data, Rows) else rows[:],
        quantity="reflectance",
        divisor=1.0,
        notes={**cube.notes, "calibration": calibration},
        good_bands=good if any(x.good_bands is not None for x in sources) else None,
    )


def _level(reference: Cube, counts: Cube, average_lines: bool) -> tuple[Cube, str]:
    """Returns a whole frame, or one row for all the cube's rows, and says which."""
    lines, columns, _ = reference.data.shape
    if lines == 1:
        return reference.loaded(), "one spectrum" if columns == 1 else "one line"
    if average_lines or lines != counts.data.shape[0]:
        return mean_line(reference), f"the mean of {lines} lines"
    return reference, _AS_A_FRAME


def _unsaturated(level: Cube, white: Cube, good: np.ndarray) -> Cube:
    """Returns the white's `level` with NaN where over a tenth of what it averages is clipped."""
    values = count_checks.sample(white, good)
    top = count_checks.saturation_level(values, white.divisor, "white reference")
    if top is None:
        return level
    if level.data.shape == white.data.shape:
        masked = level.mapped(lambda x: np.where(x >= top, np.float32("nan"), x))
        return masked.loaded() if level.data.shape[0] == 1 else masked
    clipped = mean_line(white.mapped(lambda x: (x >= top).astype(np.uint8))).data
    return dataclasses.replace(level, data=np.where(clipped > 0.1, np.nan, level.data))


def _reflectance(counts: Cube, white: Cube, dark: Cube, tile: np.ndarray) -> Rows:
    dtype = np.promote_types(counts.data.dtype, np.float32)

    def levels(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        high, low = (x.data if x.data.shape[0] == 1 else x.data[rows] for x in (white, dark))
        return high, low

    def read(rows: slice) -> np.ndarray:
        result = np.empty((rows.stop - rows.start, *counts.data.shape[1:]), np.float32)
        for start, block in counts.blocks(rows):
            high, low = levels(slice(start, start + len(block)))
            with np.errstate(invalid="ignore", over="ignore"):
                signal = np.subtract(block, low, dtype=dtype)
                place = result[start - rows.start :][: len(block)]
                np.multiply(signal, _gain(high, low, tile), out=place)
        return result

    return Rows(tuple(counts.data.shape), np.dtype(np.float32), read)


def _gain(white: np.ndarray, dark: np.ndarray, tile: np.ndarray) -> np.ndarray:
    """Returns the reflectance of one count, or NaN for a dead pixel."""
    dtype = np.result_type(white, dark, np.float32)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        span = np.subtract(white, dark, dtype=dtype)
        gain = (tile.astype(dtype) / span).astype(np.float32, copy=False)
    return np.where((gain > 0) & (gain < np.inf), gain, np.nan)
