"""Random mixtures and shifts of spectral curves, which turn a few cameras into many."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from sissr_jax.physics.camera import project

_CROSSTALK = 0.6  # The most that a channel takes from all others together.

Draws = Iterator[Array]
"""Yields uniform random numbers, one for each curve that is being drawn."""


def pick(draws: Draws, count: int) -> Array:
    """Returns random indices below `count`."""
    return (next(draws) * count).astype(int)


def mixture(draws: Draws, table: ArrayLike) -> Array:
    """Returns mixtures of two random entries of a table. A third are a single entry."""
    table = jnp.asarray(table)
    first, second = (table[pick(draws, len(table))] for _ in range(2))
    share = jnp.clip(1.5 * next(draws) - 0.25, 0, 1).reshape(-1, *[1] * (table.ndim - 1))
    return first + share * (second - first)


def mixed_cameras(
    draws: Draws, cameras: Float[ArrayLike, "cameras channels bands"]
) -> Float[Array, "count channels bands"]:
    """Returns mixtures of two cameras, with each channel shifted by up to 0.8 bands."""
    moves = jnp.stack([16 * next(draws) - 8 for _ in range(jnp.shape(cameras)[1])], axis=-1)
    return shifted(mixture(draws, cameras), moves[..., None])


def with_crosstalk(
    key: PRNGKeyArray, response: Float[Array, "bands channels"]
) -> Float[Array, "bands channels"]:
    """Half of the time, leaks a random part of each channel into the others.

    Undoing such an overlap amplifies noise, as it does for cameras with broad sensitivities.
    """
    channels, (chance_key, leak_key) = response.shape[-1], jax.random.split(key)
    largest = jax.random.bernoulli(chance_key) * _CROSSTALK / max(channels - 1, 1)
    leaks = largest * jax.random.uniform(leak_key, (channels, channels)) ** 2
    mixing = jnp.where(jnp.eye(channels, dtype=bool), 1, leaks)
    return project(response, mixing / mixing.sum(axis=0))


def shifted(spectra: Array, tenths: Array) -> Array:
    """Shifts spectra by up to ten tenths of a band, repeating their end values."""
    before = jnp.concat([spectra[..., :1], spectra[..., :-1]], axis=-1)
    after = jnp.concat([spectra[..., 1:], spectra[..., -1:]], axis=-1)
    return spectra + jnp.abs(tenths) / 10 * (jnp.where(tenths > 0, after, before) - spectra)
