"""The precision in which a backbone computes."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from sissr_jax.errors import unknown

PRECISIONS = ("float32", "tf32", "bfloat16")


def check_precision(precision: str) -> None:
    """Raises `InputError` unless the name is one of `PRECISIONS`."""
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)


def matmul_precision() -> str | None:
    """Returns the precision that `jax.default_matmul_precision` has set, if any."""
    return jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]


def in_precision(apply: Callable, precision: str) -> Callable[..., Array]:
    """Returns `apply(variables, x)` computing in `precision`. Its output keeps the type of `x`.

    Args:
        apply: A backbone's function.
        precision: `float32` leaves it unchanged. `tf32` lets an accelerator round the factors of
            float32 products, and has no effect on a CPU. `bfloat16` casts weights and input.
    """
    check_precision(precision)

    def narrow(x: Array) -> Array:
        return x.astype(precision) if jnp.issubdtype(x.dtype, jnp.floating) else x

    def in_tf32(variables: PyTree, x: Array) -> Array:
        with jax.default_matmul_precision("tensorfloat32"):
            return apply(variables, x)

    def in_bfloat16(variables: PyTree, x: Array) -> Array:
        with jax.default_matmul_precision("default"):
            return apply(jax.tree.map(narrow, variables), narrow(x)).astype(x.dtype)

    return {"float32": apply, "tf32": in_tf32, "bfloat16": in_bfloat16}[precision]


def in_full_precision_by_default(apply: Callable) -> Callable[..., Array]:
    """Returns `apply` with full-precision products, unless the caller has chosen a precision.

    Accelerators otherwise round the factors of float32 products, which limits invariance to 1e-2.
    """

    def precise(*args: PyTree, **kwargs: PyTree) -> Array:
        with jax.default_matmul_precision(matmul_precision() or "highest"):
            return apply(*args, **kwargs)

    return precise
