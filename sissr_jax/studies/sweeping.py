"""Trains and scores a grid, one cell at a time with all its seeds."""

import contextlib
import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax

from sissr_jax.config_files import Settings
from sissr_jax.data.loading import open_dataset
from sissr_jax.errors import DivergenceError, InputError
from sissr_jax.files.atomic import refuse_url
from sissr_jax.runs.run import RECORD, Run
from sissr_jax.studies.grid import Grid, Job, complete, plan_jobs, score_job
from sissr_jax.studies.results import Scorer
from sissr_jax.training.loop import train_seeds

logger = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """One run of a sweep: its folder, the methods that it is scored as, and why it failed."""

    folder: Path
    methods: list[str]
    error: Exception | None = None


def sweep(
    config: str | os.PathLike[str],
    workdir: str | os.PathLike[str],
    settings: Settings | None = None,
    *,
    seeds: Iterable[int] = (),
    grid: Grid | None = None,
    together: bool | None = None,
    count: int = 1,
    index: int = 0,
    dry_run: bool = False,
) -> list[Outcome]:
    """Trains and scores every run of a grid that is not finished. A failed run stops no other.

    Args:
        config: A config's name or file, perhaps with settings, as in `demo:scenario=real`.
        workdir: The folder that gets a run for each cell and seed.
        settings: Values for all cells, such as `{"train.steps": 500}`.
        seeds: Each cell is trained once for each.
        grid: The values of each field, such as `{"train.learning_rate": [1e-3, 3e-3]}`, of which
            every combination is a cell. A list gives the settings of each cell instead. By default,
            the config's `get_grid()`.
        together: Whether a cell's seeds train in one `vmap`. By default they do for narrowed
            networks on an accelerator.
        count: The number of machines that share the grid.
        index: Which of them this is, from 0.
        dry_run: Whether only to list the runs.
    """
    if not isinstance(config, str | os.PathLike):
        raise InputError("A sweep takes a config's name or file. Pass your changes as settings.")
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        raise InputError(f"seeds takes a list, such as [0, 1, 2], not {seeds!r}.")
    if not 0 <= index < count:
        raise InputError(f"--index must be from 0 to --count minus 1, not {index} of {count}.")
    folder = Path(workdir).expanduser()
    refuse_url(folder)
    jobs = plan_jobs(os.fspath(config), settings or {}, list(seeds), grid)[index::count]
    jobs = _with_existing_names(jobs, folder)
    errors = {} if dry_run else _run(jobs, folder, together)
    return [Outcome(folder / job.name, job.methods, errors.get(job.name)) for job in jobs]


def _with_existing_names(jobs: list[Job], workdir: Path) -> list[Job]:
    """Gives each job the name of its run, if that is in the workdir under another name."""
    names, others = {job.name for job in jobs}, []
    for record in sorted(workdir.glob(f"*/{RECORD}")):
        with contextlib.suppress(InputError):
            others += [] if record.parent.name in names else [Run.open(record.parent)]
    placed = []
    for job in jobs:
        same = [run for run in others if run.config == job.config.changed(run.kept)]
        is_elsewhere = same and not (workdir / job.name).exists()
        placed.append(job._replace(name=same[0].folder.name) if is_elsewhere else job)
    return placed


def _run(jobs: Sequence[Job], workdir: Path, together: bool | None) -> dict[str, Exception]:
    if jobs:  # Missing data would fail every job, so it is reported once.
        open_dataset(jobs[0].config)
    cells: dict[str, list[Job]] = {}
    for job in jobs:
        cells.setdefault(job.cell, []).append(job)
    scorer, errors, backbone = Scorer(), dict[str, Exception](), None
    for number, seeds in enumerate(cells.values(), start=1):
        logger.info("Cell %d of %d: %s", number, len(cells), ", ".join(job.name for job in seeds))
        config = seeds[0].config
        if backbone not in (None, config.backbone):
            jax.clear_caches()  # The last network's programs are no longer needed.
        backbone = config.backbone
        is_small = config.budget != "paper" and jax.default_backend() != "cpu"
        errors |= _run_cell(seeds, workdir, is_small if together is None else together, scorer)
    return errors


def _run_cell(
    seeds: Sequence[Job], workdir: Path, together: bool, scorer: Scorer
) -> dict[str, Exception]:
    runs, errors = [], {}
    if len(seeds) > 1:
        # If a seed fails, each is retried alone below, which reports it and finishes the others.
        with contextlib.suppress(Exception):
            folders = {workdir / job.name: job.config.seed for job in seeds}
            runs = train_seeds(seeds[0].config, folders, together)
    for place, job in enumerate(seeds):
        try:
            if runs:
                score_job(job, runs[place], scorer)
            else:
                complete(job, workdir, scorer)
        except Exception as error:
            expected = isinstance(error, InputError | DivergenceError | OSError)
            logger.error("%s failed: %s", job.name, error, exc_info=not expected)
            errors[job.name] = error.with_traceback(None)  # Its frames would hold on to arrays.
    return errors
