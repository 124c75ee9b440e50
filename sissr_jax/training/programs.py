"""The compiled functions of a training: initialisation, sampling and the steps."""

import functools
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from sissr_jax import compiler_options, devices, losses
from sissr_jax.config import TrainConfig
from sissr_jax.errors import InputError
from sissr_jax.methods import Network, Surface, Variables
from sissr_jax.training.feeds import PatchFeed, SurfaceFeed
from sissr_jax.training.optimizers import make_optimizer
from sissr_jax.training.progress import to_host
from sissr_jax.training.step import (
    Draw,
    Metrics,
    TrainState,
    draw,
    halting,
    make_steps,
    make_update,
    micro_batch_of,
    predictor_of,
)


class Programs:
    """Traces the step once, so that mistakes in a custom network or loss show at construction.

    Attributes:
        predict: The method as the step calls it.
        shapes: The shapes and types of a `TrainState`.
        draw: `step.draw` for the feed's sampler.
        steps: The function that `step.make_steps` returns. It donates the states.
    """

    def __init__(
        self, feed: PatchFeed | SurfaceFeed, method: Network | Surface, train: TrainConfig
    ) -> None:
        self._feed, self._method, self._train = feed, method, train
        self._optimizer, self._everywhere = (
            make_optimizer(train),
            devices.replicated(devices.make_mesh()),
        )
        self.predict = predictor_of(method, train)
        light = compiler_options.LIGHT_OPTIMIZATION
        self._initialise = jax.jit(self._random_state, compiler_options=light)
        with devices.on_the_host():
            self.shapes: TrainState = self._initialise.eval_shape(jax.random.key(0))

        update = jax.jit(self._make_update())
        self._inputs = Draw(jax.eval_shape(feed.example), jax.random.key(0), np.int32(0))  # type: ignore[arg-type]
        jax.eval_shape(update, *self._shapes_of((self.shapes, *self._inputs)))
        self.draw = jax.jit(
            functools.partial(draw, feed.sample),
            static_argnums=3,
            out_shardings=self._everywhere,
            compiler_options=compiler_options.on_cpu(light),
        )
        self.steps = jax.jit(
            make_steps(update),
            donate_argnums=0,
            out_shardings=self._everywhere,
            compiler_options=compiler_options.for_training(method.cuda_options),
        )

    def lower_steps(self, seeds: int, count: int) -> jax.stages.Lowered:
        """Lowers `steps` for that many seeds and steps. Calls reuse what is compiled from it."""
        state, inputs = self._shapes_of((self.shapes, self._inputs))
        draws = jax.tree.map(
            lambda x: x.update(shape=(count, *x.shape), sharding=self._everywhere), inputs
        )
        return self.steps.lower([state] * seeds, [draws] * seeds)

    def first_state(self, key: PRNGKeyArray, start: Variables | None) -> TrainState:
        """Returns the state for given weights, or else for random ones."""
        if start is not None:
            return jax.jit(self._state_of)(start)
        with devices.on_the_host():  # A GPU's compiler is slow for so many small kernels.
            return self._initialise(key)

    def replicate(self, state: TrainState, key: PRNGKeyArray) -> tuple[TrainState, PRNGKeyArray]:
        """Copies a state and a key to every device of every host."""
        copy = jax.jit(lambda *x: x, out_shardings=self._everywhere)
        state, key_data = copy(*to_host((state, jax.random.key_data(key))))
        return state, jax.random.wrap_key_data(key_data)

    def _make_update(self) -> Callable[..., tuple[TrainState, Metrics]]:
        train, feed = self._train, self._feed
        if micro_batch_of(train) and self.shapes.variables.keys() != {"params"}:
            raise InputError("Batch statistics need the whole batch. Set train.micro_batch=0.")
        loss = losses.for_training(train.loss, feed.conditions)
        update = halting(make_update(self.predict, loss, self._optimizer, train.ema))

        def step(
            state: TrainState, batch: losses.Batch, *rest: Array
        ) -> tuple[TrainState, Metrics]:
            camera = feed.camera  # What never changes stays a constant, as custom code may expect.
            if np.ndim(batch.camera.response) > 2:
                camera = camera._replace(response=batch.camera.response)
            return update(state, batch._replace(camera=camera), *rest)

        return step

    def _random_state(self, key: PRNGKeyArray) -> TrainState:
        variables = self._method.init(key, self._feed.example().rgb[:1], self._feed.camera)
        if "params" not in variables:
            raise InputError("This backbone has no weights to train.")
        return self._state_of(variables)

    def _state_of(self, variables: Variables) -> TrainState:
        optimizer = self._optimizer.init(variables["params"])
        return TrainState(variables, optimizer, variables if self._train.ema else None)

    def _shapes_of(self, tree: PyTree) -> PyTree:
        """Returns the abstract values that `jit` sees for replicated arrays."""
        shapes = jax.eval_shape(lambda x: x, tree)
        return jax.tree.map(lambda shape: shape.update(sharding=self._everywhere), shapes)
