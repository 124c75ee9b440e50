"""Finds the mistakes that would make a calibration wrong, from a sample of each cube's rows."""

import logging
from collections.abc import Mapping

import numpy as np

from sissr_jax.cube import FULL_SCALES, Cube
from sissr_jax.errors import InputError
from sissr_jax.files.tables.spectra import LARGEST_FRACTION

logger = logging.getLogger(__name__)

_ROWS, _COLUMNS = 16, 64
_LEAST_COUNTS = 30  # A white or a scan above this is in counts, not in fractions.
_MOST_SATURATED = 0.25
_BRIGHTEST_SCENE = 2.0


def sample(cube: Cube, good: np.ndarray) -> np.ndarray:
    """Returns the good bands of some evenly spaced rows and columns."""
    height, width, _ = cube.data.shape
    rows = np.unique(np.linspace(0, height - 1, _ROWS, dtype=int)).tolist()
    step = width // _COLUMNS or 1
    return np.concatenate([cube.data[row : row + 1][:, ::step][..., good] for row in rows])


def refuse_reflectance(counts: Cube, references: Mapping[str, Cube]) -> None:
    """Refuses to calibrate reflectance by counts. A table of one spectrum cannot say what it is."""
    if counts.quantity != "reflectance":
        return
    for role, reference in references.items():
        is_spectrum = reference.data.shape[:2] == (1, 1) and reference.divisor == 1
        if is_spectrum and _are_fractions(reference.data[:]):
            continue
        # A header's `reflectance scale factor` marks the raw references of some scanners too.
        lacks_calibration = "calibration" in counts.notes.keys() - reference.notes.keys()
        if reference.quantity != "reflectance" or lacks_calibration:
            raise InputError(
                f"The cube is reflectance already, but the {role} reference is not. "
                "Calibrate the raw scan, or clear a wrong mark with `convert --quantity unknown`."
            )


def check_levels(counts: np.ndarray, white: np.ndarray, dark: np.ndarray, *, tile: float) -> None:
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
        if _are_fractions(roles[divided]) and np.mean(roles[raw] > _LEAST_COUNTS) > 0.5:
            raise InputError(
                f"The {divided} has been divided or calibrated already, but the {raw} holds "
                "counts. Use the raw counts of both."
            )
    if np.sum(result < -0.02) > 0.5 * result.size or np.sum(result < 0) > 0.99 * result.size:
        raise InputError(
            "Most of the cube lies below the dark reference. Use the raw scan, and a dark taken "
            "at the same exposure."
        )
    if np.sum(result * tile > _BRIGHTEST_SCENE) > 0.5 * result.size:
        raise InputError(
            f"Most of the cube would have a reflectance above {_BRIGHTEST_SCENE:g}. Use a white "
            "taken at the same exposure, or give a grey tile's --white-reflectance."
        )


def saturation_level(values: np.ndarray, divisor: float, role: str) -> float | None:
    """Returns the value at which a sample is clipped, if it is, and says how much of it is.

    That is a converter's full scale, or else a largest value that is far more frequent than those
    just below it.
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
    elif share > _MOST_SATURATED:
        raise InputError(f"{message} Take it again with a shorter exposure.")
    else:
        logger.warning("%s The reflectance is NaN there.", message)
    return top


def _are_fractions(values: np.ndarray) -> bool:
    """Allows for a few outliers, such as an earlier calibration leaves at weak pixels."""
    known = values[np.isfinite(values) & (values != 0)]
    is_low = known.size > 0 and np.mean(known > LARGEST_FRACTION) < 0.01
    return values.dtype.kind == "f" and bool(is_low)
