"""Fits a classical method to a sample of pixels."""

from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from sissr_jax.data.cameras import paired
from sissr_jax.data.dataset import Dataset
from sissr_jax.evaluation.scoring import EvalSetup
from sissr_jax.methods import Classical, Pixels
from sissr_jax.physics.camera import Camera
from sissr_jax.runs.run import Checkpoint, Run
from sissr_jax.training.divergence import require_finite
from sissr_jax.training.metrics import metrics_log
from sissr_jax.training.validation import Validation


class Fitter:
    """Fits a classical method. The fit counts as one training step."""

    steps = 1

    def __init__(self, setup: EvalSetup, method: Classical) -> None:
        self.data, self.method = setup.dataset, method
        self.validate = Validation(setup, method)

    def finish(self, runs: Sequence[Run]) -> None:
        """Fits each run to `train.pixels` random pixels."""
        data, fit = self.data, jax.jit(self.method.fit, static_argnums=4)
        for run in runs:
            train_key, validation_key, key = jax.random.split(jax.random.key(run.config.seed), 3)
            train = _sample(train_key, data, "train", data.several.train)
            validation = _sample(validation_key, data, "validation", data.several.held_out)
            variables = fit(key, train, validation, _mean_camera(data), run.config.evaluate.floor)
            scores, images = self.validate(variables)
            require_finite(scores, 1, run)
            with metrics_log(run, 0) as log, run.saver() as save:
                log(1, scores, images)
                save(Checkpoint(1, variables, [], variables, 1, scores[self.validate.criterion]))


def _mean_camera(data: Dataset) -> Camera:
    responses = [np.asarray(camera.response) for camera in data.several.train.values()]
    return data.camera._replace(response=np.mean(responses, axis=0)) if responses else data.camera


def _sample(key: PRNGKeyArray, data: Dataset, split: str, cameras: Iterable[str]) -> Pixels:
    scenes = data.split(split)
    pairs = paired(len(scenes), cameras)
    share, parts = -(-data.config.train.pixels // len(pairs)), []
    for index, (position, camera) in enumerate(pairs):
        noise_key, place_key = jax.random.split(jax.random.fold_in(key, index))
        scene = scenes[position]
        rgb = data.seen_by(camera).image(noise_key, scene)
        places = np.asarray(jax.random.randint(place_key, (share, 2), 0, np.array(rgb.shape[:2])))
        parts.append((rgb[*places.T], scene.spectra[*places.T]))
    return Pixels(*(jnp.asarray(np.concatenate(arrays)) for arrays in zip(*parts, strict=True)))
