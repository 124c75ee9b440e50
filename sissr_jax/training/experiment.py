"""A config brought to life: its data, its camera and its way of scoring."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.cube import Cube
from sissr_jax.files.lights import load_conditions
from sissr_jax.files.runs import RECORD, Run
from sissr_jax.physics.bands import describe, same_bands
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.scenarios import MEASURED, Scenario
from sissr_jax.registry import names_code
from sissr_jax.studies.calibration import sample_pair, score_camera
from sissr_jax.studies.evaluation import Protocol
from sissr_jax.studies.statistics import Statistics, statistics
from sissr_jax.training.cameras import camera_for
from sissr_jax.training.configs import flatten
from sissr_jax.training.data import Split, prepare

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Experiment:
    """A config, as plain data, with its prepared data set and its camera."""

    config: dict[str, Any]
    builder: Any
    camera: Camera

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Experiment":
        """Prepares the data, if that is not done, and makes the camera for its bands."""
        builder = prepare(config["data"], measured=config["scenario"] == MEASURED)
        return cls(config, builder, camera_for(config["camera"], builder))

    @classmethod
    def from_run(
        cls,
        run: Run,
        source: str | None = None,
        name: str | None = None,
        scenario: str | None = None,
    ) -> "Experiment":
        """Reopens the data of a run. A given source, name or scenario replaces the run's."""
        data = run.config["data"]
        if name is None and names_code(data["name"]):
            raise InputError(
                f"{run.folder} uses the data set {data['name']!r}, and opening a run never runs "
                "code that it names. If you trust that code, pass it as --data."
            )
        # Only the user's own word starts a download, never a stored config.
        chosen = {"name": name or data["name"], "source": source or data["source"]}
        config = run.config | {"scenario": scenario or run.config["scenario"]}
        measured = config["scenario"] == MEASURED
        builder = prepare(data | chosen | {"download": False}, measured=measured)
        experiment = cls(config, builder, run.camera)
        as_trained = not (source or name) and measured == (run.config["scenario"] == MEASURED)
        if as_trained and run.data_digest not in ("", experiment.digest):
            raise InputError(
                f"The cubes in {data['source'] or data['name']} are not those that {run.folder} "
                "was trained with. Name the ones to score with --source."
            )
        if not same_bands(builder.wavelengths, run.camera.wavelengths):
            raise InputError(f"These cubes have other bands than {run.folder}. Name matching ones.")
        if measured and run.config["scenario"] != MEASURED:
            cube, rgb = Split(builder, next(iter(builder.info.splits)))[0]
            misfit = score_camera(run.camera, *sample_pair(cube, np.asarray(rgb))).residual
            logger.warning(
                "This run learnt a simulated camera, which misses a measured image by %.1f%%. "
                "Beyond a few percent, train with scenario=measured instead.",
                100 * misfit,
            )
        return experiment

    @property
    def digest(self) -> str:
        """Identifies the cubes by their content."""
        return self.builder.info.metadata["digest"]

    def split(self, name: str) -> Split:
        """Returns the cubes of `train`, `validation` or `test`."""
        if name not in self.builder.info.splits:
            raise InputError(
                f"{self.builder.source} has no {name} scene. See docs/data.md on splits."
            )
        return Split(self.builder, name, self.camera, self.config["data"]["white_percentile"])

    def protocol(self) -> Protocol:
        """Returns how images are made and scored."""
        options = dict(self.config["evaluate"])
        conditions = load_conditions(self.camera.wavelengths)._replace(
            response=self.camera.response, floor=options.pop("floor")
        )
        sensor = Scenario(self.config["scenario"], **self.config["sensor"])
        return Protocol(self.camera, sensor, conditions, **options)

    def summary(self) -> str:
        """Counts the scenes, and describes the values of some training cubes as they are used."""
        counts = ", ".join(f"{len(self.split(s))} {s}" for s in ("train", "validation", "test"))
        scenes = self.split("train")
        sample = (scenes[i].spectra for i in range(0, len(scenes), -(-len(scenes) // 8)))
        found = np.array([statistics(Cube(cube)) for cube in sample])
        values = Statistics(found[:, 0].min(), found[:, 1].max(), *found[:, 2:].mean(axis=0))
        if values.maximum < 100 * (floor := self.config["evaluate"]["floor"]):
            raise InputError(
                f"The cubes reach only {values.maximum:.3g}, and MRAE leaves out all under "
                f"{floor}. Scale them with `sissr convert --divide`, or lower evaluate.floor."
            )
        bands = describe(self.camera.wavelengths)
        return f"{counts} scenes of {bands}\nValues in {len(found)} of them: {values}"

    def claim(self, folder: Path) -> Run:
        """Returns the run in a locked folder: a new one, or this experiment's own to resume."""
        if not (folder / RECORD).exists():
            run = Run(folder, self.config, self.camera, self.digest)
            run.create()
            return run

        run = Run.open(folder)
        old, new = flatten(run.config), flatten(self.config)
        # The cubes are compared by content, and a micro-batch changes only the rounding.
        free = {"data.source", "data.download", "train.micro_batch"}
        changed = [
            f"{key} was {old.get(key)!r} and is now {new.get(key)!r}"
            for key in sorted((old.keys() | new.keys()) - free)
            if old.get(key) != new.get(key)
        ]
        if not changed and run.data_digest != self.digest:
            changed = ["data.source has other cubes"]
        if not changed and not np.allclose(run.camera.response, self.camera.response, 1e-4, 1e-9):
            changed = ["camera.name has other curves"]
        if changed:
            raise InputError(
                f"{folder} holds a run with another config: {'; '.join(changed)}. "
                "Undo the change to resume it, or use a new workdir."
            )
        if old != new:
            run = run.with_config(self.config)
        return run
