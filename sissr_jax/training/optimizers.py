"""The schedule and the optimiser that a config describes."""

import fnmatch
import functools
import inspect
import re

import jax
import optax
from jaxtyping import PyTree

from sissr_jax.config import TrainConfig
from sissr_jax.errors import InputError, unknown
from sissr_jax.registry import lookup, names_code, split_call

OPTIMIZERS = {
    name: function
    for name, function in vars(optax).items()
    if (inspect.isfunction(function) or isinstance(function, functools.partial))
    and next(iter(inspect.signature(function).parameters), "") == "learning_rate"
    # L-BFGS needs a line search, and a checkpoint cannot hold the PRNG key of noisy SGD.
    and not name.startswith(("_", "scale_by", "lbfgs", "noisy_sgd"))
}
_WITHOUT_SCHEDULE = ("optimistic_adam", "rprop", "sm3")
_DECAY_ARGUMENTS = {"weight_decay", "weight_decay_rate"}
_STAGES = 5


def make_schedule(train: TrainConfig) -> optax.Schedule:
    """Returns a linear warm-up followed by a decay that ends with the last step."""
    rate, final, rest = train.learning_rate, train.final_rate, max(train.steps - train.warmup, 1)
    factor = (final / rate) ** (1 / (_STAGES - 1)) if final else 0.5
    decays = {
        "constant": optax.constant_schedule(rate),
        "cosine": optax.cosine_decay_schedule(rate, rest, final / rate),
        "polynomial": optax.polynomial_schedule(rate, final, 1.5, rest),
        "halving": optax.exponential_decay(rate, -(-rest // _STAGES), factor, staircase=True),
    }
    if train.schedule not in decays:
        raise unknown("schedule", train.schedule, decays)
    if train.schedule == "constant" and final not in (0, rate):
        raise InputError("A constant schedule has no final rate. Set train.final_rate=0.")
    if not train.warmup:
        return decays[train.schedule]
    rise = optax.linear_schedule(rate / train.warmup, rate, max(train.warmup - 1, 1))
    return optax.join_schedules([rise, decays[train.schedule]], [train.warmup])


def make_optimizer(train: TrainConfig) -> optax.GradientTransformation:
    """Returns clipping, weight decay and the optimiser, for the weights that are not frozen.

    An optimiser with a weight decay of its own, such as AdamW, is given `train.weight_decay`. For
    any other it is added to the gradient, as in PyTorch. One that takes no schedule is given the
    peak learning rate, and the schedule scales its updates.
    """
    name, arguments = split_call(train.optimizer)
    make, decay = lookup("optimizer", name, OPTIMIZERS), train.weight_decay
    if not names_code(name) and (
        keys := _DECAY_ARGUMENTS & inspect.signature(make).parameters.keys()
    ):
        arguments, decay = dict.fromkeys(keys, decay) | arguments, 0.0
    try:
        inspect.signature(make).bind("schedule", **arguments)
    except TypeError as error:
        raise InputError(
            f"The optimizer {name} does not accept a schedule with these arguments: {error}."
        ) from None
    clipping = [optax.clip_by_global_norm(train.clip)] if train.clip else []
    schedule, peak = make_schedule(train), train.learning_rate
    if name in _WITHOUT_SCHEDULE:
        scaling = optax.scale_by_schedule(lambda step: schedule(step) / peak)
        core = optax.chain(make(peak, **arguments), scaling)
    else:
        core = make(schedule, **arguments)
    optimizer = optax.chain(*clipping, optax.add_decayed_weights(decay), core)
    if not train.freeze:
        return optimizer
    labels = functools.partial(_frozen_or_not, re.findall(r"[^,\s]+", train.freeze))
    return optax.partition({False: optimizer, True: optax.set_to_zero()}, labels)


def _frozen_or_not(patterns: list[str], params: PyTree) -> PyTree:
    """Marks each weight whose path has a component that matches a pattern with `*` and `?`."""
    leaves, structure = jax.tree.flatten_with_path(params)
    paths = [jax.tree_util.keystr(path, simple=True, separator="/") for path, _ in leaves]
    frozen: set[str] = set()
    for pattern in patterns:
        found = {
            p for p in paths if fnmatch.fnmatchcase(f"/params/{p}/", f"*/{pattern.strip('/')}/*")
        }
        if not found:
            layers = ", ".join(dict.fromkeys(path.partition("/")[0] for path in paths))
            raise InputError(f"train.freeze={pattern} matches no weight. The layers are: {layers}.")
        frozen |= found
    if len(frozen) == len(paths):
        raise InputError("train.freeze freezes every weight. Leave some to train.")
    return jax.tree.unflatten(structure, [path in frozen for path in paths])
