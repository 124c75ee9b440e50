"""Solvers for the smallest relative change of spectra that gives them target colours.

All functions take rows of spectra and colours, scaled to be near 1. A band's *freedom* is the
inverse of its weight in the squared change. Three channels have closed forms, which are faster and
also work in NumPy. Other counts use general solvers.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from sissr_jax.methods.method import Values
from sissr_jax.physics.camera import project

_DAMPING = 3e-6
_CONVERGED = 1e-6
_PASSES, _NEWTON_STEPS, _LINE_SEARCH_STEPS = 2, 10, 3
_WEAKEST = 1e-4  # The smallest singular value, relative to the largest, that float32 resolves.
_ENTRIES_AT_ONCE = 2**18


def freedom_of(spectra: Values) -> Values:
    """Returns each band's freedom: its value, plus an offset so that a zero can change too."""
    return spectra + 1e-3


def linear_match(start: Values, freedom: Values, target: Values, response: Values) -> Values:
    """Returns the closed-form solution, which may be negative."""
    with jax.default_matmul_precision("highest"):
        target, response = _decorrelated(target, response)
        multipliers = _solver(freedom, response, 0.0)(target - start @ response)
        return start + freedom * (multipliers @ response.T)


class _Iterate(NamedTuple):
    """The spectra before clipping, and how far their multipliers have moved in this pass."""

    spectra: Array
    shift: Array
    is_done: Array


@jax.custom_jvp
def nonnegative_match(start: Array, freedom: Array, target: Array, response: Array) -> Array:
    """Returns the solution without negative values, or an approximation if there is none.

    This is the proximal point method on the Lagrange multipliers, from those of `linear_match`.
    Each pass maximises the dual function, minus a small penalty on moving the multipliers, by
    Newton's method. The penalty gives every colour a unique solution that rounding errors hardly
    move, even at the edge of the gamut.
    """
    linear = linear_match(start, freedom, target, response)
    target, response = map(jnp.asarray, _decorrelated(target, response))
    damping = _DAMPING * project(freedom, jnp.sum(response**2, axis=-1, keepdims=True))

    def clipped(spectra: Array) -> tuple[Array, Array]:
        """Returns the spectra clipped at zero, and the freedom that is left to each band."""
        return jnp.maximum(spectra, 0), jnp.where(spectra > 0, freedom, 0)

    def newton_step(old: _Iterate) -> _Iterate:
        inside, free = clipped(old.spectra)
        gradient = target - project(inside, response) - damping * old.shift
        step = jnp.asarray(_solver(free, response, damping[:, 0])(gradient))
        direction = project(step, response.T)

        def derivatives(share: Array) -> tuple[Array, Array]:
            moved, free = clipped(old.spectra + share * freedom * direction)
            slope = _dot(step, gradient - share * damping * step) - _dot(direction, moved - inside)
            return slope, damping * _dot(step, step) + _dot(free, direction**2)

        share = _line_search(derivatives, jnp.ones_like(damping))
        # Recomputing the spectra from large multipliers would bring in their rounding errors.
        spectra = old.spectra + share * freedom * direction
        is_done = jnp.all(_dot(gradient, gradient) < _CONVERGED**2)
        return _Iterate(spectra, old.shift + share * step, is_done)

    def unless_done(_: int | Array, iterate: _Iterate) -> _Iterate:
        return jax.lax.cond(iterate.is_done, lambda x: x, newton_step, iterate)

    def one_pass(_: int | Array, spectra: Array) -> Array:
        first = _Iterate(spectra, jnp.zeros_like(target), jnp.array(False))
        return jax.lax.fori_loop(0, _NEWTON_STEPS, unless_done, first).spectra

    return jnp.maximum(jax.lax.fori_loop(0, _PASSES, one_pass, linear), 0)


@nonnegative_match.defjvp
def _derivative(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """Near a solution, the bands at zero stay there, and the others solve a linear problem."""
    spectra = nonnegative_match(*primals)

    def on_free_bands(start: Array, freedom: Array, target: Array, response: Array) -> Values:
        start, freedom = jnp.where(spectra > 0, start, 0), jnp.where(spectra > 0, freedom, 1e-6)
        return jnp.where(spectra > 0, linear_match(start, freedom, target, response), 0)

    return spectra, jax.jvp(on_free_bands, primals, tangents)[1]


def _line_search(derivatives: Callable[[Array], tuple[Array, Array]], whole: Array) -> Array:
    """Maximises a concave function on [0, whole], given its slope and its negated curvature."""

    def refine(_: int | Array, bracket: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        low, share, high = bracket
        slope, curvature = derivatives(share)
        low, high = jnp.where(slope > 0, share, low), jnp.where(slope > 0, high, share)
        newton = share + slope / jnp.where(curvature > 0, curvature, 1)
        return low, jnp.where((low <= newton) & (newton <= high), newton, (low + high) / 2), high

    return jax.lax.fori_loop(0, _LINE_SEARCH_STEPS, refine, (0 * whole, whole, whole))[1]


def _decorrelated(target: Values, response: Values) -> tuple[Values, Values]:
    """Remixes the channels to orthonormal sensitivities.

    The same spectra match, but float32 finds them accurately even if the channels overlap widely.
    A mixture of channels that sees next to nothing holds only rounding errors, and is set to zero.
    """
    if response.shape[-1] == 3:
        return _gram_schmidt(target, response)
    # The solution does not depend on the mixing, so neither does its gradient.
    _, strengths, axes = jnp.linalg.svd(jax.lax.stop_gradient(response), full_matrices=False)
    mixing = axes.T / jnp.where(strengths > _WEAKEST * strengths[0], strengths, jnp.inf)
    return project(target, mixing), project(response, mixing)


def _gram_schmidt(target: Values, response: Values) -> tuple[Values, Values]:
    xp = response.__array_namespace__()
    colours, channels = list(target.T), list(response.T)
    for i in range(3):
        for j in range(i):
            overlap = xp.sum(channels[i] * channels[j])
            colours[i], channels[i] = (x[i] - overlap * x[j] for x in (colours, channels))
        norm = xp.sqrt(xp.sum(channels[i] ** 2))
        colours[i], channels[i] = colours[i] / norm, channels[i] / norm
    return xp.stack(colours, axis=-1), xp.stack(channels, axis=-1)


def _dot(x: Array, y: Array) -> Array:
    return jnp.sum(x * y, axis=-1, keepdims=True)


def _solver(
    freedom: Values, response: Values, damping: Array | float
) -> Callable[[Values], Values]:
    """Returns the inverse of `response.T @ diag(freedom) @ response + damping * I` in each row."""
    if response.shape[-1] != 3:
        return functools.partial(_solve_in_batches, freedom, response, damping)
    rows, columns = np.triu_indices(3)
    with jax.default_matmul_precision("highest"):
        upper = freedom @ (response[:, rows] * response[:, columns])
    return functools.partial(_eliminate, upper, damping)


def _solve_in_batches(
    freedom: Values, response: Values, damping: Array | float, vector: Values
) -> Values:
    """Forms and solves the systems of a few rows at a time, which bounds the memory."""
    channels = response.shape[-1]
    products = (response[:, :, None] * response[:, None, :]).reshape(len(response), -1)
    is_unused = ~response.any(axis=0)

    def solve_row(row: tuple[Values, Array, Values]) -> Array:
        freedom, damping, vector = row
        matrix = project(freedom, products).reshape(channels, channels)
        matrix += jnp.diag(damping + is_unused)
        return jax.lax.custom_linear_solve(
            lambda x: project(x, matrix),
            jnp.asarray(vector),
            lambda _, right: _gauss_jordan(matrix, right),
            symmetric=True,
        )

    systems = freedom, jnp.broadcast_to(damping, len(vector)), vector
    return jax.lax.map(solve_row, systems, batch_size=max(_ENTRIES_AT_ONCE // channels**2, 1))


def _gauss_jordan(matrix: Array, vector: Array) -> Array:
    """Solves a positive definite system. Batches of `jnp.linalg.solve` can deadlock on a CPU."""
    index, least_pivots = jnp.arange(len(vector)), 1e-7 * jnp.diag(matrix)

    def clear_column(k: Array, rows: Array) -> Array:
        pivot_row = rows[k] / jnp.maximum(rows[k, k], least_pivots[k])
        return jnp.where(index[:, None] == k, pivot_row, rows - rows[:, k, None] * pivot_row)

    return jax.lax.fori_loop(0, len(vector), clear_column, jnp.c_[matrix, vector])[:, -1]


def _eliminate(upper: Values, damping: Array | float, vector: Values) -> Values:
    """Solves a damped, symmetric 3x3 system in each row by elimination, which XLA can fuse."""
    xp = upper.__array_namespace__()
    barrier = (lambda x: x) if xp is np else jax.lax.optimization_barrier
    (a, b, c, d, e, f), (u, v, w) = barrier((upper.T, vector.T))
    a, d, f = a + damping, d + damping, f + damping
    d, e, v = xp.maximum(d - b / a * b, 1e-7 * d), e - b / a * c, v - b / a * u
    z = (w - c / a * u - e / d * v) / xp.maximum(f - c / a * c - e / d * e, 1e-7 * f)
    y = (v - e * z) / d
    return barrier(xp.stack([(u - b * y - c * z) / a, y, z])).T
