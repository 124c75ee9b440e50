"""Compares an estimated cube with its reference by several measures."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.files.wavelengths import known_or_assumed, required
from sissr_jax.measures import MEASURES, Conditions, Measure, get, score
from sissr_jax.measures.similarity import gaussian_mssim
from sissr_jax.optics.illuminants import load_conditions
from sissr_jax.physics.bands import describe, same_bands
from sissr_jax.registry import names_code

logger = logging.getLogger(__name__)

OTHER_SCALE = 3.5  # Just under the factor of two bits of depth.


def on_common_bands(
    reference: Cube, estimate: Cube, *, resample: bool = False
) -> tuple[np.ndarray | None, Cube]:
    """Returns the bands that two cubes share, if they are known, and the estimate on those."""
    if resample:
        wanted, known = (
            required(reference, "the reference"),
            required(estimate, "the estimate", "--estimate-wavelengths"),
        )
        return wanted, dataclasses.replace(estimate, wavelengths=known).resampled(wanted).loaded()
    if reference.wavelengths is None and reference.data.shape == estimate.data.shape:
        return known_or_assumed(estimate, "The pair of cubes"), estimate
    grids = [cube.wavelengths for cube in (reference, estimate) if cube.wavelengths is not None]
    if len(grids) == 2 and not same_bands(grids[0], grids[1]):
        raise InputError(
            f"The wavelengths differ: {describe(grids[0])} against {describe(grids[1])}. "
            "Add --resample to compare on the reference's."
        )
    return reference.wavelengths, estimate


class Score(NamedTuple):
    """A measure's value, NaN if it cannot be computed, and how many terms were left out."""

    value: float = np.nan
    left_out: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class Comparison:
    """Two cubes of one shape, and how to compare them.

    Attributes:
        bands: The indices that their bands have in the reference's file, if some were left out.
    """

    reference: np.ndarray
    estimate: np.ndarray
    conditions: Conditions
    measures: Mapping[str, Measure] = dataclasses.field(default_factory=lambda: MEASURES)
    bands: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.reference.shape != self.estimate.shape:
            raise InputError(
                f"The reference has shape {self.reference.shape} and the estimate "
                f"{self.estimate.shape}. They must be equal, as (height, width, bands)."
            )
        missing = ~np.isfinite(self.estimate)
        if broken := np.count_nonzero(np.isfinite(self.reference[missing])):
            raise InputError(
                f"The estimate has {broken} NaN or infinite values where the reference is known, "
                "which cannot be scored. Fix the method that made it."
            )
        if missing.any():  # The measures leave these out, but would pass a NaN on.
            object.__setattr__(self, "estimate", np.where(missing, 1, self.estimate))

    def scale_ratio(self) -> float | None:
        """Returns the estimate's mean magnitude over the reference's, unless either is black."""
        known = np.isfinite(self.reference)
        reference, estimate = (
            np.abs(cube, dtype=np.float32).sum(where=known, dtype=float)
            for cube in (self.reference, self.estimate)
        )
        return float(estimate / reference) if reference and estimate else None

    def scores(self) -> dict[str, Score]:
        """Returns every measure, with NaN for any that does not apply to these cubes."""
        usable = self._usable()

        def take(x: jax.Array, y: jax.Array, c: Conditions) -> dict[str, tuple[jax.Array, ...]]:
            values = score(x, y, usable, c)
            return {name: (values[name], m.left_out(x, c)) for name, m in usable.items()}

        inputs = self.reference, self.estimate, self.conditions
        found = jax.jit(take)(*inputs)
        taken = {name: Score(float(value), int(count)) for name, (value, count) in found.items()}
        for name in filter(names_code, self.measures):  # Custom code need not work under `jit`.
            taken[name] = Score(float(self.measures[name](*inputs)))
        return {name: taken.get(name, Score()) for name in self.measures}

    def maps(self) -> dict[str, np.ndarray]:
        """Returns each built-in measure at each pixel."""
        inputs = self.reference, self.estimate, self.conditions
        return {name: np.asarray(jax.jit(m.map)(*inputs)) for name, m in self._usable().items()}

    def by_row(self) -> dict[str, np.ndarray]:
        """Returns each built-in measure for each row of the cubes."""

        def take(x: jax.Array, y: jax.Array, c: Conditions) -> dict[str, jax.Array]:
            return score(x[:, None], y[:, None], usable, c)

        usable = self._usable()
        found = jax.jit(take)(self.reference, self.estimate, self.conditions)
        return {name: np.asarray(found[name]) for name in usable}

    def band_curves(self) -> dict[str, np.ndarray]:
        """Returns MRAE and RMSE for each band."""
        x, y = (np.moveaxis(cube, -1, 0)[..., None] for cube in (self.reference, self.estimate))
        return {
            name: np.asarray(MEASURES[name](x, y, self.conditions)) for name in ("mrae", "rmse")
        }

    def _usable(self) -> dict[str, Measure]:
        """Returns the built-in measures that apply to these cubes."""
        usable = {}
        for name, measure in self.measures.items():
            if names_code(name):
                continue
            try:
                jax.eval_shape(measure, self.reference, self.estimate, self.conditions)
            except InputError:
                continue
            usable[name] = measure
        return usable


def compare(
    reference: Cube,
    estimate: Cube,
    *,
    resample: bool,
    illuminant: str,
    observer: str,
    ssim_window: str,
    peak: float,
    floor: float,
    names: Sequence[str] = tuple(MEASURES),
) -> tuple[Comparison, np.ndarray | None]:
    """Returns a comparison of the good bands and their wavelengths, and warns of pitfalls."""
    wavelengths, estimate = on_common_bands(reference, estimate, resample=resample)
    values, bands = (reference.data, estimate.data), _good_in_both(reference, estimate)
    if bands is not None:
        values = reference.data[..., bands], estimate.data[..., bands]
        wavelengths = None if wavelengths is None else wavelengths[bands]
    conditions = Conditions()
    if wavelengths is not None:
        conditions = load_conditions(wavelengths, light=illuminant, viewer=observer)
    conditions = conditions._replace(peak=peak, floor=floor)
    measures = {name: get(name) for name in names}
    if ssim_window == "gaussian" and "mssim" in measures:
        measures["mssim"] = gaussian_mssim
    comparison = Comparison(*values, conditions, measures, bands)

    if (ratio := comparison.scale_ratio()) and not 1 / OTHER_SCALE < ratio < OTHER_SCALE:
        logger.warning(
            "Warning: the cubes differ in scale. The estimate's values are %.3g times the "
            "reference's, and most scores measure only that. Use `sissr convert --divide` first.",
            ratio,
        )
    if conditions.xyz_weights is None and any(measure.needs for measure in measures.values()):
        logger.warning(
            "BPMRAE and the colour measures need bands in 380-780 nm: see --wavelengths."
        )
    top = np.max(comparison.reference, initial=0, where=np.isfinite(comparison.reference))
    if top > 2 * peak:
        logger.warning("The reference reaches %g, but white is taken as %g: see --peak.", top, peak)
    return comparison, wavelengths


def _good_in_both(reference: Cube, estimate: Cube) -> np.ndarray | None:
    """Returns the indices of the bands that neither cube marks as bad, or None if all are good."""
    if reference.data.shape != estimate.data.shape:
        return None  # `Comparison` refuses them.
    good = reference.good & estimate.good
    if good.all():
        return None
    if not good.any():
        raise InputError("Every band is marked as bad in one of the cubes. Fix their lists.")
    logger.warning("Bad bands are left out of all measures (%d of %d).", sum(~good), len(good))
    return np.flatnonzero(good)
