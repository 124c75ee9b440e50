"""Losses by name: any measure, a weighted sum such as `mrae+0.1*sam`, or `my_file.py:my_loss`."""

import functools
import re
from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Float

from sissr_jax.errors import InputError
from sissr_jax.measures import ALIGNED, MEASURES
from sissr_jax.measures.base import DEFAULT, Conditions, Input, Measure
from sissr_jax.measures.mean_error import derivative, l1, shape_derivative
from sissr_jax.registry import lookup

Loss = Callable[[Input, Input], Array]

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


def get(spec: str, conditions: Conditions = DEFAULT) -> Loss:
    """Returns `loss(reference, estimate)`, a scalar in the units of the measures it adds up.

    A function of your own takes the same two arguments. If it returns an array, its mean is used.
    Where the reference is NaN, it is given ones in both.
    """
    parts = [_weighted(term.strip(), spec, conditions) for term in _PLUS.split(spec)]

    def loss(reference: Input, estimate: Input) -> Float[Array, ""]:
        values = (weight * jnp.mean(part(reference, estimate)) for weight, part in parts)
        return functools.reduce(jnp.add, values)

    return loss


def _weighted(term: str, spec: str, conditions: Conditions) -> tuple[float, Loss]:
    if not (match := _TERM.fullmatch(term)):
        raise InputError(f"Cannot read the loss {spec!r}. Write it like 'mrae+0.1*sam'.")
    found = lookup("loss", match[2], LOSSES)
    if isinstance(found, Measure):
        return float(match[1] or 1), functools.partial(found.loss, conditions=conditions)

    def without_nan(reference: Input, estimate: Input) -> Array:
        known = jnp.isfinite(reference)
        return found(jnp.where(known, reference, 1), jnp.where(known, estimate, 1))

    return float(match[1] or 1), without_nan
