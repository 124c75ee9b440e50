"""The training step, as pure functions."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray, PyTree

from sissr_jax.devices import sharded
from sissr_jax.losses import Batch, Loss, Prediction
from sissr_jax.methods import Variables
from sissr_jax.physics.camera import Camera

_NETWORK_STREAM = 2**31 - 1  # No patch of a batch has this number.


class TrainState(NamedTuple):
    """Everything that a training step changes.

    Attributes:
        variables: `params`, which are trained, and any state, such as batch statistics.
        optimizer: The optimiser's state.
        average: A moving average of the variables, if one is kept.
    """

    variables: Variables
    optimizer: optax.OptState
    average: Variables | None = None


Metrics = dict[str, Array]
Predict = Callable[..., tuple[Prediction, Variables]]
"""Like `Method.predict`."""

Update = Callable[[TrainState, Batch, PRNGKeyArray, Array], tuple[TrainState, Metrics]]
Sample = Callable[[PRNGKeyArray, PyTree], Batch]


def make_update(
    predict: Predict, loss: Loss, optimizer: optax.GradientTransformation, ema: float = 0.0
) -> Update:
    """Returns `update(state, batch, key, index)`, where the first step has the index 0."""

    def objective(params: PyTree, variables: Variables, batch: Batch, key: PRNGKeyArray) -> tuple:
        rgb, level = jax.tree.map(lambda x: batch.gain * x, (batch.rgb, batch.level))
        variables = variables | {"params": params}
        prediction, variables = predict(variables, rgb, batch.camera, level, key)
        terms = loss(jax.tree.map(lambda x: x / batch.gain, prediction), batch)
        return sum(terms.values()), (terms, variables)

    def update(
        state: TrainState, batch: Batch, key: PRNGKeyArray, index: Array
    ) -> tuple[TrainState, Metrics]:
        params, with_gradient = (
            state.variables["params"],
            jax.value_and_grad(objective, has_aux=True),
        )
        (value, (terms, variables)), gradient = with_gradient(params, state.variables, batch, key)
        updates, optimizer_state = optimizer.update(gradient, state.optimizer, params)
        variables = variables | {"params": optax.apply_updates(params, updates)}
        average = _averaged(state.average, variables, ema, index) if ema else None
        metrics = {"loss": value, "gradient_norm": optax.tree.norm(gradient)}
        metrics |= {f"loss/{name}": term for name, term in terms.items()}
        return TrainState(variables, optimizer_state, average), metrics

    return update


def _averaged(average: Variables, variables: Variables, decay: float, index: Array) -> Variables:
    """Updates a moving average, with Adam's bias correction so the initial weights drop out."""
    share = (1 - decay) / (1 - decay ** (index + 1.0))

    def move(old: Array, new: Array) -> Array:
        is_count = not jnp.issubdtype(new.dtype, jnp.floating)
        return new if is_count else (old + share * (new - old)).astype(new.dtype)

    return jax.tree.map(move, average, variables)


def shard_batch(predict: Predict, mesh: Mesh, micro_batch: int = 0) -> Predict:
    """Returns `predict` running its batch over the mesh, `micro_batch` patches at a time (0: all).

    The last micro-batch is padded and the padding is removed again, so a loss sees exactly the
    original batch. The backward pass recomputes each micro-batch instead of storing it.
    """

    def whole(
        variables: Variables, rgb: Array, camera: Camera, level: Array | None, key: PRNGKeyArray
    ) -> tuple[Prediction, Variables]:
        rgb, level = jax.lax.with_sharding_constraint((rgb, level), sharded(mesh))
        return predict(variables, rgb, camera, level, key)

    def in_pieces(
        variables: Variables, rgb: Array, camera: Camera, level: Array | None, key: PRNGKeyArray
    ) -> tuple[Prediction, Variables]:
        def cut(x: Array) -> Array:
            filled = jnp.concat([x, x[:1].repeat(-len(x) % micro_batch, axis=0)])
            return filled.reshape(-1, micro_batch, *x.shape[1:])

        @jax.checkpoint
        def piece(inputs: tuple[Array, Array | None, Array | None, PRNGKeyArray]) -> Prediction:
            piece_rgb, piece_level, response, piece_key = inputs
            piece_camera = camera if response is None else camera._replace(response=response)
            return whole(variables, piece_rgb, piece_camera, piece_level, piece_key)[0]

        each_response = camera.response if jnp.ndim(camera.response) > 2 else None
        rgbs, *others = jax.tree.map(cut, (rgb, level, each_response))
        pieces = jax.lax.map(piece, (rgbs, *others, jax.random.split(key, len(rgbs))))
        return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[: len(rgb)], pieces), variables

    return in_pieces if micro_batch else whole


class Draw(NamedTuple):
    """The inputs of consecutive steps, stacked: batches, keys for the network, and step indices."""

    batch: Batch
    key: PRNGKeyArray
    step: Array


def draw(sample: Sample, pool: PyTree, key: PRNGKeyArray, first: Array | int, count: int) -> Draw:
    """Draws the inputs of `count` steps. They depend only on the key and the step's index."""
    indices = first + jnp.arange(count)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, indices)
    batches = jax.vmap(sample, (0, None))(keys, pool)
    return Draw(batches, jax.vmap(jax.random.fold_in, (0, None))(keys, _NETWORK_STREAM), indices)


def make_steps(update: Update) -> Callable[..., list[tuple[TrainState, Metrics]]]:
    """Returns `steps(states, draws)`, which takes one state and one `Draw` for each seed.

    The steps are one `scan`, and several seeds are one `vmap`. Each seed gets its new state, and
    its metrics with one value for each step.
    """

    def run(state: TrainState, inputs: Draw) -> tuple[TrainState, Metrics]:
        if len(inputs.step) > 1:
            state, metrics = jax.lax.scan(lambda state, x: update(state, *x), state, inputs)
        else:  # On a CPU, convolutions are far slower inside a loop.
            state, metrics = update(state, *jax.tree.map(operator.itemgetter(0), inputs))
        metrics["weight_norm"] = optax.tree.norm(state.variables["params"])
        return state, jax.tree.map(jnp.atleast_1d, metrics)

    def steps(
        states: Sequence[TrainState], draws: Sequence[Draw]
    ) -> list[tuple[TrainState, Metrics]]:
        if len(states) == 1:
            return [run(states[0], draws[0])]
        results = jax.vmap(run)(_stacked(states), _stacked(draws))
        return [jax.tree.map(operator.itemgetter(i), results) for i in range(len(states))]

    return steps


def _stacked(trees: Sequence[PyTree]) -> PyTree:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)
