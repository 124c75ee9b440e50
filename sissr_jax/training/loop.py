"""Trains a config to its last step, from wherever its folder left off."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Mapping
from pathlib import Path

import jax
from ml_collections import ConfigDict

from sissr_jax.files.runs import Run, locked
from sissr_jax.methods import BASELINES
from sissr_jax.training.configs import as_plain
from sissr_jax.training.devices import is_leader, meet
from sissr_jax.training.experiment import Experiment
from sissr_jax.training.fitting import Fitter
from sissr_jax.training.trainer import Trainer

logger = logging.getLogger(__name__)


def train(config: ConfigDict, workdir: str | os.PathLike[str]) -> Run:
    """Trains or fits what `config` describes. Called again, it resumes or returns at once."""
    return train_seeds(config, {Path(workdir): config.seed})[0]


def train_seeds(config: ConfigDict, seeds: Mapping[Path, int]) -> list[Run]:
    """Trains a run in each folder with its seed. Those that are at the same step share a `vmap`."""
    with contextlib.ExitStack() as locks:
        for folder in seeds if is_leader() else ():
            locks.enter_context(locked(folder))
        experiment = Experiment.from_config(as_plain(config))
        # Everything that can be wrong with the config shows before a folder is bound to it.
        learner = Fitter(experiment) if config.method in BASELINES else Trainer(experiment)
        summary = experiment.summary()
        for folder, seed in seeds.items() if is_leader() else ():
            dataclasses.replace(experiment, config=experiment.config | {"seed": seed}).claim(folder)
        meet("claimed")

        runs = [Run.open(folder) for folder in seeds]
        reached = [run.saved_step() for run in runs]
        for step in dict.fromkeys(step for step in reached if step != learner.steps):
            group = [run for run, own in zip(runs, reached, strict=True) if own == step]
            names = ", ".join(str(run.folder) for run in group)
            logger.info(
                "%s, on %d %s: %s", names, jax.device_count(), jax.default_backend(), summary
            )
            learner.finish(group)
    return runs
