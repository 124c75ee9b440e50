"""The interface through which training and scoring see any data set."""

import abc
import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from sissr_jax.config import Config
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.scenarios import MEASURED, Scenario, simulate
from sissr_jax.runs.camera_sets import CameraSet
from sissr_jax.runs.provenance import Provenance

SPLITS = ("train", "validation", "test")

_simulate = jax.jit(simulate, static_argnames="scenario")


class SceneArrays(NamedTuple):
    """A scene's cube, and its measured linear RGB image if it has one."""

    spectra: np.ndarray
    rgb: np.ndarray | None = None


class Scenes(abc.ABC):
    """A sequence of named scenes, which are read one at a time."""

    @property
    @abc.abstractmethod
    def names(self) -> list[str]:
        """The name of each scene."""

    @property
    @abc.abstractmethod
    def digest(self) -> str:
        """A digest of the data that the scenes come from."""

    @property
    @abc.abstractmethod
    def sizes(self) -> np.ndarray:
        """The height and width of each scene."""

    @abc.abstractmethod
    def only(self, indices: Iterable[int]) -> Self:
        """Returns the scenes at these indices."""

    @abc.abstractmethod
    def scale_facts(self, peak: float, floor: float) -> dict[str, object]:
        """Describes the scale of the spectra, for `Scores.facts`."""

    @abc.abstractmethod
    def __getitem__(self, index: int) -> SceneArrays: ...

    @property
    def positions(self) -> list[int]:
        """The index of each scene in its whole split, which seeds its sensor noise."""
        return list(range(len(self)))

    def files(self) -> Iterable[Path]:
        """Returns the source files that saved predictions must not overwrite."""
        return []

    def white(self, index: int) -> np.float32:
        """Returns the number by which a scene's stored values are divided."""
        return np.float32(1)

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[SceneArrays]:
        return map(self.__getitem__, range(len(self)))


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset(abc.ABC):
    """The data that a config describes, with the camera that turns its spectra into images.

    Attributes:
        config: The config.
        camera: The camera, or the default one among several.
        several: The cameras, if there are several.
    """

    config: Config
    camera: Camera
    several: CameraSet = dataclasses.field(default_factory=CameraSet, kw_only=True)

    has_images: ClassVar[bool] = True
    """Whether the scenes are images, as opposed to lists of unrelated spectra."""

    @abc.abstractmethod
    def split(self, name: str) -> Scenes:
        """Returns the scenes of `train`, `validation`, `test` or `all`."""

    @property
    @abc.abstractmethod
    def digest(self) -> str:
        """A digest of the data, by which a resumed run recognises it."""

    @abc.abstractmethod
    def summary(self) -> str:
        """Describes the data for the log of a training."""

    @abc.abstractmethod
    def added_to(self, provenance: Provenance) -> Provenance:
        """Returns the provenance that a model has after further training on this data."""

    @property
    def shared_bands(self) -> np.ndarray:
        """A mask of the camera's bands for which the data has true values."""
        return np.ones(np.size(self.camera.wavelengths), bool)

    @property
    def floor(self) -> float:
        """The true value below which MRAE leaves a band out."""
        return self.config.evaluate.floor

    @property
    def scenario(self) -> Scenario:
        """The config's scenario, with its sensor."""
        return Scenario(self.config.scenario, **vars(self.config.sensor))

    @property
    def is_measured(self) -> bool:
        """Whether the RGB images come with the data set, so that no sensor is simulated."""
        return self.config.scenario == MEASURED

    def seen_by(self, name: str) -> Self:
        """Returns the data set with one of its several cameras as the default, if one is named."""
        return dataclasses.replace(self, camera=self.several.cameras[name]) if name else self

    def noise_key(self, position: int) -> PRNGKeyArray:
        """Returns the key for a scene's sensor noise, so that all methods get the same image."""
        return jax.random.fold_in(jax.random.key(self.config.evaluate.noise_seed), position)

    def image(
        self, key: PRNGKeyArray, scene: SceneArrays, scenario: Scenario | None = None
    ) -> np.ndarray:
        """Returns a scene's measured RGB image, or else simulates one with this key."""
        if scene.rgb is not None:
            return scene.rgb
        return np.asarray(_simulate(key, scene.spectra, self.camera, scenario or self.scenario))
