"""Keeps a model's lookup tables, for work on a few pixels of many large images."""

import dataclasses

import jax
import numpy as np
from jaxtyping import Array

from sissr_jax import compiler_options
from sissr_jax.methods import Variables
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
        if size[0] * size[1] < MIN_PIXELS or camera.channels != 3:
            return None
        key = np.asarray(camera.response).tobytes()
        if key not in self._tables:
            table = self.model.lookup_tables(camera, ["spectra"]).get("spectra")
            self._tables[key] = table and self._quick_to_compile(table, camera)
        return self._tables[key]

    def _quick_to_compile(self, table: Lut, camera: Camera) -> Lut:
        """Few colours are beyond a table, so optimising their program would cost the most time."""
        options: compiler_options.Options = {"xla_backend_optimization_level": 0}
        if jax.__version_info__ < (0, 11):
            options["xla_cpu_use_fusion_emitters"] = False

        def predict(variables: Variables, colours: Array, camera: Camera) -> Array:
            return self.model.method.predict(variables, colours[None], camera)[0].spectra[0]

        compiled = jax.jit(predict, compiler_options=compiler_options.on_cpu(options))
        return dataclasses.replace(
            table, compiled=lambda x: np.asarray(compiled(self.model.variables, x, camera))
        )
