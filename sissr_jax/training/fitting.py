"""Fits a classical method to a sample of pixels."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from sissr_jax.methods import Baseline, Pixels
from sissr_jax.physics.scenarios import simulate
from sissr_jax.training.experiment import Experiment


def fit_baseline(baseline: Baseline, experiment: Experiment) -> Any:
    """Returns the variables of `baseline`, fitted to `train.pixels` simulated pixels."""
    train_key, validation_key, key = jax.random.split(jax.random.key(experiment.config["seed"]), 3)
    train = _sample(train_key, experiment, "train")
    validation = _sample(validation_key, experiment, "validation")
    floor = experiment.config["evaluate"]["floor"]
    return jax.jit(baseline.fit, static_argnums=4)(key, train, validation, experiment.camera, floor)


def _sample(key: PRNGKeyArray, experiment: Experiment, split: str) -> Pixels:
    cubes, scenario = experiment.split(split), experiment.protocol().scenario
    share = -(-experiment.config["train"]["pixels"] // len(cubes))

    @jax.jit
    def draw(key: PRNGKeyArray, cube: np.ndarray) -> Pixels:
        noise_key, place_key = jax.random.split(key)
        rgb = simulate(noise_key, cube, experiment.camera, scenario)
        rows, columns = jax.random.randint(place_key, (share, 2), 0, np.array(cube.shape[:2])).T
        return Pixels(rgb[rows, columns], cube[rows, columns])

    parts = [jax.device_get(draw(jax.random.fold_in(key, i), cube)) for i, cube in enumerate(cubes)]
    return jax.tree.map(lambda *arrays: jnp.asarray(np.concatenate(arrays)), *parts)
