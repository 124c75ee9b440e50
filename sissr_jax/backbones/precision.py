"""Runs a backbone in a narrower type than its weights are kept in."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from sissr_jax.errors import unknown

PRECISIONS = ("float32", "bfloat16")


def in_precision(apply: Callable, precision: str) -> Callable[..., Array]:
    """Returns `apply(variables, x)` computing in `precision`. Its output keeps the type of `x`."""
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)

    def narrow(x: Array) -> Array:
        return x.astype(precision) if jnp.issubdtype(x.dtype, jnp.floating) else x

    def narrowed(variables: PyTree, x: Array) -> Array:
        return apply(jax.tree.map(narrow, variables), narrow(x)).astype(x.dtype)

    return apply if precision == "float32" else narrowed
