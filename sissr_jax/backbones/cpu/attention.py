"""AWAN's attention, a few rows at a time, so that they stay in the cache."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from sissr_jax.backbones.plain import Tokens


def attend(keys: Tokens, values: Tokens, *, at_once: int = 2**20) -> Tokens:
    """It divides by the sum of the weights last, which saves a pass over the matrix."""
    batch, pixels, inner = keys.shape
    centred = keys - jnp.mean(keys, axis=-1, keepdims=True)

    @jax.checkpoint
    def row(query: Array) -> Array:
        scores = jnp.einsum("bc,bnc->bn", query / inner, centred)
        weights = jnp.exp(scores - jax.lax.stop_gradient(jnp.max(scores, axis=-1, keepdims=True)))
        return jnp.einsum("bn,bnc->bc", weights, values) / jnp.sum(weights, axis=-1, keepdims=True)

    rows = min(max(at_once // (batch * pixels), 1), pixels)
    return jax.lax.map(row, centred.swapaxes(0, 1), batch_size=rows).swapaxes(0, 1)
