"""The field's ways to score an estimate."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array

from sissr_jax import measures
from sissr_jax.errors import InputError
from sissr_jax.measures.base import Conditions, Measure, Terms


@dataclasses.dataclass(frozen=True)
class Protocol:
    """The network always sees the whole image. Scores are taken for each image, then averaged.

    Attributes:
        usual: The measures that it reports.
        border: The pixels at each side that are not scored.
        clipped: The measures for which both cubes are first clipped to between 0 and the peak.
        has_floor: Whether MRAE may leave out small reference values.
        bands: The indices of the bands that are scored, if those are not all.
    """

    usual: tuple[str, ...] = measures.PAPER_MEASURES
    border: int = 0
    clipped: tuple[str, ...] = ()
    has_floor: bool = True
    bands: tuple[int, ...] = ()

    def measure(self, name: str) -> Measure:
        """Returns a measure as this protocol takes it."""
        plain = measures.get(name)
        if not self.border and not self.bands and name not in self.clipped:
            return plain

        def terms(reference: Array, estimate: Array, conditions: Conditions) -> Terms:
            cubes = [self.crop(reference), self.crop(estimate)]
            if self.bands:
                cubes = [jnp.take(cube, jnp.array(self.bands), axis=-1) for cube in cubes]
                conditions = _on_bands(conditions, self.bands)
            if name in self.clipped:
                cubes = [jnp.clip(cube, 0, conditions.peak) for cube in cubes]
            return plain.terms(cubes[0], cubes[1], conditions)

        return dataclasses.replace(plain, terms=terms, overlap=None)

    def crop(self, cube: Array) -> Array:
        """Returns the part that is scored."""
        *_, height, width, _ = cube.shape
        if min(height, width) <= 2 * self.border:
            raise InputError(
                f"This protocol takes {self.border} pixels off each side, which leaves nothing of "
                f"{height}x{width}. Use larger scenes, or another protocol."
            )
        return cube[..., self.border : height - self.border, self.border : width - self.border, :]


def _on_bands(conditions: Conditions, bands: tuple[int, ...]) -> Conditions:
    response, xyz_weights = (
        None if weights is None else jnp.asarray(weights)[jnp.array(bands)]
        for weights in (conditions.response, conditions.xyz_weights)
    )
    return conditions._replace(response=response, xyz_weights=xyz_weights)


PROTOCOLS = {
    "whole": Protocol(),
    "ntire2020": Protocol(("mrae", "rmse", "bpmrae"), has_floor=False),
    "ntire2022": Protocol(("mrae", "rmse", "psnr", "sam"), 128, ("psnr",), has_floor=False),
}
