"""The input pipelines of the trainer: batches of image patches or of single spectra."""

import dataclasses
import functools
from concurrent.futures import Executor
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from sissr_jax.config import Config
from sissr_jax.data.dataset import SceneArrays
from sissr_jax.data.patches import Sampler
from sissr_jax.data.pool import PoolStream
from sissr_jax.data.sets import Split
from sissr_jax.data.surface_batches import SurfacePool, SurfaceSampler, surface_pool
from sissr_jax.data.surfaces import SurfaceDataset
from sissr_jax.devices import make_mesh, replicated
from sissr_jax.errors import InputError
from sissr_jax.evaluation.scoring import EvalSetup
from sissr_jax.losses import Batch
from sissr_jax.measures import Conditions
from sissr_jax.methods import Network, Surface
from sissr_jax.physics.scenarios import simulate
from sissr_jax.training.validation import Validation


class PatchFeed:
    """Patches of a data set's training scenes.

    Attributes:
        camera: The data set's default camera.
        sample: Draws a batch from a key and a pool.
        validate: Scores variables; None if no scenes are held out.
        conditions: The `Conditions` for the measures in a loss.
    """

    def __init__(self, setup: EvalSetup, method: Network) -> None:
        data, config = setup.dataset, setup.dataset.config
        self._data, self._method, self.conditions = data, method, setup.conditions
        self._scenes = cast("Split", data.split("train"))
        self.camera, cameras = data.camera, data.several.train.values()
        responses = np.array([camera.response for camera in cameras]) if cameras else None
        self.sample = Sampler(
            data.camera,
            data.scenario,
            config.train,
            method.level_jitter,
            responses,
            config.camera.mix,
        )
        self.validate = Validation(setup, method) if config.data.hold_out else None
        if (smallest := self._scenes.sizes.min()) < self.sample.side:
            raise InputError(
                f"A patch needs {self.sample.side} pixels a side, but a training scene has only "
                f"{smallest}. Lower train.patch."
            )

    def example(self) -> Batch:
        """Returns a grey batch with the shapes and types of those that are drawn."""
        train, camera = self.sample.train, jax.tree.map(jnp.asarray, self.camera)
        rgb = jnp.ones((train.batch, train.patch, train.patch, camera.channels), float)
        spectra = jnp.ones((*rgb.shape[:-1], len(camera.response)), float)
        level = self._method.level(rgb, self.camera)
        if self.sample.responses is not None:
            camera = camera._replace(response=jnp.tile(camera.response, (train.batch, 1, 1)))
        return Batch(rgb, spectra, camera, rgb[:, :1, :1, :1], jax.tree.map(jnp.asarray, level))

    def pools(self, config: Config, key: PRNGKeyArray, reader: Executor) -> PoolStream:
        """Returns the pools of one seed. They hold each image's brightness, if that is needed."""

        def level(scene: SceneArrays) -> ArrayLike | None:
            if self.sample.responses is not None:
                return self._levels(key, scene.spectra)
            return self._method.level(self._data.image(key, scene), self.camera)

        example = self._method.level(np.ones((2, 2, self.camera.channels), "f4"), self.camera)
        return PoolStream(self._scenes, config, reader, None if example is None else level)

    @functools.partial(jax.jit, static_argnums=0)
    def _levels(self, key: PRNGKeyArray, cube: Array) -> Array:
        """Returns a scene's brightness for each camera. Simulating their noise would be slow."""
        scenario = self._data.scenario
        if scenario.name != "ideal":
            scenario = dataclasses.replace(scenario, name="clean")

        def level(response: Array) -> ArrayLike | None:
            camera = self.camera._replace(response=response)
            return self._method.level(simulate(key, cube, camera, scenario), camera)

        return jax.lax.map(level, self.sample.responses)


@dataclasses.dataclass(frozen=True)
class FixedPool:
    """Stands in for a `PoolStream` where all the data fits on each device."""

    pool: SurfacePool
    streams = False
    refresh_every = 0

    def at(self, step: int) -> SurfacePool:
        """Returns the pool of every step."""
        return self.pool


class SurfaceFeed:
    """Single colours, each with a random camera and illuminant. It is used like `PatchFeed`."""

    def __init__(self, setup: EvalSetup, method: Surface) -> None:
        config = setup.dataset.config
        if config.scenario != "ideal" or not config.data.hold_out:
            raise InputError("Tables of spectra need scenario=ideal and data.hold_out=True.")
        self.camera, self.sample = setup.dataset.camera, SurfaceSampler(config.train.batch)
        self.validate = Validation(setup, method)
        self.conditions = Conditions(floor=config.evaluate.floor)
        self._pool = surface_pool(cast("SurfaceDataset", setup.dataset))

    def example(self) -> Batch:
        """Returns a batch with the shapes and types of those that are drawn."""
        return self.sample(jax.random.key(0), self._pool)

    def pools(self, config: Config, key: PRNGKeyArray, reader: Executor) -> FixedPool:
        """Returns the pool, which is the same for every seed."""
        return FixedPool(jax.device_put(self._pool, replicated(make_mesh())))
