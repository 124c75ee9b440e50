"""Training patches: cropped, flipped and simulated on the device."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from sissr_jax.config import TrainConfig
from sissr_jax.data.mixing import mixed_cameras, pick, with_crosstalk
from sissr_jax.losses import Batch
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.scenarios import MEASURED, Scenario, simulate


class Pool(NamedTuple):
    """Cubes on the device, padded at the bottom and right to one size, and their true sizes.

    A measured image follows its cube as further channels. Slots of size 0, at the end, are empty.
    `levels` has the brightness of each whole image, for a method that needs it. With several
    cameras, its second axis runs over them.
    """

    cubes: Float[Array, "count height width bands"]
    sizes: Int[Array, "count 2"]
    levels: Float[Array, "count *cameras 1 1 _"] | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Sampler:
    """Draws batches from a pool, as a pure function of a key.

    Attributes:
        camera: The camera, or with `responses` only its wavelengths.
        scenario: How images are simulated.
        train: The sizes and the augmentations.
        level_jitter: The range, in stops, by which an image's brightness is shifted.
        responses: Several cameras, of which each patch draws one. The batch's camera then has a
            response for each patch.
        mix: Whether a patch draws a mixture of two of them instead, with shifts and crosstalk.
    """

    camera: Camera
    scenario: Scenario
    train: TrainConfig
    level_jitter: tuple[float, float] | None = None
    responses: Float[ArrayLike, "cameras bands channels"] | None = None
    mix: bool = False

    @property
    def side(self) -> int:
        """The side length of a crop: the patch and its margin."""
        return self.train.patch + 2 * self.scenario.margin

    def __call__(self, key: PRNGKeyArray, pool: Pool) -> Batch:
        keys = jax.random.split(key, self.train.batch)
        batch = jax.vmap(self._draw, (0, None))(keys, pool)
        response = self.camera.response if self.responses is None else batch.camera.response
        return batch._replace(camera=self.camera._replace(response=response))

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

        camera, level = self.camera, None if pool.levels is None else pool.levels[index]
        if self.responses is not None:
            number, camera = self._draw_camera(jax.random.fold_in(choice_key, 2))
            level = None if level is None else level[number]
        if self.scenario.name == MEASURED:
            spectra, rgb = spectra[..., : -camera.channels], spectra[..., -camera.channels :]
        else:
            rgb = simulate(noise_key, spectra, camera, self.scenario)
        inner = (slice(self.scenario.margin, self.scenario.margin + self.train.patch),) * 2
        gain = (self.train.gain_range ** (2 * gain - 1)).reshape(1, 1, 1)
        if level is not None and self.level_jitter:
            chance, amount = jax.random.uniform(jax.random.fold_in(choice_key, 1), (2,))
            least, most = self.level_jitter
            level *= jnp.where(chance < 0.5, 2 ** (least + (most - least) * amount), 1)
        return Batch(rgb[inner], spectra[inner], camera, gain, level)

    def _draw_camera(self, key: PRNGKeyArray) -> tuple[Array, Camera]:
        """Returns the index of a random camera, and that camera or a mixture like it."""
        responses = jnp.asarray(self.responses)
        draws = iter(jax.random.uniform(key, (4 + self.camera.channels, 1)))
        number = pick(draws, len(responses))[0]
        response = responses[number]
        if self.mix:
            response = mixed_cameras(draws, responses.mT)[0].T
            response = with_crosstalk(jax.random.fold_in(key, 1), response)
        return number, self.camera._replace(response=response)
