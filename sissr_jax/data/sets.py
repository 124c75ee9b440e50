"""Data sets by name, read one cube at a time."""

import dataclasses
import importlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sissr_jax.config import DataConfig
from sissr_jax.data.photography import white_level
from sissr_jax.physics.camera import Camera
from sissr_jax.registry import lookup

if TYPE_CHECKING:
    from sissr_jax.data_builders.base import CubeBuilder

SPLITS = ("train", "validation", "test")

# Imported only by these names: tfds refuses to register a builder twice.
BUILDERS = {
    "patches": ("sissr_jax.data_builders.patches", "Patches"),
    "cave": ("sissr_jax.data_builders.cave", "Cave"),
    "cave_and_patches": ("sissr_jax.data_builders.cave_and_patches", "CaveAndPatches"),
    "ntire2020": ("sissr_jax.data_builders.ntire2020", "Ntire2020"),
    "arad_1k": ("sissr_jax.data_builders.arad_1k", "Arad1k"),
    "folder": ("sissr_jax.data_builders.folder", "Folder"),
}


class Shot(NamedTuple):
    """A scene's cube, and the linear RGB that a real camera took of it, if there is one."""

    spectra: np.ndarray
    rgb: np.ndarray | None = None


def prepare(data: DataConfig, *, measured: bool = False) -> "CubeBuilder":
    """Returns the prepared builder for a config's `data`, with its real images if `measured`."""
    from sissr_jax.data_builders.base import Reading  # tfds is slow to import.

    kind = lookup("data set", data.name, BUILDERS)
    if isinstance(kind, tuple):
        kind = getattr(importlib.import_module(kind[0]), kind[1])
    options = {name: value for name, value in vars(data).items() if hasattr(Reading, name)}
    builder = kind(source=data.source, download=data.download, reading=Reading(measured, **options))
    builder.prepare()
    return builder


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """The scenes of one split, as a sequence that keeps none of them in memory.

    Attributes:
        builder: A prepared builder.
        name: `train`, `validation` or `test`.
        camera: The camera that sets the exposure.
        white_percentile: Each cube is divided by this percentile of its pixels' largest channel.
            With 0 it stays as stored.
    """

    builder: "CubeBuilder"
    name: str
    camera: Camera | None = None
    white_percentile: float = 0.0

    @property
    def names(self) -> list[str]:
        """The name of each scene."""
        return [scene["name"] for scene in self.builder.info.metadata["scenes"][self.name]]

    @property
    def sizes(self) -> np.ndarray:
        """The height and width of each scene."""
        scenes = self.builder.info.metadata["scenes"][self.name]
        return np.array([scene["size"] for scene in scenes])

    @property
    def channels(self) -> int:
        """The bands of a cube, and three more if it has a measured image."""
        return len(self.builder.wavelengths) + (3 if self.builder.reading.measured else 0)

    def spaced(self, most: int) -> Iterator[Shot]:
        """Yields up to `most` scenes, evenly spaced."""
        return (self[i] for i in range(0, len(self), -(-len(self) // most)))

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Shot]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Shot:
        # A source keeps a reader, with its buffers, for each shard that it has read. So that they
        # cannot add up to the whole set, each cube gets a source of its own.
        record = self.builder.as_data_source(f"{self.name}[{index}:{index + 1}]")[0]
        cube, rgb = record["cube"], record.get("rgb")
        if not (self.camera and self.white_percentile):
            return Shot(cube, rgb)
        white = np.float32(white_level(cube @ self.camera.response, self.white_percentile))
        return Shot(cube / white, None if rgb is None else rgb / white)
