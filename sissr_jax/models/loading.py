"""Opens a model from a run, a model file or the package."""

import os
from collections.abc import Callable
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.model_files import ModelFile, from_run, read_model
from sissr_jax.files.runs import Run
from sissr_jax.methods import CLASSICAL, Consistent, Wrapper, assemble
from sissr_jax.models.model import Model
from sissr_jax.registry import names_code

SHIPPED = {"photo": Path(__file__).with_name("photo.npz")}


def load_model(
    run: str | os.PathLike[str] | None = None,
    *,
    checkpoint: str = "best",
    method: str | Wrapper | None = None,
    backbone: str | Callable[..., nn.Module] | None = None,
    consistent: bool | None = None,
) -> Model:
    """Opens a model. It needs no training data, and runs no code that the model names.

    Args:
        run: A run's folder, or a model file. By default, the shipped model for sRGB photos.
        checkpoint: Of a run: `best` on validation, or `last`.
        method: Another wrapper for the same weights, such as `ssr_n`, or your own function.
        backbone: The module class, if the model was trained with one of your own.
        consistent: Whether spectra are made to project back exactly. By default, as exported.
    """
    stored = open_model(run, checkpoint)
    config = stored.config
    if method and method != config.method and CLASSICAL.keys() & {method, config.method}:
        raise InputError(f"{run} was made as {config.method}, and cannot be used as {method}.")
    for field, given in (("backbone", backbone), ("method", method)):
        if given is None and names_code(name := getattr(config, field)):
            raise InputError(
                f"{run} uses the {field} {name!r}, and opening a model never runs code that it "
                f"names. If you trust that code, pass it as {field}= or --{field}."
            )
        if isinstance(given, str):
            config = config.changed({field: given})
    wrap, module = (None if isinstance(given, str) else given for given in (method, backbone))
    assembled = assemble(config, np.size(stored.camera.wavelengths), wrap, module)
    consistent = stored.consistent if consistent is None else consistent
    return Model(
        Consistent(assembled) if consistent else assembled,
        jax.device_put(stored.variables),
        stored.camera,
        config,
        Path(run) if run and Path(run).is_dir() else None,
        stored.step,
        stored.encoding,
        stored.quantity,
        stored.notice,
    )


def open_model(source: str | os.PathLike[str] | None, checkpoint: str = "best") -> ModelFile:
    """Reads what a run, a model file or a shipped model stores."""
    if source is None or (source in SHIPPED and not Path(source).exists()):
        return read_model(SHIPPED[str(source or "photo")])
    if not Path(source).exists():
        raise InputError(f"{source} is not a run, a model file or the name photo. Check the path.")
    if Path(source).is_file():
        return read_model(Path(source))
    return from_run(Run.open(source), checkpoint)
