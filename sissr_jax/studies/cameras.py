"""The scores of finished runs with each of several cameras."""

import dataclasses
import hashlib
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sissr_jax.data.cameras import named_cameras, settings_for_other
from sissr_jax.errors import cause_of
from sissr_jax.evaluation.cases import PLAIN
from sissr_jax.evaluation.scoring import EvalSetup
from sissr_jax.physics.camera import Camera
from sissr_jax.runs.camera_sets import Cameras, CameraSet
from sissr_jax.studies.result_files import Result, score_name
from sissr_jax.studies.results import store
from sissr_jax.studies.trust import Trusted

logger = logging.getLogger(__name__)
OWN = ""
"""Stands for the cameras that a run with several has held out."""


class CameraScores(NamedTuple):
    """The split of the training that used a camera, or `unseen`, and each measure by scene."""

    split: str
    scores: dict[str, np.ndarray]


ByCamera = dict[str, dict[str, CameraScores]]
"""The scores by the source of the cameras, such as a table, and then by camera."""


def score_cameras(
    results: Sequence[Result],
    sources: Sequence[str],
    channels: str,
    measures: Sequence[str],
    trusted: Trusted,
) -> dict[Result, ByCamera]:
    """Scores results with the cameras of each source, unless they have those scores already.

    A run that cannot take the cameras gets a warning. That is an error only if no run can.
    """
    found: dict[Result, ByCamera] = {result: {} for result in results}
    for source in sources or [OWN]:
        errors = {}
        for result in results:
            try:
                if source != OWN or result.run.several:
                    found[result][source] = _scored(result, source, channels, measures, trusted)
            except Exception as error:  # A custom backbone may raise anything.
                errors[result] = error
        if source != OWN and len(errors) == len(results):
            raise errors[results[0]]
        for result, failure in errors.items():
            logger.warning("%s is not scored by camera: %s", result.run.folder, cause_of(failure))
    return found


def _scored(
    result: Result, source: str, channels: str, measures: Sequence[str], trusted: Trusted
) -> dict[str, CameraScores]:
    run, stored = result.run, result.analysis.by_camera
    if source == OWN:
        cameras = {name: run.several.cameras[name] for name in run.several.default_names}
    else:
        settings = settings_for_other(source, run.config.camera, run.camera, bool(run.several))
        settings = dataclasses.replace(settings, channels=channels or settings.channels)
        cameras = named_cameras(settings, run.camera.wavelengths, quiet=True)
    missing = {
        name: camera
        for name, camera in cameras.items()
        if any(_key(camera, measure) not in stored for measure in measures)
    }
    if missing:
        stored.update(_computed(result, missing, measures, trusted))
        store(result)
    own = None if run.several else run.camera
    return {
        name: CameraScores(
            run.provenance.split_of_camera(camera, own),
            {measure: stored[_key(camera, measure)] for measure in measures},
        )
        for name, camera in cameras.items()
    }


def _computed(
    result: Result, cameras: Cameras, measures: Sequence[str], trusted: Trusted
) -> dict[str, np.ndarray]:
    model, dataset = trusted.open(result.run, result.method, cameras)
    dataset = dataclasses.replace(dataset, several=CameraSet(cameras))  # One counts as several too.
    setup, scenes = EvalSetup.of(dataset), dataset.split(result.origin.split)
    cases = [PLAIN._replace(camera=name) for name in cameras]
    logger.info("Scoring %s by camera", result.run.folder)
    scores = setup.score(setup.compile(model.method), model.variables, scenes, measures, cases)
    return {
        _key(camera, measure): scores[measure][:, column]
        for column, camera in enumerate(cameras.values())
        for measure in measures
    }


def _key(camera: Camera, measure: str) -> str:
    digest = hashlib.sha256(np.asarray(camera.response, np.float32).tobytes()).hexdigest()
    return f"{score_name(measure)}-{digest[:16]}"
