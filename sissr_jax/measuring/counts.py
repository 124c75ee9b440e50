"""Converts a scanner's counts to reflectance, after checking the scan and its references."""

import dataclasses
import logging
import os
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.cube import FULL_SCALES, Cube, Rows
from sissr_jax.errors import InputError
from sissr_jax.files.cubes import as_cube
from sissr_jax.files.tables.spectra import LARGEST_FRACTION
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
_ROWS, _COLUMNS = 16, 64
_MIN_COUNTS = 30  # A white or a scan above this is in counts, not in fractions.
_MAX_SATURATED = 0.25
_MAX_REFLECTANCE = 2.0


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
        white: The white reference, in the same forms. One of the cube's size is used pixel by
            pixel. One with another number of lines is averaged over its lines. It may also be
            a line of shape (width, bands), or a spectrum.
        dark: The dark reference, like `white`. By default, it is 0.
        white_reflectance: The tile's reflectance: a number, one for each band, or a table's path.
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
    _refuse_reflectance(cube, references)
    sources = [cube, *references.values()]
    good = np.all([source.good for source in sources], axis=0)
    if not good.any():
        raise InputError("Every band is marked as bad in the cube or a reference. Unmark some.")

    signal, *scaled = on_one_scale(sources)
    levels, uses = {"dark": Cube(np.zeros((1, 1, len(good)), np.float32))}, {}
    for role, reference in zip(references, scaled, strict=True):
        levels[role], uses[role] = _level(reference, cube, average_lines)
    samples = [_sample(x, good) for x in (signal, levels["white"], levels["dark"])]
    _check_levels(*samples, tile=float(tile.mean()))
    levels["white"] = _unsaturated(levels["white"], scaled[0], good)
    _saturation_level(samples[0], signal.divisor, "cube")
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
    """Returns a reference as a whole frame or as a single row, with a note of how it is used."""
    lines, columns, _ = reference.data.shape
    if lines == 1:
        return reference.loaded(), "one spectrum" if columns == 1 else "one line"
    if average_lines or lines != counts.data.shape[0]:
        return mean_line(reference), f"the mean of {lines} lines"
    return reference, _AS_A_FRAME


def _unsaturated(level: Cube, white: Cube, good: np.ndarray) -> Cube:
    """Returns the white's `level` with NaN where over a tenth of what it averages is clipped."""
    values = _sample(white, good)
    top = _saturation_level(values, white.divisor, "white reference")
    if top is None:
        return level
    if level.data.shape == white.data.shape:
        masked = level.mapped(lambda x: np.where(x >= top, np.float32("nan"), x))
        return masked.loaded() if level.data.shape[0] == 1 else masked
    clipped = mean_line(white.mapped(lambda x: (x >= top).astype(np.uint8))).data
    return dataclasses.replace(level, data=np.where(clipped > 0.1, np.nan, level.data))


def _reflectance(counts: Cube, white: Cube, dark: Cube, tile: np.ndarray) -> Rows:
    dtype = np.promote_types(counts.data.dtype, np.float32)

    def read(rows: slice) -> np.ndarray:
        result = np.empty((rows.stop - rows.start, *counts.data.shape[1:]), np.float32)
        for start, block in counts.blocks(rows):
            lines = slice(start, start + len(block))
            high, low = (x.data if x.data.shape[0] == 1 else x.data[lines] for x in (white, dark))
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


def _sample(cube: Cube, good: np.ndarray) -> np.ndarray:
    """Returns the good bands of some evenly spaced rows and columns."""
    height, width, _ = cube.data.shape
    rows = np.unique(np.linspace(0, height - 1, _ROWS, dtype=int)).tolist()
    step = width // _COLUMNS or 1
    return np.concatenate([cube.data[row : row + 1][:, ::step][..., good] for row in rows])


def _refuse_reflectance(counts: Cube, references: Mapping[str, Cube]) -> None:
    """Refuses a cube that is already reflectance, if a reference holds counts."""
    if counts.quantity != "reflectance":
        return
    for role, reference in references.items():
        is_spectrum = reference.data.shape[:2] == (1, 1) and reference.divisor == 1
        if is_spectrum and _are_fractions(reference.data[:]):
            continue  # A table of one spectrum cannot record its quantity.
        # A header's `reflectance scale factor` marks the raw references of some scanners too.
        lacks_calibration = "calibration" in counts.notes.keys() - reference.notes.keys()
        if reference.quantity != "reflectance" or lacks_calibration:
            raise InputError(
                f"The cube is reflectance already, but the {role} reference is not. "
                "Calibrate the raw scan, or relabel the cube with `convert --quantity unknown`."
            )


def _check_levels(counts: np.ndarray, white: np.ndarray, dark: np.ndarray, *, tile: float) -> None:
    """Refuses samples of a scan and its references that do not belong together."""
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        span = np.subtract(white, dark, dtype=float)
        result = np.subtract(counts, dark, dtype=float) / np.where(span > 0, span, np.nan)
    span, result = span[np.isfinite(span)], result[np.isfinite(result)]
    if (dead := np.mean(span <= 0) if span.size else 1) > 0.5:
        raise InputError(
            f"White is not above dark in {dead:.0%} of its values. Check that they are not "
            "swapped, and that both are raw counts."
        )
    roles = {"cube": counts, "white reference": white}
    for divided, raw in (roles, reversed(roles)):
        if _are_fractions(roles[divided]) and np.mean(roles[raw] > _MIN_COUNTS) > 0.5:
            raise InputError(
                f"The {divided} has been divided or calibrated already, but the {raw} holds "
                "counts. Use the raw counts of both."
            )
    if np.sum(result < -0.02) > 0.5 * result.size or np.sum(result < 0) > 0.99 * result.size:
        raise InputError(
            "Most of the cube is below the dark reference. Use the raw scan, and a dark reference "
            "taken at the same exposure."
        )
    if np.sum(result * tile > _MAX_REFLECTANCE) > 0.5 * result.size:
        raise InputError(
            f"Most of the cube would have a reflectance above {_MAX_REFLECTANCE:g}. Use a white "
            "reference taken at the same exposure, or pass --white-reflectance for a grey tile."
        )


def _saturation_level(values: np.ndarray, divisor: float, role: str) -> float | None:
    """Returns the value at which a sample is clipped, if any, and reports the clipped fraction.

    The maximum counts as clipped if it is a converter's full scale, or if it is far more frequent
    than the values just below it.
    """
    values = values[np.isfinite(values)]
    if not values.size:
        return None
    top = values.max()
    _, counts = np.unique(values[values >= 0.9 * top], return_counts=True)
    is_full_scale = np.isclose(float(top) * divisor, FULL_SCALES, rtol=1e-6).any()
    if not (is_full_scale or (len(counts) >= 8 and counts[-1] > 10 * counts[-8:-1].max())):
        return None
    share = counts[-1] / values.size
    message = f"About {100 * share:.2g}% of the {role} is saturated, at {float(top) * divisor:g}."
    if role == "cube":
        logger.warning("%s The reflectance is too low there.", message)
    elif share > _MAX_SATURATED:
        raise InputError(f"{message} Take it again with a shorter exposure.")
    else:
        logger.warning("%s The reflectance is NaN there.", message)
    return top


def _are_fractions(values: np.ndarray) -> bool:
    """Returns whether values are fractions, apart from a few outliers such as weak pixels."""
    known = values[np.isfinite(values) & (values != 0)]
    is_low = known.size > 0 and np.mean(known > LARGEST_FRACTION) < 0.01
    return values.dtype.kind == "f" and bool(is_low)
