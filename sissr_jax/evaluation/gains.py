"""Error as a function of gain or exposure. These functions work under `jit` and `vmap`."""

from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from sissr_jax import measures
from sissr_jax.backbones.precision import in_full_precision_by_default
from sissr_jax.measures import DEFAULT, PAPER_MEASURES, Conditions, Measure
from sissr_jax.methods import Apply, Variables
from sissr_jax.physics.camera import Camera, as_float
from sissr_jax.physics.scenarios import Scenario, simulate

Names = Sequence[str] | Mapping[str, Measure]
Gains = ArrayLike | Sequence[float]


def gain_sweep(
    apply: Apply,
    variables: Variables,
    rgb: ArrayLike,
    spectra: ArrayLike,
    gains: Gains,
    *,
    names: Names = PAPER_MEASURES,
    conditions: Conditions = DEFAULT,
    chunk: int | None = None,
) -> dict[str, Array]:
    """Scores a method with the finished image and the cube both multiplied by each gain.

    Args:
        apply: A method's `apply(variables, rgb)`.
        variables: Its weights.
        rgb: Images of shape (..., H, W, 3).
        spectra: The reference, of shape (..., H, W, B).
        gains: G positive factors.
        names: The measures to take.
        conditions: The measures' `Conditions`. The floor and peak are multiplied by the gain too.
        chunk: How many gains to run at once. By default all are one `vmap`.

    Returns:
        Each measure, with shape (G, ...).
    """
    image = as_float(rgb)
    return _sweep(lambda g: apply(variables, g * image), spectra, gains, names, conditions, chunk)


def exposure_sweep(
    key: PRNGKeyArray,
    apply: Apply,
    variables: Variables,
    spectra: ArrayLike,
    camera: Camera,
    scenario: str | Scenario,
    exposures: Gains,
    *,
    names: Names = PAPER_MEASURES,
    conditions: Conditions = DEFAULT,
    chunk: int | None = None,
) -> dict[str, Array]:
    """Like `gain_sweep`, but scales the light before the sensor: noise and clipping change too."""

    def reconstruct(exposure: Array) -> Array:
        return apply(variables, simulate(key, exposure * spectra, camera, scenario))

    return _sweep(reconstruct, spectra, exposures, names, conditions, chunk)


def at_gain(gain: Array, spectra: ArrayLike, conditions: Conditions) -> tuple[Array, Conditions]:
    """Returns the reference, and the floor and peak of the measures, multiplied by a gain."""
    floor, peak = gain * conditions.floor, gain * conditions.peak
    return gain * spectra, conditions._replace(floor=floor, peak=peak)


def _sweep(
    reconstruct: Callable[[Array], Array],
    spectra: ArrayLike,
    gains: Gains,
    names: Names,
    conditions: Conditions,
    chunk: int | None,
) -> dict[str, Array]:
    reconstruct = in_full_precision_by_default(reconstruct)

    def score(gain: Array) -> dict[str, Array]:
        reference, scaled = at_gain(gain, spectra, conditions)
        return measures.score(reference, reconstruct(gain), names, scaled)

    factors = jnp.asarray(gains, float)
    if chunk is None or chunk >= len(factors):
        return jax.vmap(score)(factors)
    # The last chunk is padded, so that all chunks share one compilation.
    filled = jnp.pad(factors, (0, -len(factors) % chunk), mode="edge")
    scores = jax.lax.map(score, filled, batch_size=chunk)
    return {name: values[: len(factors)] for name, values in scores.items()}
