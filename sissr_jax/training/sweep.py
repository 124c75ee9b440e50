"""Runs the grid of a config, each cell in a run folder of its own."""

import contextlib
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
from ml_collections import ConfigDict

from sissr_jax.errors import InputError
from sissr_jax.methods import TRAINED_AS
from sissr_jax.training.configs import as_plain, build_config, find_config, flatten
from sissr_jax.training.experiment import Experiment
from sissr_jax.training.loop import train, train_seeds
from sissr_jax.training.results import Result, result

logger = logging.getLogger(__name__)
_AXES = ("backbone", "method", "scenario")


class Job(NamedTuple):
    """One training, and the methods to score its weights with."""

    name: str
    config: ConfigDict
    methods: list[str]


def plan(spec: str, settings: Mapping[str, Any], seeds: Sequence[int] = ()) -> list[Job]:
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
            config = build_config(module, chosen)
            method = config.method
            if method in TRAINED_AS:
                config = build_config(module, chosen | {"method": TRAINED_AS[method]})
            fields = flatten(config.to_dict())
            words = [fields[axis] for axis in _AXES if fields[axis] != "none"]
            words += [f"{k}={chosen[k]}" for k in cell if k not in (*_AXES, "seed")]
            name = re.sub(r"[^\w.=+-]+", "_", "-".join([*words, f"seed{config.seed}"]))
            job = jobs.setdefault(name, Job(name, config, []))
            if as_plain(job.config) != as_plain(config):
                raise InputError(
                    f"Two cells of the grid would share the folder {name}. Rename one."
                )
            if method not in job.methods:
                job.methods.append(method)
    return list(jobs.values())


def complete(job: Job, workdir: Path) -> list[Result]:
    """Trains and scores one job, as far as that is not done."""
    run = train(job.config, workdir / job.name)
    return [result(run, method, trusted=True) for method in job.methods]


def sweep(jobs: Sequence[Job], workdir: Path, together: bool | None = None) -> dict[str, str]:
    """Trains and scores whatever is not done yet. Returns the error of each job that failed.

    With `together`, jobs that differ only in their seed train in one `vmap`. That is the default
    for narrowed networks on an accelerator.
    """
    if jobs:  # Missing data would fail every job, and is said once.
        Experiment.from_config(as_plain(jobs[0].config))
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


def _cell(job: Job) -> dict[str, Any]:
    return as_plain(job.config) | {"seed": None}
