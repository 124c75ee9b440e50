"""The optimiser and one training step, as pure functions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import optax
from jaxtyping import Array, PRNGKeyArray

from sissr_jax.errors import unknown
from sissr_jax.measures.losses import Loss
from sissr_jax.methods import Apply
from sissr_jax.training.patches import Pool, Sampler


class State(NamedTuple):
    """What a step changes. Only the `params` of the variables are trained."""

    variables: dict[str, Any]
    optimizer: optax.OptState


Step = Callable[[State, Pool, PRNGKeyArray, int], tuple[State, dict[str, Array]]]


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


def make_step(
    apply: Apply, loss: Loss, optimizer: optax.GradientTransformation, sample: Sampler
) -> Step:
    """Returns `step(state, pool, key, index)`, which draws its own batch from key and index."""

    def step(
        state: State, pool: Pool, key: PRNGKeyArray, index: int
    ) -> tuple[State, dict[str, Array]]:
        rgb, spectra, gain = sample(jax.random.fold_in(key, index), pool)

        def objective(params: Any) -> Array:
            return loss(spectra, apply(state.variables | {"params": params}, gain * rgb) / gain)

        params = state.variables["params"]
        value, gradient = jax.value_and_grad(objective)(params)
        updates, optimizer_state = optimizer.update(gradient, state.optimizer, params)
        variables = state.variables | {"params": optax.apply_updates(params, updates)}
        metrics = {"loss": value, "gradient_norm": optax.tree.norm(gradient)}
        return State(variables, optimizer_state), metrics

    return step
