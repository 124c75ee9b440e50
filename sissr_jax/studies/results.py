"""The test results of finished runs, computed once and kept in each run's folder."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.evaluation.reopening import reopen
from sissr_jax.files.atomic import replacing
from sissr_jax.files.runs import RECORD, Run
from sissr_jax.methods import WRAPPERS
from sissr_jax.models import load_model
from sissr_jax.studies.analysis import Analysis, analyse

logger = logging.getLogger(__name__)
FORMAT_VERSION = 2  # 1 has no stress tests.


class Result(NamedTuple):
    """The analysis of a run's best weights under one method."""

    run: Run
    method: str
    analysis: Analysis


def result(run: Run, method: str, *, trusted: bool = False) -> Result:
    """Returns the stored result of a finished run, or computes it if it is missing or damaged.

    With `trusted`, the caller vouches for the run's config, so that code which it names may run.
    """
    path = _path(run, method)
    damaged = path.exists()
    if damaged and (stored := _read(path)):
        return Result(run, method, stored)
    try:
        analysis = _compute(run, method, trusted)
    except InputError as error:
        if damaged:
            raise InputError(f"{path} is damaged, and cannot be computed anew: {error}") from error
        raise
    arrays = {k: np.asarray(v) for k, v in vars(analysis).items() if v is not None}
    with replacing(path) as partial:
        np.savez_compressed(partial, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)
    if damaged:
        logger.info("%s was damaged, and has been computed anew.", path)
    return Result(run, method, Analysis(**arrays))


def collect(folder: Path) -> tuple[list[Result], list[Run]]:
    """Returns the results of a run, or of all runs below a folder, and the unfinished runs."""
    runs = [Run.open(path.parent) for path in sorted(folder.glob(f"**/{RECORD}"))]
    results, unfinished = [], []
    for run in runs:
        own = run.config.method
        if run.saved_step() != run.final_step and not _path(run, own).exists():
            unfinished.append(run)
            continue
        others = [method for method in WRAPPERS if method != own and _path(run, method).exists()]
        results += [result(run, method) for method in (own, *others)]
    if not results:
        raise InputError(
            f"{folder} holds no finished run. Name the workdir of a sweep or training."
        )
    return results, unfinished


def _compute(run: Run, method: str, trusted: bool) -> Analysis:
    if trusted:
        model = load_model(run.folder, method=method, backbone=run.config.backbone)
        experiment = reopen(model, {"data.name": run.config.data.name})
    else:
        # The run's own method is not passed on, since that would vouch for code which it names.
        model = load_model(run.folder, method=None if method == run.config.method else method)
        experiment = reopen(model)
    return analyse(model, experiment.rig, experiment.split("test"))


def _read(path: Path) -> Analysis | None:
    """Returns None for a damaged file. The archive has a CRC of each array."""
    with path.open("rb") as file:
        try:
            arrays = dict(np.load(file))
            if arrays.pop("format_version") <= FORMAT_VERSION:
                return Analysis(**arrays)
        except Exception:  # zipfile, zlib and numpy share no type for damage.
            return None
    raise InputError(f"{path} was written by a newer sissr. Upgrade to open it.")


def _path(run: Run, method: str) -> Path:
    return run.folder / "results" / f"{method.rpartition(':')[2]}.npz"
