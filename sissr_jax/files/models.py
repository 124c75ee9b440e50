"""A trained model, and how one is put together from a config."""

import dataclasses
import functools
import inspect
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from sissr_jax import methods
from sissr_jax.backbones import BACKBONES, Convention, in_precision
from sissr_jax.errors import InputError, unknown
from sissr_jax.files.cube import Cube, Rows
from sissr_jax.files.model_files import SHIPPED, Stored, from_run, read_model
from sissr_jax.files.runs import Run
from sissr_jax.methods import BASELINES, REACH, WRAPPERS, Apply, Contextual, tiling
from sissr_jax.physics.camera import Camera
from sissr_jax.registry import lookup, names_code

logger = logging.getLogger(__name__)
Choice = str | Callable[..., Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A method with its weights and its camera.

    Attributes:
        apply: The pure function `apply(variables, rgb)`.
        variables: The weights.
        camera: The camera whose linear RGB it expects, and the bands that it returns.
        step: The training step of the weights.
        encoding: How to read a photo for it; see `read_photo`.
        quantity: What its cubes hold.
        consistent: Whether `apply` ends with `methods.consistent`.
        notice: The terms of the weights.
        reach: The pixels to each side that a spectrum depends on; None for the whole image.
        pads_once: Whether repeating an image's edge leaves its spectra as they are.
    """

    apply: Apply
    variables: Any = dataclasses.field(repr=False)
    camera: Camera = dataclasses.field(repr=False)
    step: int = 0
    encoding: str = "linear"
    quantity: str = "unknown"
    consistent: bool = False
    notice: str = dataclasses.field(default="", repr=False)
    reach: int | None = None
    pads_once: bool = False

    def reconstruct(self, linear_rgb: ArrayLike) -> Array:
        """Returns the spectra of an image: (..., H, W, 3) gives (..., H, W, bands).

        One image goes in tiles where those give the same result and save memory or compilation.
        """
        rgb = _checked(jnp.asarray(linear_rgb))
        tiled = self.pads_once or (self.reach is not None and rgb.size > 3 * tiling.WHOLE_PIXELS)
        if tiled and rgb.ndim == 3 and not isinstance(rgb, jax.core.Tracer):
            with jax.ensure_compile_time_eval():
                return jnp.asarray(self.cube(rgb).data[:])
        return self._compiled(self.variables, rgb)

    def cube(self, linear_rgb: ArrayLike, tiles: tiling.Tiles | None = None) -> Cube:
        """Returns the cube of one image of any size. Its rows are computed when they are read."""
        rgb = _checked(np.asarray(linear_rgb)).astype(np.float32, copy=False)
        if rgb.ndim != 3:
            raise InputError(f"A cube is made of one image, not of shape {rgb.shape}.")
        (height, width), bands = rgb.shape[:2], np.size(self.camera.wavelengths)
        tiles = tiles or tiling.plan(self.reach, self.pads_once, height, width)
        if self.reach is None and tiles.overlap:
            logger.info(
                "This network sees the whole image, so working in tiles changes its result."
            )
        context = [self.apply.level(rgb)] if isinstance(self.apply, Contextual) else []

        def run(tile: np.ndarray) -> Array:
            return self._compiled(self.variables, tile, *context)

        read = tiling.Tiled(run, rgb, bands, tiles).__getitem__
        data = Rows((height, width, bands), np.dtype(np.float32), read)
        return Cube(data, np.asarray(self.camera.wavelengths), self.quantity)

    @functools.cached_property
    def _compiled(self) -> Apply:
        return jax.jit(self.apply)


def load_model(
    run: str | os.PathLike[str] | None = None,
    *,
    checkpoint: str = "best",
    method: Choice | None = None,
    backbone: Choice | None = None,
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
    stored = _open(run, checkpoint)
    config, camera = stored.config, stored.camera
    for field, given in (("backbone", backbone), ("method", method)):
        if given is None and names_code(config[field]):
            raise InputError(
                f"{run} uses the {field} {config[field]!r}, and opening a model never runs code "
                f"that it names. If you trust that code, pass it as {field}= or --{field}."
            )
    if method and method != config["method"] and config["method"] in BASELINES:
        raise InputError(f"{run} is a {config['method']} fit, with no network to wrap otherwise.")
    method = method or config["method"]
    chosen = {"method": method, "backbone": backbone or config["backbone"]}
    module, apply = assemble(config | chosen, camera)
    consistent = stored.consistent if consistent is None else consistent

    reaches = [REACH.get(method), getattr(module, "reach", None)]  # type: ignore[arg-type]
    local = None not in reaches and not config.get("convention", {}).get("min_max")
    return Model(
        methods.consistent(apply, camera) if consistent else apply,
        jax.device_put(stored.variables),
        camera,
        stored.step,
        stored.encoding,
        stored.quantity,
        consistent,
        stored.notice,
        reach=0 if method in BASELINES else sum(reaches) if local else None,  # type: ignore[arg-type]
        pads_once=local and getattr(module, "pads_once", False) and method != "sissr_plus_local",
    )


def _open(source: str | os.PathLike[str] | None, checkpoint: str) -> Stored:
    if source is None or (source in SHIPPED and not Path(source).exists()):
        return read_model(SHIPPED[str(source or "photo")])
    if not Path(source).exists():
        raise InputError(f"{source} is not a run, a model file or the name photo. Check the path.")
    if Path(source).is_file():
        return read_model(Path(source))
    return from_run(Run.open(source), checkpoint)


def _checked(rgb: Any) -> Any:
    if rgb.ndim < 3 or rgb.shape[-1] != 3 or not rgb.size:
        raise InputError(f"An image has shape (height, width, 3), not {rgb.shape}.")
    if not jnp.issubdtype(rgb.dtype, jnp.floating):
        raise InputError(
            f"The image is {rgb.dtype}. Divide it by its white level, and undo any sRGB curve."
        )
    return rgb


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
