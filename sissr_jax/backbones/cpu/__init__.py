"""The operations of `plain.py`, rearranged for XLA's CPU backend. They agree up to rounding."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sissr_jax.backbones import plain
from sissr_jax.backbones.cpu.convolution import convolve as convolve
from sissr_jax.backbones.cpu.grouped import depthwise as depthwise
from sissr_jax.backbones.plain import Images, Tokens

Matrices = Float[Array, "... inputs outputs"]


@jax.custom_jvp
def mix_channels(x: Images, kernel: Matrices) -> Images:
    """Multiplies each pixel by a matrix: one for all images, or one for each."""
    return plain.mix_channels(x, kernel)


@mix_channels.defjvp
def _derivative(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return jax.jvp(_in_groups, primals, tangents)


def _in_groups(x: Images, kernel: Matrices) -> Images:
    """Computes `mix_channels` as a batch of products over groups of rows.

    For the kernel's gradient in a single product, XLA would first transpose the whole image.
    """
    *batch, height, _, channels = x.shape
    groups = math.gcd(height, 2)
    kernels = jnp.broadcast_to(kernel[..., None, :, :], (*batch, groups, *kernel.shape[-2:]))
    kernels = jax.lax.optimization_barrier(kernels.reshape(-1, *kernel.shape[-2:]))
    return (x.reshape(len(kernels), -1, channels) @ kernels).reshape(*x.shape[:-1], -1)


gelu = jax.checkpoint(plain.gelu)  # Only the input is stored for the backward pass.


def layer_norm(x: Images, scale: Array, bias: Array, *, channels: int, epsilon: float) -> Images:
    """Computes `plain.layer_norm`, and stores only the input for the backward pass."""
    normalize = functools.partial(plain.layer_norm, channels=channels, epsilon=epsilon)
    return jax.checkpoint(normalize)(x, scale, bias)


def carry(x: Images) -> Images:
    """Materialises `x`. XLA would otherwise recompute a chain of sums wherever it is read."""
    return jax.lax.optimization_barrier(x)


def attend(keys: Tokens, values: Tokens, *, at_once: int = 2**20) -> Tokens:
    """Computes `plain.attend` a few rows at a time, so that they stay in the cache.

    It divides by the sum of the weights last, which saves a pass over the matrix.
    """
    batch, pixels, inner = keys.shape
    centred = keys - jnp.mean(keys, axis=-1, keepdims=True)

    @jax.checkpoint
    def row(query: Array) -> Array:
        scores = jnp.einsum("bc,bnc->bn", query / inner, centred)
        weights = jnp.exp(scores - jax.lax.stop_gradient(jnp.max(scores, axis=-1, keepdims=True)))
        return jnp.einsum("bn,bnc->bc", weights, values) / jnp.sum(weights, axis=-1, keepdims=True)

    rows = min(max(at_once // (batch * pixels), 1), pixels)
    return jax.lax.map(row, centred.swapaxes(0, 1), batch_size=rows).swapaxes(0, 1)
