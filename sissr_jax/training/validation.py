"""Scores weights on the validation scenes or surfaces while they train."""

import abc
import logging
import math

import jax
import numpy as np

from sissr_jax import measures
from sissr_jax.data.cubes import CubeDataset
from sissr_jax.data.surfaces import SurfaceDataset
from sissr_jax.devices import add_over_hosts
from sissr_jax.errors import InputError
from sissr_jax.evaluation.scoring import evaluator
from sissr_jax.evaluation.surfaces import (
    FLOOR,
    calibration_size,
    needed_widening,
    predict_sets,
    set_scores,
)
from sissr_jax.losses import Prediction
from sissr_jax.methods import Method, Surface, Variables
from sissr_jax.methods.surface import with_widening
from sissr_jax.optics.illuminants import load_conditions
from sissr_jax.runs.run import Run

logger = logging.getLogger(__name__)

# Under 9 spectra no interval can guarantee 90%, and up to 11 only one that misses almost nothing.
_LEAST_TO_CALIBRATE = 12


class Validator(abc.ABC):
    """Called with variables, it returns their scores. The `criterion` picks the best weights."""

    def __init__(self, select: str) -> None:
        self._best = measures.get(select).best
        self.criterion = f"validation/{select}"

    def prefers(self, score: float, other: float) -> bool:
        """Tells whether a score of the criterion is better than another."""
        return score < other if self._best == "low" else score > other

    def calibrated(self, variables: Variables) -> Variables:
        """Returns the variables with whatever is set on validation rather than trained."""
        return variables

    @abc.abstractmethod
    def __call__(self, variables: Variables) -> dict[str, float]: ...


class Validation(Validator):
    """The mean scores of the scenes. Each host takes a share of them."""

    def __init__(self, experiment: CubeDataset, method: Method) -> None:
        select = experiment.config.train.select
        super().__init__(select)
        self._names = list(dict.fromkeys([*measures.PAPER_MEASURES, select]))
        self._scenes = experiment.split("validation")
        setup = experiment.setup.tuned_for(method)
        self._score = evaluator(method.bind(experiment.camera), setup, names=self._names)
        setup.protocol.crop(np.empty((*self._scenes.sizes.min(axis=0), 0)))  # type: ignore[arg-type]

    def __call__(self, variables: Variables) -> dict[str, float]:
        sums = {name: np.zeros(()) for name in self._names}
        if own := range(jax.process_index(), len(self._scenes), jax.process_count()):
            scores = self._score(variables, (self._scenes[i] for i in own), own)
            sums = {name: values.sum() for name, values in scores.items()}
        sums = add_over_hosts(sums)
        return {f"validation/{name}": float(sums[name]) / len(self._scenes) for name in self._names}


class SurfaceValidation(Validator):
    """The mean scores of the sets, as the config's camera sees them. It calibrates intervals."""

    def __init__(self, surfaces: SurfaceDataset, method: Surface) -> None:
        select, camera = surfaces.config.train.select, surfaces.camera
        super().__init__(select)
        self._sets, self._camera, self._names = surfaces.validation, camera, ("mrae", select)
        conditions = load_conditions(camera.wavelengths)
        self._conditions = conditions._replace(response=camera.response, floor=FLOOR)
        self._predict = jax.jit(lambda variables, rgb: method.predict(variables, rgb, camera)[0])
        size = round(calibration_size(self._sets))
        self._calibrates = size >= _LEAST_TO_CALIBRATE
        if not self._calibrates:
            problem = (
                f"Calibrating 90% intervals needs {_LEAST_TO_CALIBRATE} validation spectra (a "
                f"table of 45), and there are {size}."
            )
            if not surfaces.config.train.init_from:
                raise InputError(f"{problem} Add spectra, or set train.init_from=photo.")
            logger.warning("%s The starting model's calibration is kept.", problem)

    def calibrated(self, variables: Variables) -> Variables:
        if not self._calibrates:
            return variables
        found = self._found(with_widening(variables, 1.0))
        return with_widening(variables, needed_widening(self._sets, found))

    def __call__(self, variables: Variables) -> dict[str, float]:
        rows = [
            set_scores(self._sets[name], found, self._names, self._conditions)
            for name, found in self._found(variables).items()
        ]
        return {f"validation/{name}": float(np.mean([x[name] for x in rows])) for name in rows[0]}

    def _found(self, variables: Variables) -> dict[str, Prediction]:
        return predict_sets(lambda rgb: self._predict(variables, rgb), self._sets, self._camera)


def require_finite(metrics: dict[str, float], step: int, run: Run) -> None:
    """Stops a run that has diverged."""
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise FloatingPointError(
                f"The {name} became non-finite ({value}) by step {step}, so training stopped. "
                f"Earlier checkpoints in {run.folder} are kept. Try a lower train.learning_rate "
                "or another train.loss, in a new workdir."
            )
