"""Data sets by name, read one cube at a time."""

import dataclasses
import importlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sissr_jax.physics.camera import Camera
from sissr_jax.registry import lookup

# Imported only by these names: tfds refuses to register a builder twice.
BUILDERS = {
    "patches": ("sissr_jax.data_builders.patches", "Patches"),
    "cave": ("sissr_jax.data_builders.cave", "Cave"),
    "ntire2020": ("sissr_jax.data_builders.ntire2020", "Ntire2020"),
}


def prepare(data: Mapping[str, Any]) -> Any:
    """Returns the prepared tfds builder for the `data` section of a config."""
    kind = lookup("data set", data["name"], BUILDERS)
    if isinstance(kind, tuple):
        kind = getattr(importlib.import_module(kind[0]), kind[1])
    builder = kind(source=data["source"], download=data["download"])
    builder.prepare()
    return builder


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """The cubes of one split, as a sequence that keeps none of them in memory.

    Attributes:
        builder: A prepared `CubeBuilder`.
        name: `train`, `validation` or `test`.
        camera: The camera that sets the exposure.
        white_percentile: Each cube is divided by this percentile of its pixels' largest channel.
            With 0 it stays as stored.
    """

    builder: Any
    name: str
    camera: Camera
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

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> np.ndarray:
        # A source keeps a reader, with its buffers, for each shard that it has read. So that they
        # cannot add up to the whole set, each cube gets a source of its own.
        cube = self.builder.as_data_source(f"{self.name}[{index}:{index + 1}]")[0]["cube"]
        if not self.white_percentile:
            return cube
        brightest = np.max(cube @ np.asarray(self.camera.response), axis=-1)
        return cube / np.float32(np.percentile(brightest, self.white_percentile) or 1)
