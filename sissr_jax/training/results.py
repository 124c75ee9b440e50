"""The test results of finished runs, computed once and kept in each run's folder."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.atomic import replacing
from sissr_jax.files.models import load_model
from sissr_jax.files.runs import RECORD, Run
from sissr_jax.methods import BASELINES, TRAINED_AS
from sissr_jax.studies.analysis import Analysis, analyse
from sissr_jax.training.experiment import Experiment

FORMAT_VERSION = 2  # 1 has no stress tests.


class Result(NamedTuple):
    """The analysis of a run's best weights under one method."""

    run: Run
    method: str
    analysis: Analysis


def final_step(config: dict) -> int:
    """Returns the step at which a run of this config is finished."""
    return 1 if config["method"] in BASELINES else config["train"]["steps"]


def result(run: Run, method: str, *, trusted: bool = False) -> Result:
    """Returns the stored result of a finished run, or computes and stores it.

    With `trusted`, the caller vouches for the run's config, so that code which it names may run.
    """
    path = _path(run, method)
    if not path.exists():
        if trusted:
            model = load_model(run.folder, method=method, backbone=run.config["backbone"])
            experiment = Experiment.from_run(run, name=run.config["data"]["name"])
        else:
            model, experiment = load_model(run.folder), Experiment.from_run(run)
        analysis = analyse(model, experiment.protocol(), experiment.split("test"))
        with replacing(path) as partial:
            arrays = {k: v for k, v in vars(analysis).items() if v is not None}
            np.savez_compressed(partial, format_version=FORMAT_VERSION, **arrays)
    with np.load(path) as file:
        arrays = dict(file)
    if arrays.pop("format_version") > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer sissr. Upgrade to open it.")
    return Result(run, method, Analysis(**arrays))


def collect(folder: Path) -> tuple[list[Result], list[Run]]:
    """Returns the results of a run, or of all runs below a folder, and the unfinished runs."""
    runs = [Run.open(path.parent) for path in sorted(folder.glob(f"**/{RECORD}"))]
    results, unfinished = [], []
    for run in runs:
        own = run.config["method"]
        if run.saved_step() != final_step(run.config) and not _path(run, own).exists():
            unfinished.append(run)
            continue
        others = [method for method in TRAINED_AS if method != own and _path(run, method).exists()]
        results += [result(run, method) for method in (own, *others)]
    if not results:
        raise InputError(
            f"{folder} holds no finished run. Name the workdir of a sweep or training."
        )
    return results, unfinished


def _path(run: Run, method: str) -> Path:
    return run.folder / "results" / f"{method.rpartition(':')[2]}.npz"
