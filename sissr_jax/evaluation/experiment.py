"""A config brought to life: its data, its camera and its way of scoring."""

import dataclasses
import functools
import logging
from typing import TYPE_CHECKING, Self

import numpy as np

from sissr_jax.config import Config
from sissr_jax.data.cameras import camera_for
from sissr_jax.data.fingerprints import find_twins
from sissr_jax.data.sets import SPLITS, Split, prepare
from sissr_jax.errors import InputError, unknown
from sissr_jax.evaluation.protocols import PROTOCOLS
from sissr_jax.evaluation.scoring import Rig
from sissr_jax.files.cube import Cube
from sissr_jax.files.lights import load_conditions
from sissr_jax.files.statistics import Statistics, statistics
from sissr_jax.physics.bands import describe
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.scenarios import MEASURED, Scenario

if TYPE_CHECKING:
    from sissr_jax.data_builders.base import CubeBuilder

logger = logging.getLogger(__name__)
Seen = dict[str, list[str]]
"""The fingerprints of a model's `train` and `validation` scenes."""


@dataclasses.dataclass(frozen=True, eq=False)
class Experiment:
    """A config with its prepared data set and its camera.

    Attributes:
        seen: The scenes that the model to be scored has learnt from. `split` leaves them out of
            any later split.
    """

    config: Config
    builder: "CubeBuilder"
    camera: Camera
    seen: Seen = dataclasses.field(default_factory=dict)

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Prepares the data, if that is not done, and makes the camera for its bands."""
        builder = prepare(config.data, measured=config.scenario == MEASURED)
        return cls(config, builder, camera_for(config.camera, Split.of(builder, "train")))

    @property
    def digest(self) -> str:
        """Identifies the cubes by their content."""
        return self.builder.info.metadata["digest"]

    @functools.cached_property
    def rig(self) -> Rig:
        """How images are made and scored."""
        options = self.config.evaluate
        if options.protocol not in PROTOCOLS:
            raise unknown("protocol", options.protocol, PROTOCOLS)
        protocol = PROTOCOLS[options.protocol]
        conditions = load_conditions(self.camera.wavelengths)._replace(
            response=self.camera.response, floor=options.floor if protocol.has_floor else 0.0
        )
        sensor = Scenario(self.config.scenario, **vars(self.config.sensor))
        noise_seed, at_once = options.noise_seed, options.pixels_at_once
        return Rig(self.camera, sensor, conditions, protocol, noise_seed, at_once)

    def split(self, name: str) -> Split:
        """Returns the scenes of `train`, `validation`, `test` or `all`."""
        scenes = self._whole_split(name)
        if not scenes:
            where = self.builder.source or self.config.data.name
            raise InputError(
                f"{where} has no {name} scene. See docs/data.md on splits, or score every scene "
                "with --split all."
            )
        earlier = SPLITS[: SPLITS.index(name)] if name in SPLITS else ()
        known = [own for split in earlier for own in self.seen.get(split, [])]
        if not known:
            return scenes
        twins = find_twins(scenes.fingerprints, known)
        seen = [own for own, twin in zip(scenes.names, twins, strict=True) if twin is not None]
        if len(seen) == len(scenes):
            raise InputError(
                f"The model was trained or chosen on all {name} scenes here ({_some(seen)}). Name "
                "other cubes, or ask for these with --split all."
            )
        if seen:
            logger.warning("Left out, as the model was trained or chosen on them: %s.", _some(seen))
        return scenes.only(i for i, twin in enumerate(twins) if twin is None)

    def learnt_scenes(self) -> Seen:
        """Returns what a training on this data has seen."""
        return {name: self._whole_split(name).fingerprints for name in ("train", "validation")}

    def refuse_leaks(self) -> None:
        """Refuses a data set that has a training scene again in another split."""
        train = self._whole_split("train")
        for other in map(self._whole_split, ("validation", "test")):
            twins = find_twins(other.fingerprints, train.fingerprints)
            for name, place, twin in zip(other.names, other.places, twins, strict=True):
                if twin is not None:
                    raise InputError(
                        f"The {place.split} scene {name} is the same as the training scene "
                        f"{train.names[twin]}. Remove one, or name it in data.skip."
                    )

    def summary(self) -> str:
        """Counts the scenes, and describes the values of some training cubes as they are used."""
        names = SPLITS if self.config.data.hold_out else ("train", "test")
        counts = ", ".join(f"{len(self.split(name))} {name}" for name in names)
        found = np.array([statistics(Cube(cube)) for cube, _ in self.split("train").spaced(8)])
        values = Statistics(found[:, 0].min(), found[:, 1].max(), *found[:, 2:].mean(axis=0))
        if values.maximum < 100 * (floor := self.config.evaluate.floor):
            raise InputError(
                f"The cubes reach only {values.maximum:.3g}, and MRAE leaves out all under "
                f"{floor}. Scale them with `sissr convert --divide`, or lower evaluate.floor."
            )
        bands = describe(self.camera.wavelengths)
        return f"{counts} scenes of {bands}\nValues in {len(found)} of them: {values}"

    def _whole_split(self, name: str) -> Split:
        members = {"all": SPLITS, **{split: (split,) for split in SPLITS}}
        if not self.config.data.hold_out:
            members |= {"train": ("train", "validation"), "validation": ()}
        if name not in members:
            raise unknown("split", name, members)
        places = Split.of(self.builder, *members[name]).places
        return Split(self.builder, places, self.camera, self.config.data.white_percentile)


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
