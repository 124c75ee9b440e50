"""The schedule and the optimiser that a config describes."""

import optax

from sissr_jax.config import TrainConfig
from sissr_jax.errors import unknown


def make_schedule(train: TrainConfig) -> optax.Schedule:
    """Returns a linear warm-up followed by a decay that ends with the last step."""
    rate, final, rest = train.learning_rate, train.final_rate, max(train.steps - train.warmup, 1)
    decays = {
        "constant": optax.constant_schedule(rate),
        "cosine": optax.cosine_decay_schedule(rate, rest, final / rate),
        "polynomial": optax.polynomial_schedule(rate, final, 1.5, rest),
        "halving": optax.exponential_decay(rate, -(-rest // 5), 0.5, staircase=True),
    }
    if train.schedule not in decays:
        raise unknown("schedule", train.schedule, decays)
    if not train.warmup:
        return decays[train.schedule]
    rise = optax.linear_schedule(rate / train.warmup, rate, max(train.warmup - 1, 1))
    return optax.join_schedules([rise, decays[train.schedule]], [train.warmup])


def make_optimizer(train: TrainConfig) -> optax.GradientTransformation:
    """Returns Adam. As in PyTorch, weight decay is added to the gradient."""
    decay = optax.add_decayed_weights(train.weight_decay)
    return optax.chain(decay, optax.adam(make_schedule(train)))
