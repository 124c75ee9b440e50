"""Scores a model on the scenes of a data set."""

import dataclasses
import itertools
import os
from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from sissr_jax import measures as measure_table
from sissr_jax.errors import InputError
from sissr_jax.evaluation.experiment import Experiment
from sissr_jax.evaluation.scoring import PerScene, evaluator, unmatched_share
from sissr_jax.evaluation.stress import stress_evaluator, stresses
from sissr_jax.files.runs import Run
from sissr_jax.models import Model, load_model


@dataclasses.dataclass(frozen=True)
class Scores:
    """What `evaluate` found.

    Attributes:
        per_scene: Each measure, with shape (scenes, cases).
        scenes: The name of each scene.
        axis: What the cases are: `gain`, `exposure` or `stress`.
        cases: The factors, or the names of the stresses.
        facts: What was scored, and how.
    """

    per_scene: PerScene
    scenes: list[str]
    axis: str
    cases: Sequence[float | str]
    facts: dict[str, object]

    def rows(self) -> list[dict[str, float | str]]:
        """Returns, for each case, the mean of each measure over the scenes."""
        means = {name: np.mean(values, axis=0) for name, values in self.per_scene.items()}
        return [
            {self.axis: case} | {name: float(values[i]) for name, values in means.items()}
            for i, case in enumerate(self.cases)
        ]

    def as_dict(self) -> dict[str, object]:
        """Returns what `sissr evaluate --json` prints."""
        units = {name: measure_table.get(name).unit for name in self.per_scene}
        scenes = {
            scene: {name: values[i].tolist() for name, values in self.per_scene.items()}
            for i, scene in enumerate(self.scenes)
        }
        return self.facts | {"units": units, "results": self.rows(), "scenes": scenes}


def evaluate(
    model: Model | str | os.PathLike[str],
    *,
    gains: Sequence[float] = (0.1, 0.5, 1.0, 2.0, 10.0),
    exposure: bool = False,
    stress: bool = False,
    measures: Sequence[str] = (),
    split: str = "test",
    scenario: str | None = None,
    data: str | None = None,
    source: str | None = None,
) -> Scores:
    """Scores a model, or a run's best weights. The arguments are those of `sissr evaluate`."""
    model = model if isinstance(model, Model) else load_model(model)
    if model.run is None:
        raise InputError("This model is not a run, so it names no scenes. Name a run's workdir.")
    experiment = Experiment.from_run(Run.open(model.run), source, data, scenario)
    rig, usual = experiment.rig, measure_table.USUAL
    names = measures or usual + (measure_table.USUAL_ALIGNED if rig.is_measured else ())
    wanted = list(experiment.builder.info.splits) if split == "all" else [split]
    splits = [experiment.split(name) for name in wanted]
    scenes = [name for part in splits for name in part.names]

    if stress:
        score = stress_evaluator(model.apply, rig, names)
    else:
        score = evaluator(model.apply, rig, gains, names=names, exposure=exposure)
    shots = tqdm(itertools.chain(*splits), total=len(scenes), leave=False, disable=None)
    facts: dict[str, object] = {"method": model.config.method, "scenario": rig.scenario.name}
    facts |= {"split": split, "step": model.step}
    if model.consistent:
        share = unmatched_share(model.apply, rig)(model.variables, itertools.chain(*splits))
        facts["unmatched"] = float(share["unmatched"].mean())
    axis = "stress" if stress else "exposure" if exposure else "gain"
    cases = stresses(rig) if stress else list(gains)
    return Scores(score(model.variables, shots), scenes, axis, cases, facts)
