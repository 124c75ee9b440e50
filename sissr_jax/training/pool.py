"""Streams a training set of any size through a pool of fixed size on the device."""

import functools
from concurrent.futures import Executor, Future

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from sissr_jax.training.data import Split
from sissr_jax.training.patches import Pool

MAX_BYTES = 2**32


class PoolStream:
    """Gives the pool for each step. Its content depends only on the seed and the step.

    A set that fits is loaded once. A larger one is read in shuffled passes: every `refresh_every`
    steps the next cube, which was read in the background, replaces the oldest.
    """

    def __init__(
        self, cubes: Split, size: int, refresh_every: int, seed: int, executor: Executor
    ) -> None:
        self._extent = cubes.sizes.max(axis=0)
        fitting = max(MAX_BYTES // int(4 * self._extent.prod() * cubes.channels), 1)
        self._cubes, self._size = cubes, min(size, len(cubes), fitting)
        self._refresh_every, self._seed, self._executor = refresh_every, seed, executor
        self._streams = self._size < len(cubes)
        shape = (self._size, *self._extent, cubes.channels)
        self._pool = Pool(jnp.zeros(shape), jnp.zeros((self._size, 2), jnp.int32))
        self._placed = 0
        self._ahead: dict[int, Future[tuple[np.ndarray, np.ndarray]]] = {}

    def at(self, step: int) -> Pool:
        """Returns the pool of a step, and invalidates the one before. Steps must not go back."""
        first = step // self._refresh_every if self._streams else 0
        for position in range(max(self._placed, first), first + self._size):
            ahead = self._ahead.pop(position, None)
            cube, size = ahead.result() if ahead else self._read(position)
            self._pool = jax.block_until_ready(
                _place(self._pool, position % self._size, cube, size)
            )
            self._placed = position + 1
        if self._streams and self._placed not in self._ahead:
            self._ahead = {self._placed: self._executor.submit(self._read, self._placed)}
        return self._pool

    def _read(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        sweep, place = divmod(position, len(self._cubes))
        order = np.random.RandomState((self._seed, sweep)).permutation(len(self._cubes))
        spectra, rgb = self._cubes[order[place]]
        cube = spectra if rgb is None else np.concatenate([spectra, rgb], axis=-1)
        size = np.array(cube.shape[:2], np.int32)
        return np.pad(cube, [(0, n) for n in (*(self._extent - size), 0)]), size


@functools.partial(jax.jit, donate_argnums=0)
def _place(pool: Pool, slot: int, cube: Array, size: Array) -> Pool:
    return Pool(pool.cubes.at[slot].set(cube), pool.sizes.at[slot].set(size))
