"""Makes a run of weights that were trained elsewhere."""

import dataclasses
from pathlib import Path
from typing import Any

import flax.linen as nn

from sissr_jax.backbones import Convention
from sissr_jax.errors import InputError
from sissr_jax.files.models import assemble
from sissr_jax.files.runs import Checkpoint, Run, locked
from sissr_jax.physics.bands import VISIBLE
from sissr_jax.training.cameras import named_camera


def import_run(
    module: nn.Module, variables: Any, convention: Convention, config: dict[str, Any], folder: Path
) -> Run:
    """Writes a finished run of 0 steps. The config says how to score it; no cube is read yet."""
    options = {field.name: getattr(module, field.name) for field in dataclasses.fields(module)}
    if options["bands"] != len(VISIBLE):
        raise InputError(
            f"These weights give {options['bands']} bands, whose wavelengths are unknown. "
            "Use sissr_jax.backbones.from_torch for them."
        )
    config = config | {
        "options": {k: v for k, v in options.items() if k not in ("bands", "name", "parent")},
        "convention": dataclasses.asdict(convention),
        "train": config["train"] | {"steps": 0},
    }
    run = Run(folder, config, named_camera(config["camera"], VISIBLE), data_digest="")
    assemble(config, run.camera)  # Refuses an unknown method.
    with locked(folder):
        run.create()
        with run.saver() as save:
            save(Checkpoint(0, variables, [], variables, 0))
    return run
