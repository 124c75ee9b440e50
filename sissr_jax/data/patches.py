"""Training patches: cropped, flipped and simulated on the device."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from sissr_jax.config import TrainConfig
from sissr_jax.losses import Batch
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.scenarios import MEASURED, Scenario, simulate


class Pool(NamedTuple):
    """Cubes on the device, padded at the bottom and right to one size, and their true sizes.

    A measured image follows its cube as three more channels. Slots of size 0, at the end, are
    empty. `levels` has the brightness of each whole image, for a method that needs it.
    """

    cubes: Float[Array, "count height width bands"]
    sizes: Int[Array, "count 2"]
    levels: Float[Array, "count 1 1 _"] | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Sampler:
    """Draws batches from a pool, as a pure function of a key."""

    camera: Camera
    scenario: Scenario
    train: TrainConfig
    level_jitter: tuple[float, float] | None = None

    @property
    def side(self) -> int:
        """The side length of a crop: the patch and its margin."""
        return self.train.patch + 2 * self.scenario.margin

    def __call__(self, key: PRNGKeyArray, pool: Pool) -> Batch:
        keys = jax.random.split(key, self.train.batch)
        return jax.vmap(self._draw, (0, None))(keys, pool)._replace(camera=self.camera)

    def _draw(self, key: PRNGKeyArray, pool: Pool) -> Batch:
        choice_key, noise_key = jax.random.split(key)
        scene, row, column, gain, *flips = jax.random.uniform(choice_key, (7,))
        index = (scene * jnp.count_nonzero(pool.sizes[:, 0])).astype(int)
        room = pool.sizes[index] - self.side + 1
        corner = (index, (row * room[0]).astype(int), (column * room[1]).astype(int), 0)
        size = (1, self.side, self.side, pool.cubes.shape[-1])
        spectra = jax.lax.dynamic_slice(pool.cubes, corner, size)[0]
        if self.train.flip:  # Flipping before the simulation keeps the mosaic's pattern.
            spectra = jnp.where(flips[0] < 0.5, spectra[::-1], spectra)
            spectra = jnp.where(flips[1] < 0.5, spectra[:, ::-1], spectra)
            spectra = jnp.where(flips[2] < 0.5, spectra.swapaxes(0, 1), spectra)

        if self.scenario.name == MEASURED:
            spectra, rgb = spectra[..., :-3], spectra[..., -3:]
        else:
            rgb = simulate(noise_key, spectra, self.camera, self.scenario)
        inner = (slice(self.scenario.margin, self.scenario.margin + self.train.patch),) * 2
        gain = (self.train.gain_range ** (2 * gain - 1)).reshape(1, 1, 1)
        level = None if pool.levels is None else pool.levels[index]
        if level is not None and self.level_jitter:
            chance, amount = jax.random.uniform(jax.random.fold_in(choice_key, 1), (2,))
            least, most = self.level_jitter
            level *= jnp.where(chance < 0.5, 2 ** (least + (most - least) * amount), 1)
        return Batch(rgb[inner], spectra[inner], self.camera, gain, level)
