"""The training step, as pure functions."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray

from sissr_jax.data.patches import Pool, Sampler
from sissr_jax.devices import sharded
from sissr_jax.losses import Batch, Loss, Prediction
from sissr_jax.methods import Variables
from sissr_jax.physics.camera import Camera


class TrainState(NamedTuple):
    """What a step changes. Only the `params` of the variables are trained."""

    variables: Variables
    optimizer: optax.OptState
    average: Variables | None = None


Metrics = dict[str, Array]
Predict = Callable[..., tuple[Prediction, Variables]]
"""Like `Method.predict`."""

Update = Callable[[TrainState, Batch], tuple[TrainState, Metrics]]
Steps = Callable[..., list[tuple[TrainState, Metrics]]]


def make_update(predict: Predict, loss: Loss, optimizer: optax.GradientTransformation) -> Update:
    """Returns `update(state, batch)`."""

    def objective(params: Variables, variables: Variables, batch: Batch) -> Array:
        rgb, level = jax.tree.map(lambda x: batch.gain * x, (batch.rgb, batch.level))
        prediction, _ = predict(variables | {"params": params}, rgb, batch.camera, level)
        terms = loss(jax.tree.map(lambda x: x / batch.gain, prediction), batch)
        return jnp.asarray(sum(terms.values()))

    def update(state: TrainState, batch: Batch) -> tuple[TrainState, Metrics]:
        params = state.variables["params"]
        value, gradient = jax.value_and_grad(objective)(params, state.variables, batch)
        updates, optimizer_state = optimizer.update(gradient, state.optimizer, params)
        variables = state.variables | {"params": optax.apply_updates(params, updates)}
        metrics = {"loss": value, "gradient_norm": optax.tree.norm(gradient)}
        return TrainState(variables, optimizer_state), metrics

    return update


def spread(predict: Predict, mesh: Mesh, micro_batch: int = 0) -> Predict:
    """Returns `predict` running its batch over the mesh, `micro_batch` patches at a time (0: all).

    The batch is filled up to fit and the filling is cut off again, so any loss sees exactly the
    batch it was meant to. The gradient computes each micro-batch anew instead of keeping it.
    """

    def run(
        variables: Variables, rgb: Array, camera: Camera, level: Array | None
    ) -> tuple[Prediction, Variables]:
        def piece(inputs: tuple[Array, Array | None]) -> Prediction:
            rgb, level = jax.lax.with_sharding_constraint(inputs, sharded(mesh))
            return predict(variables, rgb, camera, level)[0]

        count = len(rgb)
        at_once = min(micro_batch or count, count)
        at_once += -at_once % mesh.size
        spare = -count % at_once
        filled = jax.tree.map(lambda x: jnp.concat([x, x[:1].repeat(spare, axis=0)]), (rgb, level))
        if count <= at_once:
            return jax.tree.map(lambda x: x[:count], piece(filled)), variables
        pieces = jax.tree.map(lambda x: x.reshape(-1, at_once, *x.shape[1:]), filled)
        predictions = jax.lax.map(jax.checkpoint(piece), pieces)
        return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[:count], predictions), variables

    return run


def make_steps(update: Update, sample: Sampler) -> Steps:
    """Returns `steps(states, pools, keys, first, count)`, with one state, pool and key a seed.

    A step draws its own batch from the key and its index. Several seeds are one `vmap`, and several
    steps one `scan`. Each seed gets its new state, and its metrics with one value a step.
    """

    def steps(
        states: Sequence[TrainState],
        pools: Sequence[Pool],
        keys: Sequence[PRNGKeyArray],
        first: Array,
        count: int,
    ) -> list[tuple[TrainState, Metrics]]:
        def step(states: Sequence[TrainState], index: Array) -> tuple[list, list[Metrics]]:
            batches = [
                sample(jax.random.fold_in(key, index), pool)
                for key, pool in zip(keys, pools, strict=True)
            ]
            results = _together(update, states, batches)
            return [state for state, _ in results], [metrics for _, metrics in results]

        if count == 1:
            states, metrics = step(states, first)
            metrics = jax.tree.map(jnp.atleast_1d, metrics)
        else:
            states, metrics = jax.lax.scan(step, list(states), first + jnp.arange(count))
        return list(zip(states, metrics, strict=True))

    return steps


def _together(
    update: Update, states: Sequence[TrainState], batches: Sequence[Batch]
) -> list[tuple[TrainState, Metrics]]:
    """Updates each state with its batch, in one `vmap`."""
    if len(states) == 1:
        return [update(states[0], batches[0])]
    state, batch = (jax.tree.map(lambda *x: jnp.stack(x), *trees) for trees in (states, batches))
    camera = batches[0].camera  # It stays a constant, as a wrapper may expect.
    results = jax.vmap(lambda s, b: update(s, b._replace(camera=camera)))(state, batch)
    return [jax.tree.map(operator.itemgetter(i), results) for i in range(len(states))]
