"""Runs the grid of a config, each cell in a run folder of its own."""

import contextlib
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax

from sissr_jax.config import Config
from sissr_jax.config_files import Settings, build_config, find_config, parse_config
from sissr_jax.errors import InputError
from sissr_jax.evaluation.experiment import Experiment
from sissr_jax.methods import trained_as
from sissr_jax.studies.results import Result, result
from sissr_jax.training.loop import train_seeds

logger = logging.getLogger(__name__)
_AXES = ("backbone", "method", "scenario")


class Job(NamedTuple):
    """One training, and the methods to score its weights with."""

    name: str
    config: Config
    methods: list[str]


def plan(spec: str, settings: Settings, seeds: Sequence[int] = ()) -> list[Job]:
    """Returns the trainings that a config's `get_grid` needs, in a fixed order.

    A setting holds for every cell, so one that names an axis of the grid collapses that axis.
    """
    module, given = find_config(spec)
    if not hasattr(module, "get_grid"):
        raise InputError(
            f"{spec} has no grid. Define get_grid(), which returns a list of settings."
        )
    jobs: dict[str, Job] = {}
    for seed in [{"seed": seed} for seed in seeds] or [{}]:
        for cell in module.get_grid():
            chosen = cell | given | dict(settings) | seed
            method = build_config(module, chosen).method
            if trained_as(method) != method:
                chosen |= {"method": trained_as(method)}
            config = parse_config(build_config(module, chosen))
            fields = config.flat()
            words = [fields[axis] for axis in _AXES if fields[axis] != "none"]
            words += [f"{k}={chosen[k]}" for k in cell if k not in (*_AXES, "seed")]
            name = re.sub(r"[^\w.=+-]+", "_", "-".join([*words, f"seed{config.seed}"]))
            job = jobs.setdefault(name, Job(name, config, []))
            if job.config != config:
                raise InputError(
                    f"Two cells of the grid would share the folder {name}. Rename one."
                )
            if method not in job.methods:
                job.methods.append(method)
    return list(jobs.values())


def complete(job: Job, workdir: Path) -> list[Result]:
    """Trains and scores one job, as far as that is not done."""
    (run,) = train_seeds(job.config, {workdir / job.name: job.config.seed})
    return [result(run, method, trusted=True) for method in job.methods]


def sweep(jobs: Sequence[Job], workdir: Path, together: bool | None = None) -> dict[str, str]:
    """Trains and scores whatever is not done yet. Returns the error of each job that failed.

    With `together`, jobs that differ only in their seed train in one `vmap`. That is the default
    for narrowed networks on an accelerator.
    """
    if jobs:  # Missing data would fail every job, and is said once.
        Experiment.from_config(jobs[0].config)
    failures = {}
    for number, job in enumerate(jobs, start=1):
        logger.info("Run %d of %d: %s", number, len(jobs), job.name)
        small = job.config.budget != "paper" and jax.default_backend() != "cpu"
        twins = [other for other in jobs[number - 1 :] if _cell(other) == _cell(job)]
        try:
            if len(twins) > 1 and (small if together is None else together):
                # A seed that diverges must fail alone, which it does when the others go in turn.
                with contextlib.suppress(FloatingPointError):
                    train_seeds(job.config, {workdir / t.name: t.config.seed for t in twins})
            complete(job, workdir)
        except Exception as error:
            expected = isinstance(error, InputError | FloatingPointError | OSError)
            logger.error("%s failed: %s", job.name, error, exc_info=not expected)
            failures[job.name] = str(error)
        jax.clear_caches()
    return failures


def _cell(job: Job) -> Config:
    return job.config.changed({"seed": 0})
