"""A config brought to life: its data, its camera and its way of scoring."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from sissr_jax.errors import InputError, unknown
from sissr_jax.files.colour_tables import load_conditions
from sissr_jax.files.cube import Cube
from sissr_jax.files.runs import RECORD, Run
from sissr_jax.physics.bands import describe, same_bands
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.scenarios import MEASURED, Scenario
from sissr_jax.registry import names_code
from sissr_jax.studies.evaluation import Protocol
from sissr_jax.studies.statistics import Statistics, statistics
from sissr_jax.training.cameras import camera_for
from sissr_jax.training.configs import flatten
from sissr_jax.training.data import Split, prepare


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
        return experiment

    @property
    def digest(self) -> str:
        """Identifies the cubes by their content."""
        return self.builder.info.metadata["digest"]

    def split(self, name: str) -> Split:
        """Returns the cubes of `train`, `validation` or `test`."""
        if name not in self.builder.info.splits:
            raise unknown("split", name, self.builder.info.splits)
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
        # The cubes may have moved; they are compared by content.
        changed = [
            f"{key} was {old.get(key)!r} and is now {new.get(key)!r}"
            for key in sorted((old.keys() | new.keys()) - {"data.source", "data.download"})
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
