"""Creates a run from weights that were trained elsewhere."""

import dataclasses
from pathlib import Path

import flax.linen as nn
import jax

from sissr_jax.backbones import Convention
from sissr_jax.config import Config
from sissr_jax.data.cameras import FIT, named_camera
from sissr_jax.data.loading import open_dataset
from sissr_jax.errors import InputError
from sissr_jax.methods import Variables, assemble
from sissr_jax.methods.network import require_fit
from sissr_jax.physics.bands import VISIBLE, describe, same_bands
from sissr_jax.physics.camera import Camera
from sissr_jax.runs.run import RECORD, Checkpoint, Run, locked


def import_run(
    module: nn.Module, variables: Variables, convention: Convention, config: Config, folder: Path
) -> Run:
    """Writes a finished run of 0 steps. Cubes are read only if the config fits a camera to them."""
    options = {field.name: getattr(module, field.name) for field in dataclasses.fields(module)}
    if options["bands"] != len(VISIBLE):
        raise InputError(
            f"These weights give {options['bands']} bands, whose wavelengths are unknown. "
            "Use sissr_jax.backbones.from_torch for them."
        )
    config = dataclasses.replace(
        config.changed({"train.steps": 0}),
        options={k: v for k, v in options.items() if k not in ("bands", "name", "parent")},
        convention=dataclasses.asdict(convention),
    )
    run = Run(folder, config, _camera(config), data_digest="")
    assemble(config, len(VISIBLE))  # Refuses an unknown method.
    pixel = jax.ShapeDtypeStruct((1, 1, run.camera.channels), "float32")
    require_fit(variables, jax.eval_shape(module.init, jax.random.key(0), pixel), "the checkpoint")
    with locked(folder):
        if (folder / RECORD).exists() and Run.open(folder).is_empty():
            run.discard()
        run.create()
        with run.saver() as save:
            save(Checkpoint(0, variables, [], variables, 0))
    return run


def _camera(config: Config) -> Camera:
    if config.camera.name != FIT:
        return named_camera(config.camera, VISIBLE)
    camera = open_dataset(config).camera
    if not same_bands(camera.wavelengths, VISIBLE):
        raise InputError(f"These weights give {describe(VISIBLE)}. Set data.resample=400:700:10.")
    return camera
