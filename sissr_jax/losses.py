"""Losses by name: any measure, a weighted sum such as `mrae+0.1*sam`, or `my_file.py:my_loss`."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from sissr_jax.errors import InputError
from sissr_jax.measures import ALIGNED, MEASURES
from sissr_jax.measures.base import DEFAULT, Conditions, Input, Measure
from sissr_jax.measures.mean_error import derivative, l1, shape_derivative
from sissr_jax.physics.camera import Camera
from sissr_jax.registry import lookup


class Prediction(NamedTuple):
    """Spectra and, from a method that knows how sure it is, bounds on each of their values."""

    spectra: Array
    low: Array | None = None
    high: Array | None = None


class Batch(NamedTuple):
    """Patches with their spectra and camera. The method sees each at its `gain`, and is told the
    `level` of its whole image.
    """

    rgb: Array
    spectra: Array
    camera: Camera
    gain: Array | float = 1.0
    level: Array | None = None


Loss = Callable[[Prediction, Batch], dict[str, Array]]
"""Returns scalars by name, which a step adds up."""

Term = Callable[[Input, Input], Array]

LOSSES = (
    MEASURES
    | ALIGNED
    | {
        "sid": MEASURES["msid"],
        "l1": l1,
        "derivative": derivative,
        "shape_derivative": shape_derivative,
    }
)

_PLUS = re.compile(r"(?<![\d.][eE])\+")  # Not the sign of an exponent.
_TERM = re.compile(r"(?:((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\*\s*)?([^*]+)")


def get(spec: str, conditions: Conditions = DEFAULT) -> Term:
    """Returns `loss(reference, estimate)`, a scalar in the units of the measures it adds up.

    A function of your own takes the same two arguments. If it returns an array, its mean is used.
    Where the reference is NaN, it is given ones in both.
    """
    parts = [_weighted(term.strip(), spec, conditions) for term in _PLUS.split(spec)]

    def loss(reference: Input, estimate: Input) -> Float[Array, ""]:
        values = (weight * jnp.mean(part(reference, estimate)) for weight, part in parts)
        return functools.reduce(jnp.add, values)

    return loss


def for_training(spec: str, conditions: Conditions = DEFAULT) -> Loss:
    """Returns the same loss as the training step takes it."""
    loss = get(spec, conditions)
    return lambda prediction, batch: {spec: loss(batch.spectra, prediction.spectra)}


def _weighted(term: str, spec: str, conditions: Conditions) -> tuple[float, Term]:
    if not (match := _TERM.fullmatch(term)):
        raise InputError(f"Cannot read the loss {spec!r}. Write it like 'mrae+0.1*sam'.")
    found = lookup("loss", match[2], LOSSES)
    if isinstance(found, Measure):
        return float(match[1] or 1), functools.partial(found.loss, conditions=conditions)

    def without_nan(reference: Input, estimate: Input) -> Array:
        known = jnp.isfinite(reference)
        return found(jnp.where(known, reference, 1), jnp.where(known, estimate, 1))

    return float(match[1] or 1), without_nan
