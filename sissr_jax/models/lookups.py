"""Keeps a model's lookup tables, for work on a few pixels of many large images."""

import dataclasses

import numpy as np

from sissr_jax.models.lut import MIN_PIXELS, Lut
from sissr_jax.models.model import Model
from sissr_jax.physics.camera import Camera


@dataclasses.dataclass
class Lookups:
    """A model, and the table that it has made for each camera."""

    model: Model
    _tables: dict[bytes, Lut | None] = dataclasses.field(default_factory=dict)

    def for_image(self, size: tuple[int, int], camera: Camera) -> Lut | None:
        """Returns the table that `Model.cube` uses for an image of this size, if it uses one."""
        if size[0] * size[1] < MIN_PIXELS:
            return None
        key = np.asarray(camera.response).tobytes()
        if key not in self._tables:
            blank = np.broadcast_to(np.float32(0), (*size, camera.channels))
            self._tables[key] = self.model._luts(blank, camera, ["spectra"]).get("spectra")
        return self._tables[key]
