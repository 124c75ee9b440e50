"""Plans the grid of a config: one run, in a folder of its own, for each cell and seed."""

import collections
import hashlib
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import jax
import numpy as np

from sissr_jax.backbones import BACKBONES
from sissr_jax.code_in_memory import name_of
from sissr_jax.config import CODE_FIELDS, Config
from sissr_jax.config_files import Settings, build_config, find_config, parse_config
from sissr_jax.errors import InputError
from sissr_jax.methods import STANDALONE, WRAPPERS, trained_as
from sissr_jax.registry import lookup, names_code, without_folders
from sissr_jax.runs.run import Run
from sissr_jax.studies.result_files import Result, note_method
from sissr_jax.studies.results import Scorer
from sissr_jax.studies.trust import Trusted
from sissr_jax.training.loop import train_seeds

Grid = Settings | Sequence[Settings]
"""The values of each field, of which every combination is a cell, or the settings of each cell."""

_AXES = ("backbone", "method", "scenario")
_LONGEST_NAME = 100


class Job(NamedTuple):
    """One training, and the methods to score its weights with."""

    name: str
    config: Config
    methods: list[str]

    @property
    def cell(self) -> str:
        """The config without its seed, as text."""
        return repr(self.config.changed({"seed": 0}))


def plan_jobs(
    spec: str, settings: Settings, seeds: Sequence[int] = (), grid: Grid | None = None
) -> list[Job]:
    """Returns the trainings that a grid needs, in a fixed order.

    A setting overrides the config's own grid, and so collapses that axis. A given `grid` overrides
    the settings.
    """
    module, given = find_config(spec)
    given |= settings
    if grid is not None:
        cells = [(cell, given | cell) for cell in _cells(grid)]
    elif hasattr(module, "get_grid"):
        cells = [(cell, cell | given) for cell in _cells(module.get_grid())]
    else:
        cells = [({}, given)] if seeds else []
    if not cells:
        raise InputError(f"{spec} has no grid. Pass --grid or --seeds, or define get_grid() in it.")
    if seeds and grid is not None and any("seed" in cell for cell, _ in cells):
        raise InputError("Both the grid and --seeds give the seeds. Remove either.")
    jobs: dict[str, Job] = {}
    for seed in [{"seed": int(seed)} for seed in seeds] or [{}]:
        for cell, chosen in cells:
            new = _job(module, chosen | seed, [key for key in cell if key not in (*_AXES, "seed")])
            job = jobs.setdefault(repr(new.config), new)
            job.methods.extend(method for method in new.methods if method not in job.methods)
    return _with_distinct_names(list(jobs.values()))


def score_job(job: Job, run: Run, scorer: Scorer) -> list[Result]:
    """Returns the results of a job's finished run, and computes any that are missing."""
    for method in job.methods:
        note_method(run, method)
    return [scorer.result(run, method, Trusted.all_of(job.config)) for method in job.methods]


def complete(job: Job, workdir: Path, scorer: Scorer) -> list[Result]:
    """Trains and scores one job, skipping what is already done."""
    (run,) = train_seeds(job.config, {workdir / job.name: job.config.seed})
    return score_job(job, run, scorer)


def _cells(grid: Grid) -> list[dict[str, object]]:
    if isinstance(grid, Mapping):
        combinations = itertools.product(*map(_values, grid.values()))
        grid = [dict(zip(grid, values, strict=True)) for values in combinations]
    cells = list(grid) if isinstance(grid, Iterable) else []
    if not cells or not all(isinstance(cell, Mapping) for cell in cells):
        raise InputError(
            "The grid has no cells. Give each field one or more values, as in {'method': ['ssr', "
            "'sissr']}, or list the cells, as in [{'method': 'ssr'}, {'method': 'sissr'}]."
        )
    return [{key: _plain(key, value) for key, value in cell.items()} for cell in cells]


def _values(axis: object) -> list[object]:
    """Returns the values of one field, in an order that all machines agree on."""
    if isinstance(axis, str) or not isinstance(axis, Iterable):
        return [axis]
    return sorted(axis, key=repr) if isinstance(axis, set | frozenset) else list(axis)


def _plain(key: str, value: object) -> object:
    if key in CODE_FIELDS and callable(value):
        return name_of(value)
    return value.tolist() if isinstance(value, np.generic | np.ndarray | jax.Array) else value


def _job(module: ModuleType, chosen: dict[str, object], varied: list[str]) -> Job:
    defaults = Config().flat()
    for key, value in chosen.items():
        takes_one = key in _AXES or isinstance(defaults.get(key), int | float)
        if takes_one and isinstance(value, list | tuple):
            raise InputError(
                f"{key} takes one value in a cell. To sweep it, pass grid={{{key!r}: {value!r}}}."
            )
    method = build_config(module, chosen).method
    if trained_as(method) != method:
        chosen = chosen | {"method": trained_as(method)}
    config = parse_config(build_config(module, chosen))
    fields = config.flat()
    for axis, table in {"method": WRAPPERS | STANDALONE, "backbone": BACKBONES}.items():
        if fields[axis] != "none" and not names_code(fields[axis]):
            lookup(axis, fields[axis], table)  # A misspelt name is refused before any training.
    words = [without_folders(fields[axis]) for axis in _AXES if fields[axis] != "none"]
    words += [f"{key}={without_folders(chosen[key])}" for key in varied]
    return Job(re.sub(r"[^\w.=+-]+", "_", "-".join(words)), config, [method])


def _with_distinct_names(jobs: list[Job]) -> list[Job]:
    """Adds the seed, and a digest of the cell to a name that is too long or that another has."""
    cells = collections.defaultdict(set)
    for job in jobs:  # Some file systems ignore letter case.
        cells[job.name.lower()].add(job.cell)
    named = []
    for job in jobs:
        name = job.name
        if len(cells[name.lower()]) > 1 or len(name) > _LONGEST_NAME:
            name = f"{name[:_LONGEST_NAME]}-{hashlib.sha256(job.cell.encode()).hexdigest()[:6]}"
        named.append(job._replace(name=f"{name}-seed{job.config.seed}"))
    return named
