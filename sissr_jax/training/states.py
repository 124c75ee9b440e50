"""A training's state: where it starts, and how a checkpoint holds it."""

import jax
import numpy as np
from jaxtyping import PyTree

from sissr_jax.methods import Variables
from sissr_jax.runs.run import Checkpoint
from sissr_jax.training.step import TrainState


def kept_variables(state: TrainState) -> Variables:
    """Returns the variables that are validated and kept: the average, if there is one."""
    return state.variables if state.average is None else state.average


def to_checkpoint(state: TrainState, step: int, before: Checkpoint) -> Checkpoint:
    """With an average, the weights that are being trained follow the optimiser's leaves."""
    rest = (state.optimizer, None if state.average is None else state.variables)
    last, leaves = to_host(kept_variables(state)), jax.tree.leaves(to_host(rest))
    saved = before._replace(step=step, last=last, optimizer=leaves)
    return saved if saved.is_validated else saved._replace(best=last, best_step=step)


def from_checkpoint(saved: Checkpoint, like: TrainState) -> TrainState:
    """Undoes `to_checkpoint`, given a state of the same structure."""
    rest = (like.optimizer, None if like.average is None else like.variables)
    optimizer, trained = jax.tree.unflatten(jax.tree.structure(rest), saved.optimizer)
    if trained is None:
        return TrainState(saved.last, optimizer)
    return TrainState(trained, optimizer, saved.last)


def to_host(tree: PyTree) -> PyTree:
    """Copies arrays that the next step will overwrite."""
    return jax.tree.map(np.array, tree)
