"""Fits a classical method to a sample of pixels."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from sissr_jax.data.cubes import CubeDataset
from sissr_jax.methods import Classical, Pixels
from sissr_jax.runs.run import Checkpoint, Run
from sissr_jax.training.metrics import metrics_log
from sissr_jax.training.validation import Validation, require_finite


class Fitter:
    """Fits the classical method of an experiment, in what counts as one step."""

    steps = 1

    def __init__(self, experiment: CubeDataset, method: Classical) -> None:
        self.experiment, self.method = experiment, method
        self.validate = Validation(experiment, method)

    def finish(self, runs: Sequence[Run]) -> None:
        """Fits each run to `train.pixels` random pixels."""
        experiment, fit = self.experiment, jax.jit(self.method.fit, static_argnums=4)
        for run in runs:
            train_key, validation_key, key = jax.random.split(jax.random.key(run.config.seed), 3)
            train = _sample(train_key, experiment, "train")
            validation = _sample(validation_key, experiment, "validation")
            variables = fit(key, train, validation, experiment.camera, run.config.evaluate.floor)
            scores = self.validate(variables)
            require_finite(scores, 1, run)
            with metrics_log(run.folder, 0) as log, run.saver() as save:
                log(1, scores)
                save(Checkpoint(1, variables, [], variables, 1, scores[self.validate.criterion]))


def _sample(key: PRNGKeyArray, experiment: CubeDataset, split: str) -> Pixels:
    scenes = experiment.split(split)
    share, parts = -(-experiment.config.train.pixels // len(scenes)), []
    for index, scene in enumerate(scenes):
        noise_key, place_key = jax.random.split(jax.random.fold_in(key, index))
        rgb = np.asarray(experiment.setup.image(noise_key, scene))
        places = np.asarray(jax.random.randint(place_key, (share, 2), 0, np.array(rgb.shape[:2])))
        parts.append((rgb[*places.T], scene.spectra[*places.T]))
    return Pixels(*(jnp.asarray(np.concatenate(arrays)) for arrays in zip(*parts, strict=True)))
