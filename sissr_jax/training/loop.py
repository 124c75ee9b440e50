"""Trains a config to its last step, from wherever its folder left off."""

import contextlib
import logging
import os
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

from sissr_jax.config import Config
from sissr_jax.config_files import parse_config
from sissr_jax.devices import is_leader, meet
from sissr_jax.errors import InputError
from sissr_jax.evaluation.experiment import Experiment
from sissr_jax.files.runs import RECORD, Run, locked
from sissr_jax.methods import Classical, assemble, trained_as
from sissr_jax.models import Model, load_model
from sissr_jax.training.fitting import Fitter
from sissr_jax.training.trainer import Trainer

logger = logging.getLogger(__name__)

# The cubes are compared by content, and a micro-batch changes only the rounding.
_MAY_CHANGE = {"data.source", "data.download", "train.micro_batch"}


def train(config: ConfigDict, workdir: str | os.PathLike[str]) -> Model:
    """Trains or fits what `config` describes, and returns the model that validated best.

    Called again with the same folder, it resumes, or returns at once.
    """
    parsed = parse_config(config)
    (run,) = train_seeds(parsed, {Path(workdir): parsed.seed})
    return load_model(run.folder, method=parsed.method, backbone=parsed.backbone)


def train_seeds(config: Config, seeds: Mapping[Path, int]) -> list[Run]:
    """Trains a run in each folder with its seed. Those that are at the same step share a `vmap`."""
    own_folders = seeds if is_leader() else {}
    with contextlib.ExitStack() as locks:
        for folder in own_folders:
            locks.enter_context(locked(folder))
        # Everything that can be wrong with the config shows before a folder is bound to it.
        experiment = Experiment.from_config(config)
        as_trained = config.changed({"method": trained_as(config.method)})
        method = assemble(as_trained, np.size(experiment.camera.wavelengths))
        is_classical = isinstance(method, Classical)
        learner = (Fitter if is_classical else Trainer)(experiment, method)  # type: ignore[arg-type]
        summary = experiment.summary()
        for folder, seed in own_folders.items():
            _claim(folder, config.changed({"seed": seed}), experiment)
        meet("claimed")

        runs = [Run.open(folder) for folder in seeds]
        reached = [run.saved_step() for run in runs]
        for step in dict.fromkeys(step for step in reached if step != learner.steps):
            group = [run for run, own in zip(runs, reached, strict=True) if own == step]
            names = ", ".join(str(run.folder) for run in group)
            devices = f"{jax.device_count()} {jax.default_backend()}"
            logger.info("%s, on %s: %s", names, devices, summary)
            learner.finish(group)
    return runs


def _claim(folder: Path, config: Config, experiment: Experiment) -> None:
    """Starts a run in a locked folder, or checks that the one in it is this one."""
    if not (folder / RECORD).exists():
        Run(folder, config, experiment.camera, experiment.digest).create()
        return
    run = Run.open(folder)
    old, new = run.config.flat(), config.flat()
    changes = [
        f"{key} was {old.get(key)!r} and is now {new.get(key)!r}"
        for key in sorted((old.keys() | new.keys()) - _MAY_CHANGE)
        if old.get(key) != new.get(key)
    ]
    if not changes and run.data_digest != experiment.digest:
        changes = ["data.source has other cubes"]
    if not changes and not np.allclose(run.camera.response, experiment.camera.response, 1e-4, 1e-9):
        changes = ["camera.name has other curves"]
    if changes:
        raise InputError(
            f"{folder} holds a run with another config: {'; '.join(changes)}. "
            "Undo the change to resume it, or use a new workdir."
        )
    if old != new:
        run.with_config(config)
