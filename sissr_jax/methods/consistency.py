"""A last step for any method, after which each spectrum projects back to its pixel."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from sissr_jax.methods.plus import Contextual
from sissr_jax.methods.wrappers import Apply, Signals, Spectra
from sissr_jax.physics.camera import Camera, as_float, project
from sissr_jax.physics.scale import polar

TOLERANCE = 1e-4
"""A spectrum matches its pixel if it misses by no more than this share of the pixel's length."""

_ROUNDS = 24
_PAIRS = np.triu_indices(3)


def consistent(apply: Apply, camera: Camera) -> Apply:
    """Returns the method followed by `match_rgb`. An invariant method stays invariant."""
    if isinstance(apply, Contextual):
        return dataclasses.replace(apply, apply=consistent(apply.apply, camera))

    def matched(variables: Any, rgb: Signals, *context: Any) -> Spectra:
        return match_rgb(apply(variables, rgb, *context), rgb, camera.response)

    return matched


def match_rgb(
    spectra: Real[ArrayLike, "*pixels bands"], rgb: Signals, response: Real[ArrayLike, "bands 3"]
) -> Spectra:
    """Changes each spectrum as little as it can, relatively, so that it projects to `rgb`.

    No value becomes negative. Where noise has made a colour that no light has, the result is a
    non-negative spectrum of a colour nearby. This is Newton's method on the Lagrange multipliers.
    """
    unit = jnp.sum(jnp.abs(as_float(response))) / 3
    response, (target, length) = as_float(response) / unit, polar(rgb)
    start = jnp.maximum(as_float(spectra), 0) * (unit / jnp.where(length == 0, 1, length))
    freedom = start + 1e-3 * jnp.maximum(jnp.mean(start, axis=-1, keepdims=True), 1)
    products = response[:, _PAIRS[0]] * response[:, _PAIRS[1]]
    # Keeps the step finite when fewer than three bands are left.
    damping = 1e-6 * project(freedom, jnp.sum(response**2, axis=-1, keepdims=True))

    def at(multipliers: Array) -> Array:
        return jnp.maximum(start + freedom * project(multipliers, response.T), 0)

    def improve(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        multipliers, step, share, least = state
        trial = at(multipliers + share * step)
        miss = target - project(trial, response)
        size = jnp.sum(miss * miss, axis=-1, keepdims=True)
        better = (size < least) & (least > _CLOSE)
        newton = _solve(project(jnp.where(trial > 0, freedom, 0), products), damping, miss)
        return (
            jnp.where(better, multipliers + share * step, multipliers),
            jnp.where(better, newton, step),
            jnp.where(better, jnp.minimum(4 * share, 1), share / 4),
            jnp.where(better, size, least),
        )

    def unless_done(state: Any, _: None) -> tuple[Any, None]:
        return jax.lax.cond(jnp.any(state[-1] > _CLOSE), improve, lambda same: same, state), None

    zeros, least = jnp.zeros_like(target), jnp.where(length == 0, 0, jnp.inf).astype(target.dtype)
    state, _ = jax.lax.scan(unless_done, (zeros, zeros, jnp.ones_like(least), least), None, _ROUNDS)
    return at(state[0]) * (length / unit)


def residual(
    spectra: Real[ArrayLike, "*pixels bands"], rgb: Signals, response: Real[ArrayLike, "bands 3"]
) -> Float[Array, "*pixels"]:
    """Returns how far each projection misses its pixel, as a share of the pixel's length.

    It is 0 for a black pixel.
    """
    length, miss = (
        polar(rgb)[1][..., 0],
        polar(project(spectra, response) - as_float(rgb))[1][..., 0],
    )
    return jnp.where(length == 0, 0, miss / jnp.where(length == 0, 1, length))


def unmatched(
    spectra: Real[ArrayLike, "*pixels bands"], rgb: Signals, response: Real[ArrayLike, "bands 3"]
) -> Bool[Array, "*pixels"]:
    """Tells which spectra do not project back to their pixel."""
    return residual(spectra, rgb, response) > TOLERANCE


_CLOSE = (TOLERANCE / 30) ** 2


def _solve(upper: Array, damping: Array, vector: Array) -> Array:
    """Solves a damped, symmetric 3x3 system at each pixel by elimination, which XLA can fuse."""
    a, b, c, d, e, f = jnp.unstack(upper, axis=-1)
    a, d, f = (x + damping[..., 0] for x in (a, d, f))
    u, v, w = jnp.unstack(vector, axis=-1)
    d, e, v = jnp.maximum(d - b / a * b, damping[..., 0]), e - b / a * c, v - b / a * u
    z = (w - c / a * u - e / d * v) / jnp.maximum(f - c / a * c - e / d * e, damping[..., 0])
    y = (v - e * z) / d
    return jnp.stack([(u - b * y - c * z) / a, y, z], axis=-1)
