"""Synthetic runs for reports. Each has a record and a result, but no weights."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from sissr_jax import measures
from sissr_jax.config import Config
from sissr_jax.runs.run import Run
from sissr_jax.studies.cost import Cost
from sissr_jax.studies.result_files import Origin, Result, write_result
from sissr_jax.studies.results import collect

SCENES = np.array([0.0, 3, 9, 4, 1, 6])


@pytest.fixture(scope="session")
def made_up(camera):
    """Returns a function from a folder, each scene's errors and some settings to a result."""
    (stored,), _ = collect(Path(__file__).parents[1] / "stored/0.2.0/finished")

    def result(folder, errors=10 + SCENES, settings=(), **facts):
        config = Config().changed({"train.steps": 20, **dict(settings)})
        run = Run(Path(folder), config, **({"camera": camera, "data_digest": "cubes"} | facts))
        scores = np.stack([errors, errors / 100, errors / 2])
        over_gain = scores[..., None] * ([2, 1.2, 1, 1.3, 3] if config.method == "ssr" else [1] * 5)
        analysis = dataclasses.replace(
            stored.analysis,
            scores=dict(zip(measures.PAPER_MEASURES, scores, strict=True)) | {"psnr": 40 - errors},
            stress={"none": scores, "ramp": 2 * scores},
            over_gain=over_gain,
            over_exposure=over_gain,
            over_threshold=errors[:, None] * np.linspace(1, 0.8, 65),
            reference=np.tile(np.linspace(0.1, 0.5, 31), (3, 1)),
            estimates=np.full((5, 3, 31), 0.3),
        )
        origin, cost = Origin.of(run, config.method, "test"), Cost(1234, 5 * 10**9, 0.02, "cpu")
        return Result(run, origin, analysis, run.data_digest, list("abcdef"), cost)

    return result


@pytest.fixture(scope="session")
def store():
    """Returns a function that writes made-up results and their runs to their folders."""

    def write(*results):
        for result in results:
            result.run.create()
            write_result(result)

    return write
