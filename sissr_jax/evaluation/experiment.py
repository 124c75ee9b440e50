"""A config brought to life: its data, its camera and its way of scoring."""

import dataclasses
import functools
import logging
from typing import TYPE_CHECKING, Self

import numpy as np

from sissr_jax.config import Config
from sissr_jax.data.cameras import camera_for
from sissr_jax.data.sets import SPLITS, Split, prepare
from sissr_jax.errors import InputError
from sissr_jax.evaluation.scoring import Rig
from sissr_jax.files.cube import Cube
from sissr_jax.files.lights import load_conditions
from sissr_jax.files.runs import Run
from sissr_jax.files.statistics import Statistics, statistics
from sissr_jax.physics.bands import describe, same_bands
from sissr_jax.physics.calibration import sample_pair, score_camera
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.scenarios import MEASURED, Scenario
from sissr_jax.registry import names_code

if TYPE_CHECKING:
    from sissr_jax.data_builders.base import CubeBuilder

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Experiment:
    """A config with its prepared data set and its camera."""

    config: Config
    builder: "CubeBuilder"
    camera: Camera

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Prepares the data, if that is not done, and makes the camera for its bands."""
        builder = prepare(config.data, measured=config.scenario == MEASURED)
        return cls(config, builder, camera_for(config.camera, Split(builder, "train")))

    @classmethod
    def from_run(
        cls,
        run: Run,
        source: str | None = None,
        name: str | None = None,
        scenario: str | None = None,
    ) -> Self:
        """Reopens the data of a run. A given source, name or scenario replaces the run's."""
        data = run.config.data
        if name is None and names_code(data.name):
            raise InputError(
                f"{run.folder} uses the data set {data.name!r}, and opening a run never runs "
                "code that it names. If you trust that code, pass it as --data."
            )
        chosen = {"data.name": name, "data.source": source, "scenario": scenario}
        # Only the user's own word starts a download, never a stored config.
        changes = {key: value for key, value in chosen.items() if value} | {"data.download": False}
        config = run.config.changed(changes)
        measured, was_measured = config.scenario == MEASURED, run.config.scenario == MEASURED
        experiment = cls(config, prepare(config.data, measured=measured), run.camera)
        as_trained = not (source or name) and measured == was_measured
        if as_trained and run.data_digest not in ("", experiment.digest):
            raise InputError(
                f"The cubes in {data.source or data.name} are not those that {run.folder} "
                "was trained with. Name the ones to score with --source."
            )
        if not same_bands(experiment.builder.wavelengths, run.camera.wavelengths):
            raise InputError(f"These cubes have other bands than {run.folder}. Name matching ones.")
        if measured and not was_measured:
            experiment._warn_of_the_misfit()
        return experiment

    @property
    def digest(self) -> str:
        """Identifies the cubes by their content."""
        return self.builder.info.metadata["digest"]

    def split(self, name: str) -> Split:
        """Returns the cubes of `train`, `validation` or `test`."""
        if name not in self.builder.info.splits:
            raise InputError(f"{self.builder.source} has no {name} scene. See docs/data.md.")
        return Split(self.builder, name, self.camera, self.config.data.white_percentile)

    @functools.cached_property
    def rig(self) -> Rig:
        """How images are made and scored."""
        options = self.config.evaluate
        conditions = load_conditions(self.camera.wavelengths)
        conditions = conditions._replace(response=self.camera.response, floor=options.floor)
        sensor = Scenario(self.config.scenario, **vars(self.config.sensor))
        return Rig(self.camera, sensor, conditions, options.noise_seed, options.pixels_at_once)

    def summary(self) -> str:
        """Counts the scenes, and describes the values of some training cubes as they are used."""
        counts = ", ".join(f"{len(self.split(name))} {name}" for name in SPLITS)
        found = np.array([statistics(Cube(cube)) for cube, _ in self.split("train").spaced(8)])
        values = Statistics(found[:, 0].min(), found[:, 1].max(), *found[:, 2:].mean(axis=0))
        if values.maximum < 100 * (floor := self.config.evaluate.floor):
            raise InputError(
                f"The cubes reach only {values.maximum:.3g}, and MRAE leaves out all under "
                f"{floor}. Scale them with `sissr convert --divide`, or lower evaluate.floor."
            )
        bands = describe(self.camera.wavelengths)
        return f"{counts} scenes of {bands}\nValues in {len(found)} of them: {values}"

    def _warn_of_the_misfit(self) -> None:
        cube, rgb = Split(self.builder, next(iter(self.builder.info.splits)))[0]
        misfit = score_camera(self.camera, *sample_pair(cube, np.asarray(rgb))).residual
        logger.warning(
            "This run learnt a simulated camera, which misses a measured image by %.1f%%. "
            "Beyond a few percent, train with scenario=measured instead.",
            100 * misfit,
        )
