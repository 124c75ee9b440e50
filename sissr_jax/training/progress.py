"""The state of a run while it trains, and its conversion to and from checkpoints."""

import dataclasses
import operator
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from sissr_jax.data.pool import PoolStream
from sissr_jax.methods import Variables
from sissr_jax.runs.run import Checkpoint, Run
from sissr_jax.training.divergence import require_finite
from sissr_jax.training.feeds import FixedPool
from sissr_jax.training.metrics import Images, Log
from sissr_jax.training.step import Draw, Metrics, TrainState
from sissr_jax.training.validation import Validation


def kept_variables(state: TrainState) -> Variables:
    """Returns the variables that are validated and kept: the average, if there is one."""
    return state.variables if state.average is None else state.average


def to_checkpoint(state: TrainState, step: int, before: Checkpoint) -> Checkpoint:
    """Converts a state. With an average, the trained weights are stored after the optimiser's."""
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


@dataclasses.dataclass
class Progress:
    """One run in training.

    Attributes:
        pending: The metrics of each dispatch that is not logged yet.
        unchecked: The inputs of the last of those, which may still turn out to have diverged.
    """

    run: Run
    state: TrainState
    saved: Checkpoint
    key: PRNGKeyArray
    pools: PoolStream | FixedPool
    log: Log
    save: Callable[[Checkpoint], None]
    pending: list[Metrics] = dataclasses.field(default_factory=list)
    unchecked: list[Draw] = dataclasses.field(default_factory=list)

    def first_failure(self, running: int) -> tuple[Draw, dict[str, float]] | None:
        """Waits for all but the last dispatches. Returns a non-finite step's inputs and metrics."""
        while len(self.unchecked) > running:
            metrics, inputs = self.pending[-len(self.unchecked)], self.unchecked.pop(0)
            if (halted := np.asarray(metrics.pop("halted"))).any():
                del metrics["weight_norm"]
                inputs = to_host(inputs._replace(key=jax.random.key_data(inputs.key)))
                return jax.tree.map(
                    operator.itemgetter(halted.argmax()), (inputs, to_host(metrics))
                )
        return None

    def take_metrics(self, dispatches: int) -> dict[str, float]:
        """Returns the means of the first dispatches, which must have been checked."""
        taken, self.pending = jax.device_get(self.pending[:dispatches]), self.pending[dispatches:]
        means = jax.tree.map(lambda *values: float(np.concatenate(values).mean()), *taken)
        means["weight_norm"] = float(taken[-1]["weight_norm"][0])
        return means

    def validate(self, step: int, validation: Validation) -> tuple[dict[str, float], Images]:
        """Returns the scores and images of the present weights, and keeps them if they are best."""
        variables = validation.calibrated(to_host(kept_variables(self.state)))
        scores, images = validation(variables)
        require_finite(scores, step, self.run)
        score = scores[validation.criterion]
        if not self.saved.is_validated or validation.prefers(score, self.saved.best_score):
            self.saved = self.saved._replace(best=variables, best_step=step, best_score=score)
        return scores, images

    def checkpoint(self, step: int, validation: Validation | None) -> None:
        """Starts to save the present state, with calibrated intervals if it has any."""
        self.saved = to_checkpoint(self.state, step, self.saved)
        if validation:
            last = validation.calibrated(self.saved.last)
            best = self.saved.best if self.saved.is_validated else last
            self.saved = self.saved._replace(last=last, best=best)
        self.save(self.saved)
