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
from sissr_jax.data.cubes import CubeDataset
from sissr_jax.data.surfaces import SURFACES, SurfaceDataset
from sissr_jax.devices import is_leader, meet
from sissr_jax.errors import InputError, needing_memory
from sissr_jax.methods import CLASSICAL, Classical, Network, Surface, assemble, trained_as
from sissr_jax.methods.assembly import without_unused_backbone
from sissr_jax.models import Model, load_model
from sissr_jax.registry import lookup, refuse_work_on_import
from sissr_jax.runs.provenance import Provenance
from sissr_jax.runs.run import RECORD, Run, locked
from sissr_jax.training.extension import drop_earlier_results, starting_point
from sissr_jax.training.feeds import PatchFeed, SurfaceFeed
from sissr_jax.training.fitting import Fitter
from sissr_jax.training.starting import Start, code_digests, create_or_resume, open_start
from sissr_jax.training.trainer import Trainer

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
    """Trains a run in each folder with its seed: in turn, or in a `vmap` for those at one step."""
    refuse_work_on_import()
    config, own_folders = _checked(config), seeds if is_leader() else {}
    remedy = _memory_remedy(config, together and len(seeds) > 1)
    with needing_memory(remedy), contextlib.ExitStack() as locks:
        for folder in own_folders:
            locks.enter_context(locked(folder))
        existing = [Run.open(folder) for folder in seeds if (folder / RECORD).exists()]
        existing = [starting_point(run, config.train.steps) or run for run in existing]
        begun = [run for run in existing if run.saved_step() is not None]
        config = _as_begun(config, begun[0]) if begun else config

        # Everything that can be wrong with the config shows before a folder is bound to it.
        start = Start() if len(begun) == len(seeds) else open_start(config)
        convention = begun[0].config.convention if begun else start.convention
        computed_as = config.computed_as or start.computed_as
        config = dataclasses.replace(config, convention=convention, computed_as=computed_as)
        data = _open_data(config, existing[0] if existing else None)
        learner, summary = _learner(data, start), data.summary()
        is_new = len(begun) < len(seeds)
        provenance = _provenance(data, start) if is_new else Provenance(code_digests(config))
        meet("opened")  # No host may still be reading a folder that the first one changes.
        for folder, seed in own_folders.items():
            own = config.changed({"seed": seed})
            create_or_resume(Run(folder, own, data.camera, data.digest, provenance))
        meet("claimed")

        runs = [Run.open(folder) for folder in seeds]
        reached = [run.saved_step() for run in runs]
        for step in dict.fromkeys(step for step in reached if step != learner.steps):
            group = [run for run, own in zip(runs, reached, strict=True) if own == step]
            names = ", ".join(str(run.folder) for run in group)
            devices = f"{jax.device_count()} {jax.default_backend()}"
            logger.info("%s, on %s: %s", names, devices, summary)
            for part in [group] if together else [[run] for run in group]:
                learner.finish(part)
                drop_earlier_results(part)
    return runs


def _checked(config: Config) -> Config:
    """Refuses settings that the training would ignore, or could not use."""
    if config.data.name == SURFACES and config.backbone != "none":
        raise InputError(
            "The model for tables of spectra has its own network, and takes no backbone. Leave out "
            f"backbone={config.backbone}, or use --config folder to train it on cubes."
        )
    known = measures.MEASURES | measures.ALIGNED
    if not isinstance(lookup("measure", config.train.select, known), measures.Measure):
        raise InputError(
            f"train.select takes the name of a measure, not your own {config.train.select}. "
            f"Choose from: {', '.join(known)}."
        )
    return without_unused_backbone(config)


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


def _as_begun(config: Config, run: Run) -> Config:
    """A run goes on by the defaults that it began with, though they have changed since."""
    fields = config.flat()
    if kept := [f"{key}={old}" for key, old in run.kept.items() if fields[key] != old]:
        logger.warning("%s began in an earlier sissr, and keeps %s.", run.folder, ", ".join(kept))
    return config.changed({"computed_as": config.computed_as or run.config.computed_as} | run.kept)


def _provenance(data: CubeDataset | SurfaceDataset, start: Start) -> Provenance:
    code, digest = code_digests(data.config), start.digest
    if isinstance(data, SurfaceDataset):
        scenes = start.seen_with({"train": [], "validation": []})
        return Provenance(code, scenes, data.learnt_spectra(start.spectra), start.notice, digest)
    data.refuse_leaks()
    scenes = start.seen_with(data.learnt_scenes())
    return Provenance(code, scenes, start.spectra, start.notice, digest)


def _open_data(config: Config, run: Run | None) -> CubeDataset | SurfaceDataset:
    if (config.data.name == SURFACES) != (config.method == "surface"):
        raise InputError(
            "The method surface learns from tables of spectra, and all others from cubes. Use "
            "--config photo for tables, and --config folder for cubes."
        )
    return (SurfaceDataset if config.data.name == SURFACES else CubeDataset).from_config(
        config, run
    )


def _learner(data: CubeDataset | SurfaceDataset, start: Start) -> Trainer | Fitter:
    config = data.config
    as_trained = config.changed({"method": trained_as(config.method)})
    method = assemble(as_trained, np.size(data.camera.wavelengths))
    match data, method:
        case SurfaceDataset(), Surface():
            return Trainer(SurfaceFeed(data, method), method, config.train, start.variables)
        case CubeDataset(), Network():
            return Trainer(PatchFeed(data, method), method, config.train, start.variables)
        case CubeDataset(), Classical() if config.data.hold_out and not config.train.init_from:
            return Fitter(data, method)
    raise InputError(f"{config.method} is fitted anew, and needs its validation scenes.")
