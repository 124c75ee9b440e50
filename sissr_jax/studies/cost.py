"""The cost of a method: its parameters, operations and running time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from sissr_jax.methods import Classical
from sissr_jax.models import Model

SIDE = 256
"""Operations are counted for one square image of this side, as in the table of MST++."""


class Cost(NamedTuple):
    """The size and speed of a method.

    Attributes:
        parameters: The number of trained parameters, without batch statistics.
        macs: The multiply-accumulates for one image of `SIDE` x `SIDE` pixels.
        seconds: The median time for one of the scored scenes, once it is compiled.
        device: The kind of device on which it was timed.
    """

    parameters: int
    macs: int
    seconds: float
    device: str


def parameters_of(model: Model) -> int:
    """Counts the trained parameters."""
    trained = model.variables if isinstance(model.method, Classical) else model.variables["params"]
    return sum(jnp.size(leaf) for leaf in jax.tree.leaves(trained))
