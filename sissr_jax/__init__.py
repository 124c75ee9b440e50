"""A spectrum for every pixel of an RGB image, exactly invariant to exposure.

Names are imported on first use, so that the command starts fast and the pure core needs none of
the file and training libraries.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sissr_jax import backbones, measures, methods
    from sissr_jax.errors import InputError
    from sissr_jax.files.colour_tables import load_camera, load_conditions
    from sissr_jax.files.cubes import Cube, read_cube
    from sissr_jax.files.models import Model, load_model
    from sissr_jax.measures import losses
    from sissr_jax.physics.camera import Camera, project
    from sissr_jax.physics.scale import normalize, propagate_scale
    from sissr_jax.physics.scenarios import Scenario, simulate
    from sissr_jax.physics.sensor import add_noise, demosaic, mosaic, quantize
    from sissr_jax.studies.sweeps import exposure_sweep, gain_sweep

__all__ = [
    "Camera",
    "Cube",
    "InputError",
    "Model",
    "Scenario",
    "add_noise",
    "backbones",
    "demosaic",
    "exposure_sweep",
    "gain_sweep",
    "load_camera",
    "load_conditions",
    "load_model",
    "losses",
    "measures",
    "methods",
    "mosaic",
    "normalize",
    "project",
    "propagate_scale",
    "quantize",
    "read_cube",
    "simulate",
]

_MODULES = {
    "backbones": "backbones",
    "losses": "measures.losses",
    "measures": "measures",
    "methods": "methods",
}
_MEMBERS = {
    "errors": ("InputError",),
    "files.colour_tables": ("load_camera", "load_conditions"),
    "files.cubes": ("Cube", "read_cube"),
    "files.models": ("Model", "load_model"),
    "physics.camera": ("Camera", "project"),
    "physics.scale": ("normalize", "propagate_scale"),
    "physics.scenarios": ("Scenario", "simulate"),
    "physics.sensor": ("add_noise", "demosaic", "mosaic", "quantize"),
    "studies.sweeps": ("exposure_sweep", "gain_sweep"),
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{_MODULES[name]}")
    for module, members in _MEMBERS.items():
        if name in members:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
