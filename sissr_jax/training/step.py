"""The training step, as pure functions."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

from sissr_jax.config import TrainConfig
from sissr_jax.devices import make_mesh, sharded
from sissr_jax.losses import Batch, Loss, Prediction
from sissr_jax.methods import Method, Variables
from sissr_jax.physics.camera import Camera

_NETWORK_STREAM = 2**31 - 1  # No patch of a batch has this number.


class TrainState(NamedTuple):
    """Everything that a training step changes.

    Attributes:
        variables: `params`, which are trained, and any state, such as batch statistics.
        optimizer: The optimiser's state.
        average: A moving average of the variables, if one is kept.
        halted: For an update that is `halting`, whether a step has been non-finite.
    """

    variables: Variables
    optimizer: optax.OptState
    average: Variables | None = None
    halted: ArrayLike = np.False_


Metrics = dict[str, Array]
Predictions = Prediction | list[Prediction]
Predict = Callable[..., tuple[Predictions, Variables]]
"""Like `Method.predict` or `Method.predict_all`."""

Update = Callable[[TrainState, Batch, PRNGKeyArray, Array], tuple[TrainState, Metrics]]
Sample = Callable[[PRNGKeyArray, PyTree], Batch]


def predictor_of(method: Method, train: TrainConfig) -> Predict:
    """Returns a method as it is trained: in its precision and micro-batches, on all devices."""
    return shard_batch(
        method.with_precision(train.precision).predict_all, make_mesh(), micro_batch_of(train)
    )


def micro_batch_of(train: TrainConfig) -> int:
    """Returns the size of a micro-batch, or 0 if the batch runs at once."""
    return train.micro_batch if train.micro_batch < train.batch else 0


def predict_at_gain(
    predict: Predict, variables: Variables, batch: Batch, key: PRNGKeyArray
) -> tuple[Predictions, Variables]:
    """Predicts from a batch's images times its gains, and divides the result by them again."""
    rgb, level = jax.tree.map(lambda x: batch.gain * x, (batch.rgb, batch.level))
    predictions, variables = predict(variables, rgb, batch.camera, level, key)
    return jax.tree.map(lambda x: x / batch.gain, predictions), variables


def make_objective(predict: Predict, loss: Loss) -> Callable[..., tuple]:
    """Returns the function that gives the loss of a batch, with its terms and the new variables."""

    def objective(params: PyTree, variables: Variables, batch: Batch, key: PRNGKeyArray) -> tuple:
        predictions, variables = predict_at_gain(
            predict, variables | {"params": params}, batch, key
        )
        terms = loss(predictions, batch)
        return sum(terms.values()), (terms, variables)

    return objective


def make_update(
    predict: Predict, loss: Loss, optimizer: optax.GradientTransformation, ema: float = 0.0
) -> Update:
    """Returns `update(state, batch, key, index)`, where the first step has the index 0."""
    with_gradient = jax.value_and_grad(make_objective(predict, loss), has_aux=True)

    def update(
        state: TrainState, batch: Batch, key: PRNGKeyArray, index: Array
    ) -> tuple[TrainState, Metrics]:
        params = state.variables["params"]
        (value, (terms, variables)), gradient = with_gradient(params, state.variables, batch, key)
        updates, optimizer_state = optimizer.update(gradient, state.optimizer, params)
        variables = variables | {"params": optax.apply_updates(params, updates)}
        average = _averaged(state.average, variables, ema, index) if ema else None
        metrics = {"loss": value, "gradient_norm": optax.tree.norm(gradient)}
        metrics |= {f"loss/{name}": term for name, term in terms.items()}
        return TrainState(variables, optimizer_state, average, state.halted), metrics

    return update


def halting(update: Update) -> Update:
    """Returns an update that keeps the variables from the first non-finite loss or gradient on.

    The host learns of that step only later, and can then still read the weights that it began with.
    """

    def guarded(state: TrainState, *inputs: PyTree) -> tuple[TrainState, Metrics]:
        new, metrics = update(state, *inputs)
        is_finite = jnp.isfinite(metrics["loss"] + metrics["gradient_norm"])
        halted = jnp.logical_or(state.halted, ~is_finite)
        variables = optax.tree.where(halted, state.variables, new.variables)
        return new._replace(variables=variables, halted=halted), metrics | {"halted": halted}

    return guarded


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
    ) -> tuple[Predictions, Variables]:
        rgb, level = jax.lax.with_sharding_constraint((rgb, level), sharded(mesh))
        return predict(variables, rgb, camera, level, key)

    def in_pieces(
        variables: Variables, rgb: Array, camera: Camera, level: Array | None, key: PRNGKeyArray
    ) -> tuple[Predictions, Variables]:
        def cut(x: Array) -> Array:
            filled = jnp.concat([x, x[:1].repeat(-len(x) % micro_batch, axis=0)])
            return filled.reshape(-1, micro_batch, *x.shape[1:])

        @jax.checkpoint
        def piece(inputs: tuple[Array, Array | None, Array | None, PRNGKeyArray]) -> Predictions:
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
