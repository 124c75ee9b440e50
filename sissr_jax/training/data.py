"""Data sets by name, read one cube at a time."""

import dataclasses
import importlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sissr_jax.physics.camera import Camera
from sissr_jax.registry import lookup
from sissr_jax.studies.evaluation import Scene
from sissr_jax.studies.photography import white_level

# Imported only by these names: tfds refuses to register a builder twice.
BUILDERS = {
    "patches": ("sissr_jax.data_builders.patches", "Patches"),
    "cave": ("sissr_jax.data_builders.cave", "Cave"),
    "cave_and_patches": ("sissr_jax.data_builders.cave_and_patches", "CaveAndPatches"),
    "ntire2020": ("sissr_jax.data_builders.ntire2020", "Ntire2020"),
    "arad_1k": ("sissr_jax.data_builders.arad_1k", "Arad1k"),
    "folder": ("sissr_jax.data_builders.folder", "Folder"),
}


def prepare(data: Mapping[str, Any], *, measured: bool = False) -> Any:
    """Returns the prepared builder for a config's `data`, with its real images if `measured`."""
    kind = lookup("data set", data["name"], BUILDERS)
    if isinstance(kind, tuple):
        kind = getattr(importlib.import_module(kind[0]), kind[1])
    reading = importlib.import_module("sissr_jax.data_builders.base").Reading
    options = {f.name: data[f.name] for f in dataclasses.fields(reading) if f.name in data}
    builder = kind(
        source=data["source"], download=data["download"], reading=reading(measured, **options)
    )
    builder.prepare()
    return builder


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """The scenes of one split, as a sequence that keeps none of them in memory.

    Attributes:
        builder: A prepared `CubeBuilder`.
        name: `train`, `validation` or `test`.
        camera: The camera that sets the exposure.
        white_percentile: Each cube is divided by this percentile of its pixels' largest channel.
            With 0 it stays as stored.
    """

    builder: Any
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
        return np.array(
            [scene["size"] for scene in self.builder.info.metadata["scenes"][self.name]]
        )

    @property
    def channels(self) -> int:
        """The bands of a cube, and three more if it has a measured image."""
        return len(self.builder.wavelengths) + 3 * self.builder.reading.measured

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Scene]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Scene:
        # A source keeps a reader, with its buffers, for each shard that it has read. So that they
        # cannot add up to the whole set, each cube gets a source of its own.
        record = self.builder.as_data_source(f"{self.name}[{index}:{index + 1}]")[0]
        cube, rgb = record["cube"], record.get("rgb")
        if not (self.camera and self.white_percentile):
            return Scene(cube, rgb)
        white = np.float32(white_level(cube @ self.camera.response, self.white_percentile))
        return Scene(cube / white, None if rgb is None else rgb / white)
