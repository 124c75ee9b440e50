"""Traces a function to a program that holds nothing but its arithmetic, for other runtimes.

A converter then sees only JAX's primitives, whichever library the function was written in.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, Var, jaxpr_as_fun

from sissr_jax.physics.camera import is_concrete

_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2")
_CONTROL_FLOW = ("cond", "scan", "while")
_FILLS = ("broadcast_in_dim", "iota")
_LARGEST_FILL = 2**12


def plain_program(function: Callable[..., Any], *inputs: jax.ShapeDtypeStruct) -> Callable:
    """Returns a function of arrays like `inputs`, which gives a list of the original's results.

    It takes the default branch of each `jax.lax.platform_dependent`, and has no nested calls. What
    does not depend on the inputs, such as a matrix that follows from the camera, is a constant.
    """
    return jaxpr_as_fun(_simplified(jax.make_jaxpr(function)(*inputs)))


def _simplified(program: ClosedJaxpr) -> ClosedJaxpr:
    return jax.make_jaxpr(lambda *arrays: _run(program, arrays))(*program.in_avals)


def _run(program: Any, arguments: Sequence[Any]) -> list[Any]:
    is_closed = isinstance(program, ClosedJaxpr)
    jaxpr, constants = (program.jaxpr, program.consts) if is_closed else (program, [])
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def read(name: Var | Literal) -> Any:
        return name.val if isinstance(name, Literal) else values[name]

    for equation in jaxpr.eqns:
        results = _apply(equation, [read(name) for name in equation.invars])
        values.update(zip(equation.outvars, results, strict=True))
    return [read(name) for name in jaxpr.outvars]


def _apply(equation: JaxprEqn, arguments: list[Any]) -> list[Any]:
    primitive, options = equation.primitive, equation.params
    if None in (platforms := options.get("branches_platforms") or ()):
        return _run(options["branches"][platforms.index(None)], arguments[1:])
    if primitive.name in _CALLS:
        return _run(options.get("jaxpr") or options["call_jaxpr"], arguments)
    if primitive.name in _CONTROL_FLOW:
        options = {name: _with_simplified_bodies(value) for name, value in options.items()}

    # Padding by zero pixels makes empty arrays, and ONNX reads a size of 0 as "unchanged".
    outputs: list[Any] = [name.aval for name in equation.outvars]
    if not any(output.size for output in outputs):
        return [np.zeros(output.shape, output.dtype) for output in outputs]
    if primitive.name == "concatenate":
        arguments = [part for part in arguments if part.size]

    def bind(*arrays: Any) -> list[Any]:
        result = primitive.bind(*arrays, **primitive.get_bind_params(options))
        return result if primitive.multiple_results else [result]

    if not is_concrete(arguments):
        return bind(*arguments)
    if primitive.name in _FILLS and outputs[0].size > _LARGEST_FILL:
        # The barrier keeps the converter from storing an image-sized array of one value.
        return bind(*map(jax.lax.optimization_barrier, arguments))
    with jax.ensure_compile_time_eval():
        return bind(*arguments)


def _with_simplified_bodies(option: object) -> object:
    if type(option) is tuple:
        return tuple(map(_with_simplified_bodies, option))
    return _simplified(option) if isinstance(option, ClosedJaxpr) else option
