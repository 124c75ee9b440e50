"""A depthwise 3x3 convolution, as nine shifted products that XLA fuses."""

import functools
import math
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sissr_jax.backbones.plain import Stack

_barrier = jax.lax.optimization_barrier


@jax.custom_jvp
def depthwise(x: Stack, kernel: Float[Array, "3 3 1 channels"]) -> Stack:
    """Cross-correlates with zero padding, which keeps the size."""
    return _total(map(jnp.multiply, _shifts(x), kernel.reshape(9, -1)))


@depthwise.defjvp
def _derivative(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """The plain derivative, arranged so that each part transposes into one fused pass.

    Left to autodiff, the gradient writes 18 arrays as large as the image.
    """
    (x, kernel), (dx, dkernel) = primals, tangents

    # A scatter, whose transpose is a gather like the function itself.
    dx = _barrier(dx)
    scattered = _total(
        jnp.pad(dx * kernel[i, j], [(0, 0), (2 - i, i), (2 - j, j), (0, 0)])
        for i, j in np.ndindex(3, 3)
    )

    # Groups of rows share one broadcast kernel, so the transpose adds them before it reduces.
    groups = math.gcd(x.shape[-3], 8)
    shifted = [jnp.split(shift, groups, -3) for shift in _shifts(x)]
    taps = [_barrier(jnp.broadcast_to(tap, shifted[0][0].shape)) for tap in dkernel.reshape(9, -1)]
    rows = [_total(map(jnp.multiply, group, taps)) for group in zip(*shifted, strict=True)]
    tangent = _barrier(scattered)[:, 1:-1, 1:-1] + jnp.concat(rows, axis=-3)
    return _barrier(depthwise(x, kernel)), _barrier(tangent)


def _shifts(x: Stack) -> list[Stack]:
    height, width = x.shape[-3:-1]
    x = _barrier(jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]))
    return [x[..., i : i + height, j : j + width, :] for i, j in np.ndindex(3, 3)]


def _total(terms: Iterable[Array]) -> Array:
    return functools.reduce(jnp.add, terms)
