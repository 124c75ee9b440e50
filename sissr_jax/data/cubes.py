"""A config brought to life: its data, its camera and its way of scoring."""

import dataclasses
import functools
import logging
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from sissr_jax.config import Config
from sissr_jax.cube import Cube
from sissr_jax.data.cameras import camera_for
from sissr_jax.data.fingerprints import find_twins
from sissr_jax.data.sets import SPLITS, Split, prepare
from sissr_jax.errors import InputError, unknown
from sissr_jax.evaluation.protocols import PROTOCOLS
from sissr_jax.evaluation.scoring import EvalSetup
from sissr_jax.measuring.statistics import Statistics, statistics
from sissr_jax.optics.illuminants import load_conditions
from sissr_jax.physics.bands import SAME_BAND_NM, covered, describe, widths
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.scenarios import MEASURED, Scenario
from sissr_jax.runs.run import Run

if TYPE_CHECKING:
    from sissr_jax.data_builders.base import CubeBuilder
    from sissr_jax.data_builders.folder import Folder

logger = logging.getLogger(__name__)
Seen = dict[str, list[str]]
"""The fingerprints of a model's `train` and `validation` scenes, and of a folder's `test` ones."""


@dataclasses.dataclass(frozen=True, eq=False)
class CubeDataset:
    """A config with its prepared data set and its camera.

    Attributes:
        seen: The scenes that the model to be scored has learnt from. `split` leaves them out of
            any later split.
        advice: Another remedy for a split that has no scene to score, if the caller offers one.
    """

    config: Config
    builder: "CubeBuilder"
    camera: Camera
    seen: Seen = dataclasses.field(default_factory=dict)
    advice: str = ""

    @classmethod
    def from_config(cls, config: Config, run: Run | None = None) -> Self:
        """Prepares the data, split as for an existing `run`, and makes the camera for its bands."""
        if config.data.weights and not run:
            raise InputError("data.weights applies only to tables of spectra. Leave it out.")
        builder = prepare(config.data, measured=config.scenario == MEASURED)
        if run and config.data.name == "folder":
            builder = split_as_trained(builder, run.provenance.scenes or {}, run)
        return cls(config, builder, camera_for(config.camera, Split.of(builder, "train")))

    @property
    def digest(self) -> str:
        """Identifies the cubes by their content."""
        return self.builder.info.metadata["digest"]

    @property
    def shared_bands(self) -> np.ndarray:
        """Tells which of the camera's bands lie in the cubes' range and hold one of their bands."""
        stored, wanted = self.builder.wavelengths, np.asarray(self.camera.wavelengths)
        distance = np.abs(wanted[:, None] - stored).min(axis=1)
        return covered(stored, wanted) & (distance <= widths(wanted) / 2 + SAME_BAND_NM)

    @functools.cached_property
    def setup(self) -> EvalSetup:
        """How images are made and scored."""
        options = self.config.evaluate
        if options.protocol not in PROTOCOLS:
            raise unknown("protocol", options.protocol, PROTOCOLS)
        protocol = PROTOCOLS[options.protocol]
        if not (shared := self.shared_bands).all():
            protocol = dataclasses.replace(protocol, bands=tuple(np.flatnonzero(shared).tolist()))
        conditions = load_conditions(self.camera.wavelengths)._replace(
            response=self.camera.response, floor=options.floor if protocol.has_floor else 0.0
        )
        sensor = Scenario(self.config.scenario, **vars(self.config.sensor))
        noise_seed, at_once = options.noise_seed, options.pixels_at_once
        return EvalSetup(self.camera, sensor, conditions, protocol, noise_seed, at_once)

    def split(self, name: str) -> Split:
        """Returns the scenes of `train`, `validation`, `test` or `all`."""
        scenes = self._whole_split(name)
        if not scenes:
            where = self.builder.source or self.config.data.name
            raise InputError(
                f"{where} has no {name} scene. Add scenes, as docs/data.md describes{self.advice}."
            )
        earlier = SPLITS[: SPLITS.index(name)] if name in SPLITS else ()
        known = [own for split in earlier for own in self.seen.get(split, [])]
        if not known:
            return scenes
        twins = find_twins(scenes.fingerprints, known, int(np.sum(~self.shared_bands)))
        seen = [own for own, twin in zip(scenes.names, twins, strict=True) if twin is not None]
        if len(seen) == len(scenes):
            raise InputError(
                f"The model was trained or chosen on all {name} scenes here ({_some(seen)}). Name "
                f"other cubes{self.advice}."
            )
        if seen:
            logger.warning("Left out, as the model was trained or chosen on them: %s.", _some(seen))
        return scenes.only(i for i, twin in enumerate(twins) if twin is None)

    def learnt_scenes(self) -> Seen:
        """Returns what a training on this data has seen, and for a folder how it was split."""
        seen = {name: self._whole_split(name).fingerprints for name in ("train", "validation")}
        if self.config.data.name == "folder":
            seen |= {name: Split.of(self.builder, name).fingerprints for name in SPLITS[1:]}
        return seen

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


def split_as_trained(builder: "CubeBuilder", seen: Seen, run: Run | None) -> "CubeBuilder":
    """Returns a folder's set with each of a model's scenes in the split that it had in training.

    A small folder's splits borrow scenes, so they would otherwise change as the folder grows.
    """
    folder, digest = cast("Folder", builder), run.data_digest if run else None
    was_folder = "test" in seen or (run and run.config.data.name == "folder" and seen)
    if not was_folder or folder.info.metadata["digest"] == digest:
        return folder
    scenes, earlier = Split.of(folder, *SPLITS), dict[str, str]()
    for split in ("test", "train", "validation"):  # Without `hold_out`, validation trains too.
        twins = zip(scenes.names, find_twins(scenes.fingerprints, seen.get(split, [])), strict=True)
        earlier |= {name: split for name, twin in twins if twin is not None}
    if "test" in seen or not earlier:
        return folder.keeping(earlier)
    # 0.3.0 recorded no test scenes. If these are still the run's cubes, they are all the others.
    whole = folder.keeping(dict.fromkeys(scenes.names, "test") | earlier)
    return (
        whole if whole.info.metadata["digest"] == digest else folder.keeping(folder.noted_splits())
    )


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
