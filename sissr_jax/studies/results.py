"""The results of finished runs, computed once and kept in each run's folder."""

import contextlib
import dataclasses
import errno
import gc
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np

from sissr_jax.backbones.counting import multiply_accumulates
from sissr_jax.errors import InputError, cause_of, needing_memory
from sissr_jax.evaluation.scoring import EvalSetup, Predictor
from sissr_jax.files.atomic import WriteError
from sissr_jax.models import Model
from sissr_jax.registry import without_folders
from sissr_jax.runs.divergence import describe_divergence
from sissr_jax.runs.run import RECORD, Run
from sissr_jax.studies.analysis import analyse
from sissr_jax.studies.cost import SIDE, Cost, parameters_of
from sissr_jax.studies.result_files import (
    Origin,
    Result,
    find_result,
    result_path,
    score_name,
    scored_methods,
    write_result,
)
from sissr_jax.studies.trust import Trusted

logger = logging.getLogger(__name__)
_NOTHING = Trusted()
_KEPT_PROGRAMS = 8
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


class Scorer:
    """Finds results, or computes and stores them. Seeds share one compilation."""

    def __init__(self, split: str = "test") -> None:
        self.split = split
        self._compiled: dict[str, tuple[Predictor, int]] = {}
        self._backbone = ""

    @needing_memory("Score smaller scenes, or free memory that other programs hold.")
    def result(
        self, run: Run, method: str, trusted: Trusted = _NOTHING, measures: Sequence[str] = ()
    ) -> Result:
        """Returns the result of a finished run, with these measures and the default ones."""
        stored = find_result(run, method, self.split)
        if stored and all(stored.per_scene(name) is not None for name in measures):
            return stored
        path = result_path(run, method, self.split)
        is_outdated = not stored and path.exists()
        try:
            result = self._compute(run, method, trusted, measures, stored)
        except InputError as error:
            if is_outdated:
                raise InputError(f"{path} is damaged or stale. {error}") from error
            raise
        is_stored = store(result)  # Read back, it leaves its images on disk.
        if is_outdated:
            logger.warning("%s was damaged or stale, and has been computed again.", path)
        return (find_result(run, method, self.split) if is_stored else None) or result

    def _compute(
        self,
        run: Run,
        method: str,
        trusted: Trusted,
        measures: Sequence[str],
        stored: Result | None,
    ) -> Result:
        model, dataset = trusted.open(run, method)
        scenes, setup = dataset.split(self.split), EvalSetup.of(dataset)
        predictor, macs = self._compile(model, setup)
        result = stored
        if not result or (result.cubes, result.scenes) != (scenes.digest, scenes.names):
            intervals = setup.interval_names(model.method)
            analysis, seconds = analyse(setup, predictor, model.variables, scenes, intervals)
            cost = Cost(parameters_of(model), macs, seconds, jax.devices()[0].device_kind)
            origin = Origin.of(run, method, self.split)
            result = Result(run, origin, analysis, scenes.digest, scenes.names, cost)
        if missing := [name for name in measures if result.per_scene(name) is None]:
            more = setup.score(predictor, model.variables, scenes, missing)
            result.analysis.scores.update({score_name(name): more[name][:, 0] for name in missing})
        return result

    def _compile(self, model: Model, setup: EvalSetup) -> tuple[Predictor, int]:
        """Returns the compiled method and its multiply-accumulates, which all seeds share."""
        camera = [np.asarray(part).tolist() for part in setup.dataset.camera]
        key = repr((camera, dataclasses.replace(model.config, seed=0), model.provenance.code))
        if key not in self._compiled:
            if model.config.backbone != self._backbone or len(self._compiled) == _KEPT_PROGRAMS:
                self._compiled, self._backbone = {}, model.config.backbone
                gc.collect()  # Programs are large, and are held by reference cycles.
            macs = multiply_accumulates(model.apply, model.variables, SIDE, model.camera.channels)
            self._compiled[key] = setup.compile(model.method), macs
        return self._compiled[key]


def store(result: Result) -> bool:
    """Writes a result to its run's folder, and returns False if that is read-only."""
    try:
        write_result(result)
    except WriteError as error:
        if error.errno not in _READ_ONLY:
            raise
        logger.info("%s is read-only, so its result is not stored.", result.run.folder)
        return False
    return True


def collect(
    folder: Path, split: str = "test", trusted: Trusted = _NOTHING, measures: Sequence[str] = ()
) -> tuple[list[Result], dict[Path, str]]:
    """Returns the results of a run, or of all below a folder, and why any run is left out.

    A run that cannot be scored stops no other. Its error is raised only if there is no result.
    """
    scorer, results = Scorer(split), list[Result]()
    left_out, errors = dict[Path, str](), list[Exception]()

    @contextlib.contextmanager
    def leaving_out(place: Path, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A custom backbone or data set may raise anything.
            left_out.setdefault(place, f"{what}: {cause_of(error).removesuffix('.')}")
            errors.append(error)
            del errors[1:]  # Their frames would hold on to arrays.

    for place in (record.parent for record in sorted(folder.glob(f"**/{RECORD}"))):
        with leaving_out(place, "cannot be opened"):
            run = Run.open(place)
            if why := why_unscored(run, split):
                left_out[place] = why
                continue
            for method in scored_methods(run):
                with leaving_out(place, f"cannot be scored as {without_folders(method)}"):
                    results.append(scorer.result(run, method, trusted, measures))
    if results:
        return results, left_out
    if errors:
        raise errors[0]
    reasons = "".join(f" ({path.name} {why})" for path, why in list(left_out.items())[:1])
    raise InputError(
        f"{folder} holds no finished run with {split} scenes{reasons}. Pass the workdir of a "
        "sweep or training."
    )


def why_unscored(run: Run, split: str) -> str:
    """Returns why a run gets no result, or an empty string."""
    reached = run.saved_step()
    if reached != run.final_step and not find_result(run, run.config.method, split):
        if divergence := describe_divergence(run.folder):
            return divergence
        return f"is unfinished, at step {reached or 0} of {run.final_step}"
    if split == "validation" and not run.config.data.hold_out:
        return "was trained on its validation scenes"
    return ""
