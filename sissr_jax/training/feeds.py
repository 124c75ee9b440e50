"""What a trainer learns from: batches of patches or of surfaces, and their validation."""

import dataclasses
from concurrent.futures import Executor

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from sissr_jax.config import Config
from sissr_jax.data.cubes import CubeDataset
from sissr_jax.data.patches import Sampler
from sissr_jax.data.pool import PoolStream
from sissr_jax.data.sets import SceneArrays
from sissr_jax.data.surface_batches import SurfacePool, SurfaceSampler
from sissr_jax.data.surfaces import SurfaceDataset, training_lights
from sissr_jax.devices import make_mesh, replicated
from sissr_jax.errors import InputError
from sissr_jax.losses import Batch
from sissr_jax.measures import Conditions
from sissr_jax.methods import Network, Surface
from sissr_jax.training.validation import SurfaceValidation, Validation


class PatchFeed:
    """Patches of an experiment's training scenes.

    Attributes:
        sample: Draws a batch from a key and a pool.
        validate: Scores variables; None if no scenes are held out.
        conditions: What the measures in a loss need.
    """

    def __init__(self, experiment: CubeDataset, method: Network) -> None:
        config, self._setup, self._method = experiment.config, experiment.setup, method
        self._scenes, self.conditions = experiment.split("train"), self._setup.conditions
        self.sample = Sampler(
            self._setup.camera, self._setup.scenario, config.train, method.level_jitter
        )
        self.validate = Validation(experiment, method) if config.data.hold_out else None
        if (smallest := self._scenes.sizes.min()) < self.sample.side:
            raise InputError(
                f"A patch needs {self.sample.side} pixels a side, but a training scene has only "
                f"{smallest}. Lower train.patch."
            )

    def example(self) -> Batch:
        """Returns a grey batch with the shapes and types of those that are drawn."""
        train, camera = self.sample.train, jax.tree.map(jnp.asarray, self._setup.camera)
        rgb = jnp.ones((train.batch, train.patch, train.patch, 3), float)
        spectra = jnp.ones((*rgb.shape[:-1], len(camera.response)), float)
        level = self._method.level(rgb, self._setup.camera)
        return Batch(rgb, spectra, camera, rgb[:, :1, :1, :1], jax.tree.map(jnp.asarray, level))

    def pools(self, config: Config, key: PRNGKeyArray, reader: Executor) -> PoolStream:
        """Returns the pools of one seed. Each scene brings its level, if the method has one."""

        def level(shot: SceneArrays) -> ArrayLike | None:
            return self._method.level(np.asarray(self._setup.image(key, shot)), self._setup.camera)

        example = self._method.level(np.ones((2, 2, 3), np.float32), self._setup.camera)
        return PoolStream(self._scenes, config, reader, None if example is None else level)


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
    """Single colours, each with its own camera and light. It has the attributes of `PatchFeed`."""

    def __init__(self, surfaces: SurfaceDataset, method: Surface) -> None:
        config = surfaces.config
        if config.scenario != "ideal" or not config.data.hold_out:
            raise InputError(
                "Surfaces are learnt with scenario=ideal and data.hold_out=True."
            )
        self.sample = SurfaceSampler(config.train.batch)
        self.validate = SurfaceValidation(surfaces, method)
        self.conditions = Conditions(floor=config.evaluate.floor)
        self._pool = SurfacePool(
            np.concatenate([*surfaces.train.values()]),
            np.cumsum(surfaces.odds()).astype(np.float32),
            surfaces.curves,
            training_lights(),
            np.asarray(surfaces.camera.response),
        )

    def example(self) -> Batch:
        """Returns a batch with the shapes and types of those that are drawn."""
        return self.sample(jax.random.key(0), self._pool)

    def pools(self, config: Config, key: PRNGKeyArray, reader: Executor) -> FixedPool:
        """Returns the pool, which is the same for every seed."""
        return FixedPool(jax.device_put(self._pool, replicated(make_mesh())))
