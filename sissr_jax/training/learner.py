"""What a network and a classical method share while they learn: the model and its validation."""

import math
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from sissr_jax import measures
from sissr_jax.errors import InputError
from sissr_jax.files.models import assemble
from sissr_jax.files.runs import Run
from sissr_jax.measures import USUAL
from sissr_jax.methods import TRAINED_AS
from sissr_jax.studies.evaluation import evaluator
from sissr_jax.training.devices import add_over_hosts
from sissr_jax.training.experiment import Experiment


class Learner:
    """The model of an experiment, as it is trained, and its validation."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.config = experiment, ConfigDict(experiment.config)
        method = TRAINED_AS.get(self.config.method, self.config.method)
        self.trained_as = experiment.config | {"method": method}
        self.model, apply = assemble(self.trained_as, experiment.camera)
        self.protocol = experiment.protocol()
        if measures.get(select := self.config.train.select).best != "low":
            raise InputError(f"train.select takes a measure whose best is low, not {select}.")
        self._names, self.criterion = list(dict.fromkeys([*USUAL, select])), f"validation/{select}"
        self._evaluate = evaluator(apply, self.protocol, names=self._names)

    def validate(self, variables: Any) -> dict[str, float]:
        """Returns the mean scores of the validation scenes, of which each host takes a share."""
        scenes = self.experiment.split("validation")
        sums = {name: np.zeros(()) for name in self._names}
        if own := range(jax.process_index(), len(scenes), jax.process_count()):
            scores = self._evaluate(variables, (scenes[i] for i in own), own)
            sums = {name: values.sum() for name, values in scores.items()}
        sums = add_over_hosts(sums)
        return {f"validation/{name}": float(sums[name]) / len(scenes) for name in self._names}


def require_finite(metrics: dict[str, float], step: int, run: Run) -> None:
    """Stops a run that has diverged."""
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise FloatingPointError(
                f"The {name} became non-finite ({value}) by step {step}, so training stopped. "
                f"Earlier checkpoints in {run.folder} are kept. Try a lower train.learning_rate "
                "or another train.loss, in a new workdir."
            )
