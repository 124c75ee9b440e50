"""Fits a classical method to a sample of pixels."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from sissr_jax.methods import Baseline, Pixels
from sissr_jax.training.experiment import Experiment


def fit_baseline(baseline: Baseline, experiment: Experiment) -> Any:
    """Returns the variables of `baseline`, fitted to `train.pixels` random pixels."""
    train_key, validation_key, key = jax.random.split(jax.random.key(experiment.config["seed"]), 3)
    train = _sample(train_key, experiment, "train")
    validation = _sample(validation_key, experiment, "validation")
    floor = experiment.config["evaluate"]["floor"]
    return jax.jit(baseline.fit, static_argnums=4)(key, train, validation, experiment.camera, floor)


def _sample(key: PRNGKeyArray, experiment: Experiment, split: str) -> Pixels:
    scenes, protocol = experiment.split(split), experiment.protocol()
    share, parts = -(-experiment.config["train"]["pixels"] // len(scenes)), []
    for index, scene in enumerate(scenes):
        noise_key, place_key = jax.random.split(jax.random.fold_in(key, index))
        rgb = np.asarray(protocol.image(noise_key, scene))
        places = np.asarray(jax.random.randint(place_key, (share, 2), 0, np.array(rgb.shape[:2])))
        parts.append((rgb[*places.T], scene.spectra[*places.T]))
    return Pixels(*(jnp.asarray(np.concatenate(arrays)) for arrays in zip(*parts, strict=True)))
