"""The operations that see one pixel."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sissr_jax.backbones.plain import Images


def mix_channels(x: Images, kernel: Float[Array, "... inputs outputs"]) -> Images:
    """A batch of products over groups of rows.

    For the gradient of a single product, XLA would first transpose the whole image.
    """
    *batch, height, _, channels = x.shape
    groups = math.gcd(height, 8)
    kernels = jnp.broadcast_to(kernel[..., None, :, :], (*batch, groups, *kernel.shape[-2:]))
    kernels = jax.lax.optimization_barrier(kernels.reshape(-1, *kernel.shape[-2:]))
    return (x.reshape(len(kernels), -1, channels) @ kernels).reshape(*x.shape[:-1], -1)


@jax.checkpoint
def gelu(x: Images) -> Images:
    """By `erf`, which is several times cheaper than `erfc`. The gradient keeps only `x`."""
    return x * (0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5))


def carry(x: Images) -> Images:
    """Stores `x`. XLA would otherwise add up the whole chain again wherever it is read."""
    return jax.lax.optimization_barrier(x)
