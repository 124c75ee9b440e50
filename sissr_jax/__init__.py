"""A spectrum for every pixel of an RGB image, exactly invariant to exposure.

Names are imported on first use, so that the command starts fast and the pure core needs none of
the file and training libraries.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sissr_jax import backbones, measures, methods
    from sissr_jax.errors import InputError
    from sissr_jax.files.cameras import load_camera
    from sissr_jax.files.cube import Cube
    from sissr_jax.files.cubes import open_cube, read_cube, write_cube
    from sissr_jax.files.lights import load_conditions
    from sissr_jax.files.models import Model, load_model
    from sissr_jax.files.photos import read_photo
    from sissr_jax.measures import losses
    from sissr_jax.physics.bands import resample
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
    "open_cube",
    "project",
    "propagate_scale",
    "quantize",
    "read_cube",
    "read_photo",
    "resample",
    "simulate",
    "write_cube",
]

_MODULES = {
    "backbones": "backbones",
    "losses": "measures.losses",
    "measures": "measures",
    "methods": "methods",
}
_MEMBERS = {
    "errors": ("InputError",),
    "files.cameras": ("load_camera",),
    "files.lights": ("load_conditions",),
    "files.cube": ("Cube",),
    "files.cubes": ("open_cube", "read_cube", "write_cube"),
    "files.models": ("Model", "load_model"),
    "files.photos": ("read_photo",),
    "physics.bands": ("resample",),
    "physics.camera": ("Camera", "project"),
    "physics.scale": ("normalize", "propagate_scale"),
    "physics.scenarios": ("Scenario", "simulate"),
    "physics.sensor": ("add_noise", "demosaic", "mosaic", "quantize"),
    "studies.sweeps": ("exposure_sweep", "gain_sweep"),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("sissr")
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{_MODULES[name]}")
    for module, members in _MEMBERS.items():
        if name in members:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
