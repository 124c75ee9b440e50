"""A trained model, and how one is put together from a config."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from sissr_jax.backbones import BACKBONES, Convention, in_precision
from sissr_jax.errors import InputError, unknown
from sissr_jax.files.runs import Run
from sissr_jax.methods import BASELINES, WRAPPERS, Apply
from sissr_jax.physics.camera import Camera
from sissr_jax.registry import lookup, names_code

Choice = str | Callable[..., Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A method with its weights and its camera.

    Attributes:
        apply: The pure function `apply(variables, rgb)`.
        variables: The weights.
        camera: The camera whose linear RGB it expects, and the bands that it returns.
        step: The training step of the weights.
    """

    apply: Apply
    variables: Any = dataclasses.field(repr=False)
    camera: Camera = dataclasses.field(repr=False)
    step: int = 0

    def reconstruct(self, linear_rgb: ArrayLike) -> Array:
        """Returns the spectra of an image: (..., H, W, 3) gives (..., H, W, bands)."""
        rgb = jnp.asarray(linear_rgb)
        if rgb.ndim < 3 or rgb.shape[-1] != 3 or not rgb.size:
            raise InputError(f"An image has shape (height, width, 3), not {rgb.shape}.")
        if not jnp.issubdtype(rgb.dtype, jnp.floating):
            raise InputError(
                f"The image is {rgb.dtype}. Divide it by its white level, and undo any sRGB curve."
            )
        return self._compiled(self.variables, rgb)

    @functools.cached_property
    def _compiled(self) -> Apply:
        return jax.jit(self.apply)


def load_model(
    run: str | os.PathLike[str],
    *,
    checkpoint: str = "best",
    method: Choice | None = None,
    backbone: Choice | None = None,
) -> Model:
    """Opens the model of a run. It needs no training data, and runs no code that the run names.

    Args:
        run: The run's folder.
        checkpoint: `best` on validation, or `last`.
        method: Another wrapper for the same weights, such as `ssr_n`, or your own function.
        backbone: The module class, if the run was trained with one of your own.
    """
    if checkpoint not in ("best", "last"):
        raise unknown("checkpoint", checkpoint, ("best", "last"))
    record = Run.open(run)
    config = record.config
    for field, given in (("backbone", backbone), ("method", method)):
        if given is None and names_code(config[field]):
            raise InputError(
                f"{run} uses the {field} {config[field]!r}, and opening a model never runs code "
                f"that it names. If you trust that code, pass it as {field}= or --{field}."
            )
    if method and method != config["method"] and config["method"] in BASELINES:
        raise InputError(f"{run} is a {config['method']} fit, with no network to wrap otherwise.")
    chosen = {"method": method or config["method"], "backbone": backbone or config["backbone"]}
    _, apply = assemble(config | chosen, record.camera)
    saved = record.restore()
    variables, step = (
        (saved.best, saved.best_step) if checkpoint == "best" else (saved.last, saved.step)
    )
    return Model(apply, jax.device_put(variables), record.camera, step)


def assemble(
    config: Mapping[str, Any], camera: Camera, precision: str = "float32"
) -> tuple[Any, Apply]:
    """Returns the Flax module or the baseline that a config describes, and its method's `apply`."""
    method = config["method"]
    if method in BASELINES:
        baseline = _construct(BASELINES[method], config["options"])
        return baseline, baseline.apply
    wrap = _choose("method", method, WRAPPERS | BASELINES)
    backbone = _choose("backbone", config["backbone"], BACKBONES)
    module = _construct(backbone, {**config["options"], "bands": np.size(camera.wavelengths)})
    convention = Convention(**config.get("convention", {}))
    return module, wrap(convention.adapt(in_precision(module.apply, precision)), camera)


def _choose(kind: str, choice: Choice, table: Mapping[str, Any]) -> Any:
    return lookup(kind, choice, table) if isinstance(choice, str) else choice


def _construct(kind: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    parameters = inspect.signature(kind).parameters
    known = [name for name in parameters if name not in ("name", "parent")]
    options = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
    for name, value in options.items():
        if name not in known:
            raise unknown(f"option of {kind.__name__}", name, known)
        default = parameters[name].default
        if kind in (*BACKBONES.values(), *BASELINES.values()) and not _is_like(value, default):
            raise InputError(
                f"options.{name} takes a value like {1 if default is None else default}, with "
                f"sizes of 1 or more, not {value!r}."
            )
    return kind(**options)


def _is_like(value: Any, default: Any) -> bool:
    """Our own options are switches, sizes and tuples of sizes."""
    if isinstance(default, tuple):
        return isinstance(value, tuple) and bool(value) and all(_is_like(v, 1) for v in value)
    if isinstance(default, bool):
        return isinstance(value, bool)
    return value is default or (type(value) is int and value > 0)
