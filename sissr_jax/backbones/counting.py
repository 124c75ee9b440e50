"""Counts a network's multiply-accumulates as it is defined, regardless of the algorithm used."""

import contextlib
import math
import re
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params


def counted_times(factor: float) -> contextlib.AbstractContextManager:
    """Multiplies the count of the operations in this scope by a factor.

    A layer that pads its channels or merges two products uses it to report its defined cost.
    """
    return contextlib.nullcontext() if factor == 1 else jax.named_scope(f"counted_times={factor}")


def multiply_accumulates(
    apply: Callable[..., object], variables: object, side: int, channels: int = 3
) -> int:
    """Counts the convolutions' and matrix products' operations on a square image, by tracing."""
    image = jax.ShapeDtypeStruct((side, side, channels), jnp.float32)
    return round(_in_program(jax.make_jaxpr(apply)(variables, image).jaxpr))


def _in_program(program: Jaxpr) -> float:
    return math.fsum(_factor(equation) * _in_equation(equation) for equation in program.eqns)


def _factor(equation: JaxprEqn) -> float:
    factors = re.findall(r"counted_times=([\d.e-]+)", str(equation.source_info.name_stack))
    return math.prod(map(float, factors), start=1.0)


def _in_equation(equation: JaxprEqn) -> int | float:
    kind, options = equation.primitive.name, equation.params
    if kind in ("dot_general", "conv_general_dilated"):
        left, right, result = (x.aval.shape for x in (*equation.invars, *equation.outvars))  # type: ignore[attr-defined]
        if kind == "dot_general":
            (summed_axes, _), _ = options["dimension_numbers"]
            return math.prod(result) * math.prod(left[axis] for axis in summed_axes)
        taps = math.prod(right) // right[options["dimension_numbers"].rhs_spec[0]]
        # A transposed convolution spreads its input out with zeros, which cost nothing.
        return math.prod(result) * taps // math.prod(options["lhs_dilation"])
    if kind == "cond":
        branches = [branch.jaxpr for branch in options["branches"]]
        platforms = options.get("branches_platforms") or ()
        if None in platforms:  # Count the plain operation, not a platform's variant.
            return _in_program(branches[platforms.index(None)])
        return max(map(_in_program, branches))
    repeats = options["length"] if kind == "scan" else 1
    return repeats * sum(map(_in_program, jaxprs_in_params(options)))
