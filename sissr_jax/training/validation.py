"""Scores weights on the validation scenes while they train."""

import math

import jax
import numpy as np

from sissr_jax import measures
from sissr_jax.devices import add_over_hosts
from sissr_jax.evaluation.experiment import Experiment
from sissr_jax.evaluation.scoring import evaluator
from sissr_jax.files.runs import Run
from sissr_jax.methods import Method, Variables


class Validation:
    """Called with variables, it returns the mean scores. Each host takes a share of the scenes."""

    def __init__(self, experiment: Experiment, method: Method) -> None:
        select = experiment.config.train.select
        self._best = measures.get(select).best
        self.criterion = f"validation/{select}"
        self._names = list(dict.fromkeys([*measures.USUAL, select]))
        self._scenes = experiment.split("validation")
        self._score = evaluator(method.bind(experiment.camera), experiment.rig, names=self._names)
        experiment.rig.protocol.crop(np.empty((*self._scenes.sizes.min(axis=0), 0)))  # type: ignore[arg-type]

    def prefers(self, score: float, other: float) -> bool:
        """Tells whether a score of the criterion is better than another."""
        return score < other if self._best == "low" else score > other

    def __call__(self, variables: Variables) -> dict[str, float]:
        sums = {name: np.zeros(()) for name in self._names}
        if own := range(jax.process_index(), len(self._scenes), jax.process_count()):
            scores = self._score(variables, (self._scenes[i] for i in own), own)
            sums = {name: values.sum() for name, values in scores.items()}
        sums = add_over_hosts(sums)
        return {f"validation/{name}": float(sums[name]) / len(self._scenes) for name in self._names}


def require_finite(metrics: dict[str, float], step: int, run: Run) -> None:
    """Stops a run that has diverged."""
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise FloatingPointError(
                f"The {name} became non-finite ({value}) by step {step}, so training stopped. "
                f"Earlier checkpoints in {run.folder} are kept. Try a lower train.learning_rate "
                "or another train.loss, in a new workdir."
            )
