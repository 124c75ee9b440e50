"""The error of a cube against its reference, as sums that the page can add up over a region."""

import logging
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sissr_jax.cube import Cube, Rows
from sissr_jax.errors import InputError
from sissr_jax.evaluation.comparison import OTHER_SCALE, Comparison
from sissr_jax.measures import Conditions, mrae
from sissr_jax.physics.bands import describe, same_bands
from sissr_jax.reports.viewer.reduction import reduced

logger = logging.getLogger(__name__)

_SAME_SCALE = 1.1  # A reconstruction's own errors commonly move its mean by up to this factor.


class Scale(NamedTuple):
    """How the scale of a cube relates to that of its reference.

    Attributes:
        ratio: The cube's mean magnitude over the reference's, or 1 if either is black.
        differs: Whether the ratio is large enough to warn about.
        matched: Whether the page starts with the ratio removed, as a difference in units.
    """

    ratio: float
    differs: bool
    matched: bool


def measure_errors(
    cube: Cube, reference: Cube, layers: dict[str, np.ndarray], step: int
) -> tuple[np.ndarray, Scale]:
    """Returns the reduced errors of a cube and its relative scale, and warns if that differs.

    The errors have three channels: the sum of MRAE's terms as stored, their sum with the reference
    multiplied by the ratio of the scales, and their number. `layers` holds the reduced cubes.
    """
    shared = np.where(np.isfinite(layers["cube"]), layers["reference"], np.nan)
    ratio = Comparison(shared, layers["cube"], Conditions()).scale_ratio() or 1.0

    def read(rows: slice) -> np.ndarray:
        pairs = zip(reference.blocks(rows), cube.blocks(rows), strict=True)
        sums = [_sums(np.float32(x), np.float32(y), ratio) for (_, x), (_, y) in pairs]
        return np.concatenate(sums)

    errors = reduced(Cube(Rows((*cube.data.shape[:2], 3), np.dtype(np.float32), read)), step)

    # A few extreme pixels, such as a lamp that the photo clipped, can move the ratio too. Matching
    # then makes most pixels worse.
    stored, scaled = errors[..., 0], errors[..., 1]
    helps = np.count_nonzero(scaled < stored) > np.count_nonzero(scaled > stored)
    factor = max(ratio, 1 / ratio)
    differs = bool(helps and factor > _SAME_SCALE)
    matched = differs and (factor >= OTHER_SCALE or _have_other_units(cube, reference))
    if differs:
        logger.warning(
            "Warning: the cubes differ in scale. The estimate's values are %.3g times the "
            "reference's. The page %s. Use its checkbox 'Match the scales' to change that.",
            ratio,
            "removes this factor from the errors" if matched else "counts this factor as error",
        )
    return errors, Scale(ratio, differs, matched)


def _have_other_units(*cubes: Cube) -> bool:
    """Returns whether the files' metadata says that their values have different units."""
    is_relative = any(cube.notes.get("calibration", "").startswith("none") for cube in cubes)
    return is_relative or {cube.quantity for cube in cubes} == {"radiance", "reflectance"}


@jax.jit
def _sums(reference: jax.Array, estimate: jax.Array, ratio: float) -> jax.Array:
    """Sums MRAE's terms where the estimate is finite, so one missing band leaves a usable map."""
    known = jnp.isfinite(estimate)
    reference, estimate = jnp.where(known, reference, jnp.nan), jnp.where(known, estimate, 0)
    stored, count = mrae.unreduced(reference, estimate).sums(axis=-1)
    scaled, _ = mrae.unreduced(reference, estimate / ratio).sums(axis=-1)
    return jnp.stack([stored, scaled, count], axis=-1)


def check_match(cube: Cube, reference: Cube) -> None:
    """Raises `InputError` if the reference has a different shape or different wavelengths."""
    if cube.data.shape != reference.data.shape:
        raise InputError(
            f"The cube has shape {cube.data.shape} and the reference {reference.data.shape}. They "
            "must be equal. If only the bands differ, use `sissr convert --resample`."
        )
    grids = [c.wavelengths for c in (cube, reference) if c.wavelengths is not None]
    if len(grids) == 2 and not same_bands(*grids):
        raise InputError(
            f"The wavelengths differ: {describe(grids[0])} against {describe(grids[1])}. "
            "Match them with `sissr convert --resample`."
        )
