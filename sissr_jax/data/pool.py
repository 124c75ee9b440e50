"""Streams a training set of any size through a pool of fixed size on the device."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor, Future

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from sissr_jax.config import Config
from sissr_jax.data.dataset import SceneArrays
from sissr_jax.data.patches import Pool
from sissr_jax.data.sets import Split
from sissr_jax.devices import make_mesh, memory_bytes, sharded

_ON_A_CPU = 32, 2**32
"""The default number of cubes, and the maximum number of bytes."""


def pool_size(wanted: int, cube_bytes: int) -> int:
    """Returns how many cubes to hold. On accelerators they get up to 40% of the memory."""
    default, room = _ON_A_CPU
    if memory := memory_bytes():
        default, room = 2**31, int(0.4 * memory) * jax.device_count()
    return max(min(wanted or default, room // cube_bytes), 1)


class PoolStream:
    """Provides the pool for each step. Its content depends only on the seed and the step.

    A set that fits is loaded once. A larger one is read in shuffled epochs: every `refresh_every`
    steps the next cube, which was read in the background, replaces the oldest. The slots are split
    over the devices, and a host reads only the cubes for its own devices.
    """

    def __init__(
        self,
        cubes: Split,
        config: Config,
        executor: Executor,
        level: Callable[[SceneArrays], ArrayLike | None] | None = None,
    ) -> None:
        self._extent = cubes.sizes.max(axis=0)
        cube_bytes = int(4 * self._extent.prod() * cubes.channels)
        self._size = min(pool_size(config.data.pool, cube_bytes), len(cubes))
        level_shape = np.shape(level(cubes[0])) if level else ()  # type: ignore[arg-type]
        self._cubes, self._seed, self._executor, self._level = cubes, config.seed, executor, level
        self.refresh_every = config.data.refresh_every
        self.streams = self._size < len(cubes)

        self._mesh = make_mesh()
        self._slots = slots = -(-self._size // self._mesh.size)
        self._parts = {
            rank: Pool(
                jnp.zeros((slots, *self._extent, cubes.channels), device=device),
                jnp.zeros((slots, 2), jnp.int32, device=device),
                jnp.zeros((slots, *level_shape), device=device) if level else None,
            )
            for rank, device in enumerate(self._mesh.devices)
            if device in jax.local_devices()
        }
        self._placed = 0
        self._ahead: dict[int, Future[Pool]] = {}

    def at(self, step: int) -> Pool:
        """Returns the pool of a step, and invalidates the one before. Steps must not decrease."""
        first = step // self.refresh_every if self.streams else 0
        if missing := range(max(self._placed, first), first + self._size):
            for position in filter(self._is_local, missing):
                ahead = self._ahead.pop(position, None)
                rank, slot = divmod(position % self._size, self._slots)
                entry = ahead.result() if ahead else self._read(position)
                self._parts[rank] = _place(self._parts[rank], slot, entry)
                if len(missing) > 1:  # While it fills, cubes must not queue up in memory.
                    jax.block_until_ready(self._parts[rank])
            self._placed = missing.stop
            self._pool = jax.tree.map(self._join, *self._parts.values())
            if self.streams and self._is_local(self._placed):
                self._ahead = {self._placed: self._executor.submit(self._read, self._placed)}
        return self._pool

    def _is_local(self, position: int) -> bool:
        return position % self._size // self._slots in self._parts

    def _join(self, *parts: jax.Array) -> jax.Array:
        shape = (self._slots * self._mesh.size, *parts[0].shape[1:])
        return jax.make_array_from_single_device_arrays(shape, sharded(self._mesh), list(parts))

    def _read(self, position: int) -> Pool:
        epoch, place = divmod(position, len(self._cubes))
        order = np.random.RandomState((self._seed, epoch)).permutation(len(self._cubes))
        spectra, rgb = scene = self._cubes[order[place]]
        cube = spectra if rgb is None else np.concatenate([spectra, rgb], axis=-1)
        size = np.array(cube.shape[:2], np.int32)
        cube = np.pad(cube, [(0, n) for n in (*(self._extent - size), 0)])
        return Pool(cube, size, self._level(scene) if self._level else None)  # type: ignore[arg-type]


@functools.partial(jax.jit, donate_argnums=0)
def _place(pool: Pool, slot: int, entry: Pool) -> Pool:
    return jax.tree.map(lambda whole, part: whole.at[slot].set(part), pool, entry)
