"""Detects a backbone whose batch statistics are not updated in training."""

import logging
from collections.abc import Callable

import numpy as np

from sissr_jax.backbones.adapters import Linen, Nnx
from sissr_jax.errors import InputError
from sissr_jax.methods import Network, Surface
from sissr_jax.training.progress import to_host
from sissr_jax.training.step import TrainState

logger = logging.getLogger(__name__)
_REMEDY = (
    "Give the backbone an argument or field `train` or `use_running_average`, and pass it on to "
    "each normalisation layer."
)


def watch_statistics(
    method: Network | Surface, state: TrainState, is_random: bool
) -> Callable[[TrainState], None]:
    """Returns a function that checks a later state against this one.

    If no statistics of a randomly initialised backbone have moved, it raises. Freezing some layers,
    or statistics that were trained before, may be deliberate, and gets a warning.
    """
    if not isinstance(method, Network):
        return lambda _: None
    backbone = method.backbone if isinstance(method.backbone, Nnx) else Linen(method.backbone)
    before = to_host(backbone.statistics(state.variables))

    def check(later: TrainState) -> None:
        after = backbone.statistics(later.variables)
        moved = {path[:-1] for path in before if not np.array_equal(before[path], after[path])}
        if frozen := sorted({path[:-1] for path in before} - moved):
            layers = ", ".join("/".join(path) or "the backbone" for path in frozen[:3])
            more = f" and {len(frozen) - 3} more layers" if len(frozen) > 3 else ""
            problem = f"The batch statistics of {layers}{more} do not change in training."
            if is_random and not moved:
                raise InputError(f"{problem} {_REMEDY}")
            logger.warning("%s If that is not intended: %s", problem, _REMEDY)

    return check
