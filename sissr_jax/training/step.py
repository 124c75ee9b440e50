"""The optimiser and the training step, as pure functions."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray

from sissr_jax.errors import unknown
from sissr_jax.measures.losses import Loss
from sissr_jax.methods import Apply
from sissr_jax.training.devices import sharded
from sissr_jax.training.patches import Batch, Pool, Sampler


class State(NamedTuple):
    """What a step changes. Only the `params` of the variables are trained."""

    variables: dict[str, Any]
    optimizer: optax.OptState


Metrics = dict[str, Array]
Update = Callable[[State, Batch], tuple[State, Metrics]]
Steps = Callable[..., list[tuple[State, Metrics]]]


def make_schedule(
    name: str, rate: float, steps: int, warmup: int = 0, final_rate: float = 0.0
) -> optax.Schedule:
    """Returns a linear warm-up followed by a decay that ends with the last step."""
    rest = max(steps - warmup, 1)
    decays = {
        "constant": optax.constant_schedule(rate),
        "cosine": optax.cosine_decay_schedule(rate, rest, final_rate / rate),
        "polynomial": optax.polynomial_schedule(rate, final_rate, 1.5, rest),
        "halving": optax.exponential_decay(rate, -(-rest // 5), 0.5, staircase=True),
    }
    if name not in decays:
        raise unknown("schedule", name, decays)
    if not warmup:
        return decays[name]
    rise = optax.linear_schedule(rate / warmup, rate, max(warmup - 1, 1))
    return optax.join_schedules([rise, decays[name]], [warmup])


def make_optimizer(
    schedule: optax.Schedule, weight_decay: float = 0.0
) -> optax.GradientTransformation:
    """Returns Adam. As in PyTorch, weight decay is added to the gradient."""
    return optax.chain(optax.add_decayed_weights(weight_decay), optax.adam(schedule))


def spread(apply: Apply, mesh: Mesh, micro_batch: int = 0) -> Apply:
    """Returns `apply` running its batch over the mesh, `micro_batch` patches at a time (0: all).

    The batch is filled up to fit and the filling is cut off again, so any loss sees exactly the
    batch it was meant to. The gradient computes each micro-batch anew instead of keeping it.
    """

    def run(variables: Any, *inputs: Array) -> Array:
        def piece(inputs: tuple[Array, ...]) -> Array:
            return apply(variables, *jax.lax.with_sharding_constraint(inputs, sharded(mesh)))

        count = len(inputs[0])
        at_once = min(micro_batch or count, count)
        at_once += -at_once % mesh.size
        filled = tuple(jnp.concat([x, x[:1].repeat(-count % at_once, axis=0)]) for x in inputs)
        if count <= at_once:
            return piece(filled)[:count]
        pieces = tuple(x.reshape(-1, at_once, *x.shape[1:]) for x in filled)
        return jax.lax.collapse(jax.lax.map(jax.checkpoint(piece), pieces), 0, 2)[:count]

    return run


def make_update(apply: Apply, loss: Loss, optimizer: optax.GradientTransformation) -> Update:
    """Returns `update(state, batch)`."""

    def update(state: State, batch: Batch) -> tuple[State, Metrics]:
        inputs = [batch.gain * x for x in (batch.rgb, batch.level) if x is not None]

        def objective(params: Any) -> Array:
            estimate = apply(state.variables | {"params": params}, *inputs)
            return loss(batch.spectra, estimate / batch.gain)

        params = state.variables["params"]
        value, gradient = jax.value_and_grad(objective)(params)
        updates, optimizer_state = optimizer.update(gradient, state.optimizer, params)
        variables = state.variables | {"params": optax.apply_updates(params, updates)}
        metrics = {"loss": value, "gradient_norm": optax.tree.norm(gradient)}
        return State(variables, optimizer_state), metrics

    return update


def make_steps(update: Update, sample: Sampler) -> Steps:
    """Returns `steps(states, pools, keys, first, count)`, with one state, pool and key a seed.

    A step draws its own batch from the key and its index. Several seeds are one `vmap`, and several
    steps one `scan`. Each seed gets its new state, and its metrics with one value a step.
    """

    def steps(
        states: Sequence[State],
        pools: Sequence[Pool],
        keys: Sequence[PRNGKeyArray],
        first: int,
        count: int,
    ) -> list[tuple[State, Metrics]]:
        def step(states: Sequence[State], index: Any) -> tuple[list[State], list[Metrics]]:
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


def _together(function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
    """`map`, as one `vmap`."""
    if len(arguments[0]) == 1:
        return list(map(function, *arguments))
    stacked = (jax.tree.map(lambda *xs: jnp.stack(xs), *trees) for trees in arguments)
    results = jax.vmap(function)(*stacked)
    return [jax.tree.map(operator.itemgetter(i), results) for i in range(len(arguments[0]))]
