"""What a method costs: its parameters, its arithmetic and its time."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

from sissr_jax.methods import Classical
from sissr_jax.models import Model

SIDE = 256
"""Arithmetic is counted for one square image of this side, as in the table of MST++."""


class Cost(NamedTuple):
    """The size and speed of a method.

    Attributes:
        parameters: The trained numbers, without batch statistics.
        macs: The multiply-accumulates for one image of `SIDE` x `SIDE` pixels.
        seconds: The median time for one of the scored scenes, once it is compiled.
        device: What that was timed on.
    """

    parameters: int
    macs: int
    seconds: float
    device: str


def parameters_of(model: Model) -> int:
    """Counts the trained numbers."""
    trained = model.variables if isinstance(model.method, Classical) else model.variables["params"]
    return sum(jnp.size(leaf) for leaf in jax.tree.leaves(trained))


def multiply_accumulates(apply: Callable[..., object], variables: object, side: int = SIDE) -> int:
    """Counts those of the convolutions and matrix products for one image. Nothing is run."""
    image = jax.ShapeDtypeStruct((side, side, 3), jnp.float32)
    return _in_program(jax.make_jaxpr(apply)(variables, image).jaxpr)


def _in_program(program: Jaxpr) -> int:
    return sum(map(_in_equation, program.eqns))


def _in_equation(equation: JaxprEqn) -> int:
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
        if None in platforms:  # The plain operation counts, and not one platform's shortcut.
            return _in_program(branches[platforms.index(None)])
        return max(map(_in_program, branches))
    repeats = options["length"] if kind == "scan" else 1
    return repeats * sum(map(_in_program, jaxprs_in_params(options)))
