"""Trains a config to its last step, from wherever its folder left off."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

from sissr_jax import measures
from sissr_jax.config import Config
from sissr_jax.config_files import load_config, parse_config
from sissr_jax.data.cameras import FIT
from sissr_jax.data.dataset import Dataset
from sissr_jax.data.loading import open_dataset
from sissr_jax.data.surfaces import SURFACES
from sissr_jax.devices import is_leader, meet
from sissr_jax.errors import InputError, needing_memory
from sissr_jax.evaluation.scoring import EvalSetup
from sissr_jax.files.tables.camera_sets import locate
from sissr_jax.methods import CLASSICAL, Network, Surface, assemble, trained_as
from sissr_jax.methods.assembly import check_switches, without_unused_backbone
from sissr_jax.models import Model, load_model
from sissr_jax.optics.cameras import NAMES
from sissr_jax.registry import lookup
from sissr_jax.runs import migration
from sissr_jax.runs.provenance import Provenance
from sissr_jax.runs.run import RECORD, Run, locked
from sissr_jax.training.extension import drop_earlier_results, starting_point
from sissr_jax.training.feeds import PatchFeed, SurfaceFeed
from sissr_jax.training.fitting import Fitter
from sissr_jax.training.starting import Start, code_digests, create_or_resume, open_start
from sissr_jax.training.trainer import Trainer
from sissr_jax.user_imports import refuse_work_on_import

logger = logging.getLogger(__name__)


def train(config: ConfigDict | str, workdir: str | os.PathLike[str]) -> Model:
    """Trains or fits what a config describes, and returns the model that validated best.

    Called again with the same folder, it resumes, or returns at once. With more `train.steps` it
    extends the run and keeps a backup, which the earlier `train.steps` brings back.
    """
    parsed = parse_config(load_config(config) if isinstance(config, str) else config)
    (run,) = train_seeds(parsed, {Path(workdir).expanduser(): parsed.seed})
    return load_model(run.folder, method=run.config.method, backbone=run.config.backbone)


def train_seeds(config: Config, seeds: Mapping[Path, int], together: bool = True) -> list[Run]:
    """Trains a run in each folder with its seed. With `together`, they train in one `vmap`."""
    refuse_work_on_import()
    config, written_here = _checked(config), seeds if is_leader() else {}
    remedy = _memory_remedy(config, together and len(seeds) > 1)
    with needing_memory(remedy), contextlib.ExitStack() as locks:
        for folder in written_here:
            locks.enter_context(locked(folder))
        existing = [Run.open(folder) for folder in seeds if (folder / RECORD).exists()]
        existing = [starting_point(run, config.train.steps) or run for run in existing]
        begun = [run for run in existing if run.saved_step() is not None]
        if begun:
            config = migration.resumed_config(
                config, begun[0].config, begun[0].kept, begun[0].folder
            )

        # Every mistake in the config shows before a run is created in a folder.
        is_new = len(begun) < len(seeds)
        start = open_start(config) if is_new else Start()
        convention = begun[0].config.convention if begun else start.convention
        computed_as = config.computed_as or start.computed_as
        config = dataclasses.replace(config, convention=convention, computed_as=computed_as)
        data = open_dataset(config, existing[0] if existing else None)
        learner, summary = _learner(data, start), data.summary()
        provenance = data.added_to(start.provenance) if is_new else Provenance()
        provenance = provenance.with_cameras(data.several.fingerprints())
        provenance = dataclasses.replace(provenance, code=code_digests(config))
        meet("opened")  # No host may still be reading a folder that the first one changes.
        for folder, seed in written_here.items():
            seeded = config.changed({"seed": seed})
            run = Run(folder, seeded, data.camera, data.digest, provenance, several=data.several)
            create_or_resume(run)
        meet("created")

        runs = [Run.open(folder) for folder in seeds]
        reached = [run.saved_step() for run in runs]
        for step in dict.fromkeys(step for step in reached if step != learner.steps):
            group = [run for run, saved in zip(runs, reached, strict=True) if saved == step]
            names = ", ".join(str(run.folder) for run in group)
            devices = f"{jax.device_count()} {jax.default_backend()}"
            logger.info("%s, on %s: %s", names, devices, summary)
            for part in [group] if together else [[run] for run in group]:
                learner.finish(part)
                drop_earlier_results(part)
    return runs


def _checked(config: Config) -> Config:
    """Refuses settings that the training would ignore or could not use, and completes the rest."""
    if config.data.name == SURFACES and config.backbone != "none":
        raise InputError(
            "The model for tables of spectra has its own network, and takes no backbone. Remove "
            f"backbone={config.backbone}, or use --config folder to train it on cubes."
        )
    known = measures.BUILT_IN
    if not isinstance(lookup("measure", config.train.select, known), measures.Measure):
        raise InputError(
            f"train.select takes the name of a measure, not the function {config.train.select}. "
            f"Choose from: {', '.join(known)}."
        )
    name = config.camera.name
    if name not in (*NAMES, FIT) and not name.startswith("srgb:") and locate(name)[0].is_dir():
        config = config.changed({"camera.name": str(Path(name).absolute())})
    config = without_unused_backbone(config)
    check_switches(config)
    return config


def _memory_remedy(config: Config, together: bool) -> str:
    """Names the settings that lower the memory of this training."""
    if config.method in CLASSICAL:
        return "Lower train.pixels."
    if config.method == "surface":
        return "Lower train.batch."
    return (
        f"{'Train the seeds in turn with --no-together. ' if together else ''}Set "
        f"train.micro_batch below {config.train.micro_batch or config.train.batch} to run fewer "
        "patches at a time, set data.pool to hold fewer cubes, or lower train.batch or train.patch."
    )


def _learner(data: Dataset, start: Start) -> Trainer | Fitter:
    config, setup = data.config, EvalSetup.of(data)
    as_trained = config.changed({"method": trained_as(config.method)})
    method = assemble(as_trained, np.size(data.camera.wavelengths), channels=data.camera.channels)
    if isinstance(method, Surface):
        return Trainer(SurfaceFeed(setup, method), method, config.train, start.variables)
    if isinstance(method, Network):
        return Trainer(PatchFeed(setup, method), method, config.train, start.variables)
    if not config.data.hold_out or config.train.init_from:
        raise InputError(
            f"{config.method} is always fitted from scratch, and needs validation scenes."
        )
    return Fitter(setup, method)
