"""A method with its weights and its camera."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PyTree

from sissr_jax import compiler_options
from sissr_jax.backbones.precision import check_precision
from sissr_jax.config import Config
from sissr_jax.cube import Cube, Rows
from sissr_jax.errors import InputError, unknown
from sissr_jax.losses import Prediction
from sissr_jax.methods import Consistent, Contextual, Method, Variables
from sissr_jax.methods.plus import box_mean
from sissr_jax.models import lut, tiling
from sissr_jax.physics.bands import same_bands
from sissr_jax.physics.camera import Camera, is_concrete
from sissr_jax.runs.provenance import Provenance

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A method, its variables and a default camera.

    Attributes:
        method: The method that maps RGB to spectra.
        variables: The weights.
        camera: The camera whose linear signal it expects, and the bands that it returns.
        config: The stored part of the config that it was trained with.
        run: The folder of its run, unless it came from a model file.
        step: The training step of the weights.
        encoding: How to read a photo for it; see `read_photo`.
        quantity: What its cubes hold: `reflectance`, `radiance` or `unknown`.
        notice: The licence terms of the weights.
        provenance: The custom code and the scenes that the weights were trained with.
        caveats: Warnings to show with its scores, such as that its run is unfinished.
        source: The name, file or run that it was loaded from.
        precision: How its backbone computes: `float32`, or `tf32` or `bfloat16`, which are faster
            on an accelerator and less exactly invariant to exposure.
        several_cameras: Whether it was trained on several cameras. `camera` is then only one of
            them, so pass the camera that took an image.
    """

    method: Method
    variables: Variables = dataclasses.field(repr=False)
    camera: Camera = dataclasses.field(repr=False)
    config: Config = dataclasses.field(default_factory=Config, repr=False)
    run: Path | None = None
    step: int = 0
    encoding: str = "linear"
    quantity: str = "unknown"
    notice: str = dataclasses.field(default="", repr=False)
    provenance: Provenance = dataclasses.field(default_factory=Provenance, repr=False)
    caveats: tuple[str, ...] = ()
    source: Path | None = None
    precision: str = "float32"
    several_cameras: bool = False

    def __post_init__(self) -> None:
        check_precision(self.precision)

    @functools.cached_property
    def apply(self) -> Contextual:
        """The pure function `apply(variables, rgb)`, for the model's own camera."""
        return self.method.with_precision(self.precision).bind(self.camera)

    @property
    def consistent(self) -> bool:
        """Whether it ends with the consistency projection."""
        return isinstance(self.method, Consistent)

    @property
    def has_intervals(self) -> bool:
        """Whether its predictions have `low` and `high`."""
        return self.method.has_intervals

    def predict(self, linear_rgb: ArrayLike, camera: Camera | None = None) -> Prediction:
        """Returns the prediction for images: (..., H, W, channels) gives (..., H, W, bands).

        A per-pixel model also takes one colour, or a list of colours. A non-finite pixel gives NaN,
        and does not make its neighbours NaN.
        """
        rgb = self._checked(jnp.asarray(linear_rgb), camera)
        if tables := self._luts(rgb, camera, Prediction._fields):
            colours = np.asarray(rgb, np.float32)
            return Prediction(*(jnp.asarray(table(colours)) for table in tables.values()))
        return self._compiled(self.variables, rgb, camera, None)

    def reconstruct(self, linear_rgb: ArrayLike, camera: Camera | None = None) -> Array:
        """Returns the spectra of `predict`.

        A single image is tiled if that gives the same result and saves memory or compilation.
        """
        rgb = self._checked(jnp.asarray(linear_rgb), camera)
        if tables := self._luts(rgb, camera, ["spectra"]):
            return jnp.asarray(tables["spectra"](np.asarray(rgb, np.float32)))
        pixels = rgb.size // rgb.shape[-1]
        is_large = self.method.reach is not None and pixels > tiling.whole_pixels()
        is_one_image = rgb.ndim == 3 and is_concrete((rgb, camera, self.variables))
        if is_one_image and (is_large or self.method.pads_once):
            with jax.ensure_compile_time_eval():
                return jnp.asarray(self.cube(rgb, camera).data[:])
        return self.predict(rgb, camera).spectra

    def cube(
        self, linear_rgb: ArrayLike, camera: Camera | None = None, part: str = "spectra"
    ) -> Cube:
        """Returns the cube of one image of any size. Its rows are computed when they are read.

        The part is `spectra`, or the `low` or `high` bound of a model with intervals.
        """
        if part not in Prediction._fields:
            raise unknown("part", part, Prediction._fields)
        if part != "spectra" and not self.has_intervals:
            raise InputError("This model gives no intervals. Use one that does, such as photo.")
        rgb = np.asarray(self._checked(np.asarray(linear_rgb), camera), np.float32)
        if rgb.ndim != 3:
            raise InputError(f"A cube needs one image, {self._image_shape}, not {rgb.shape}.")
        wavelengths = np.asarray((camera or self.camera).wavelengths)
        tables = self._luts(rgb, camera, [part])
        read = (lambda rows: tables[part](rgb[rows])) if tables else self._tiled(rgb, camera, part)
        data = Rows((*rgb.shape[:2], len(wavelengths)), np.dtype(np.float32), read)
        return Cube(data, wavelengths, self.quantity)

    def _luts(
        self, rgb: Array | np.ndarray, camera: Camera | None, parts: Sequence[str]
    ) -> dict[str, lut.Lut]:
        """Returns a table for each part, if the method has them and the input is large RGB."""
        is_large_rgb = rgb.shape[-1] == 3 and rgb.size >= 3 * lut.MIN_PIXELS
        if not is_large_rgb or not is_concrete((rgb, camera, self.variables)):
            return {}
        return self.lookup_tables(camera, parts)

    def lookup_tables(self, camera: Camera | None, parts: Sequence[str]) -> dict[str, lut.Lut]:
        """Returns the tables that large RGB images go through, by part, if the method has any."""
        chosen = camera or self.camera
        primaries = lut.primaries_of(np.asarray(chosen.response, np.float32))
        tabulate = functools.partial(self.method.tabulate, self.variables, camera=chosen)

        def table_of(part: int, values: np.ndarray) -> lut.Lut:
            def compiled(colours: np.ndarray) -> np.ndarray:
                with jax.ensure_compile_time_eval():
                    return np.asarray(self._compiled(self.variables, colours, camera, None)[part])

            return lut.Lut(
                lut.where_smooth(values), primaries, lambda x: tabulate(x)[part], compiled
            )

        found = zip(Prediction._fields, tabulate(lut.corners(primaries)), strict=False)
        return {name: table_of(i, x) for i, (name, x) in enumerate(found) if name in parts}

    def _tiled(
        self, rgb: np.ndarray, camera: Camera | None, part: str
    ) -> Callable[[slice], np.ndarray]:
        height, width, _ = rgb.shape
        tiles = tiling.plan_tiles(self.method.reach, self.method.pads_once, height, width)
        tiles = tiles.aligned(self.method.grid, height, width)
        if self.method.reach is None and tiles.overlap:
            logger.info("This network depends on the whole image, so tiles change its result.")
        known = rgb if np.isfinite(rgb).all() else np.nan_to_num(rgb, posinf=0, neginf=0)
        level = self.method.level(known, camera or self.camera)

        def run(tile: np.ndarray) -> Array:
            return getattr(self._compiled(self.variables, tile, camera, level), part)

        bands = np.size((camera or self.camera).wavelengths)
        return tiling.Tiled(run, rgb, bands, tiles).__getitem__

    @functools.cached_property
    def _compiled(self) -> Callable[..., Prediction]:
        def predict(
            variables: Variables, rgb: Array, camera: Camera | None, level: Array | None
        ) -> Prediction:
            images = rgb if rgb.ndim >= 3 else rgb.reshape(1, -1, rgb.shape[-1])
            known = jnp.isfinite(images).all(axis=-1, keepdims=True)
            is_alone = self.method.reach == 0
            images = jnp.where(known, images, 0 if is_alone else _neighbours(images, known))
            method = self.method.with_precision(self.precision)
            prediction, _ = method.predict(variables, images, camera or self.camera, level)
            shape = (*rgb.shape[:-1], -1)
            return jax.tree.map(lambda x: jnp.where(known, x, jnp.nan).reshape(shape), prediction)

        options = compiler_options.for_inference(self.method.cuda_options)
        outermost, nested = jax.jit(predict, compiler_options=options), jax.jit(predict)

        def compiled(*inputs: PyTree) -> Prediction:
            # Only the outermost jit takes options. Inside another, even a constant is traced.
            return (outermost if is_concrete((inputs, jax.device_put(0))) else nested)(*inputs)

        return compiled if options else nested

    @property
    def _image_shape(self) -> str:
        return f"(height, width, {self.camera.channels})"

    def check_camera(self, camera: Camera) -> None:
        """Raises an error unless a camera has the model's number of channels, and its bands."""
        if not isinstance(camera, Camera):
            raise InputError(
                f"The camera must be one Camera, not a {type(camera).__name__}. Make it with "
                "`load_camera(name, model.camera.wavelengths)`."
            )
        if camera.channels != self.camera.channels:
            raise InputError(
                f"The model takes images of shape {self._image_shape}, but this camera's are "
                f"(height, width, {camera.channels}). Choose its channels, or use another model."
            )
        own, other = self.camera.wavelengths, camera.wavelengths
        fits = (
            same_bands(own, other) if is_concrete((own, other)) else np.size(own) == np.size(other)
        )
        if not (fits or self.method.any_bands):
            raise InputError(
                "The camera is on other bands than the model. Load it with "
                "`load_camera(name, model.camera.wavelengths)`."
            )

    def _checked(self, rgb: Array | np.ndarray, camera: Camera | None) -> Array | np.ndarray:
        if camera is not None:
            self.check_camera(camera)
        if self.method.reach != 0 and rgb.ndim < 3:
            raise InputError(f"This model needs images, {self._image_shape}, not {rgb.shape}.")
        if rgb.shape[-1:] != (self.camera.channels,) or not rgb.size:
            raise InputError(
                f"An image must have shape {self._image_shape}, with the camera's channels last, "
                f"not {rgb.shape}."
            )
        if not jnp.issubdtype(rgb.dtype, jnp.floating):
            raise InputError(
                f"The image is {rgb.dtype}. Divide it by its white level, and undo any sRGB curve."
            )
        return rgb


def _neighbours(rgb: Array, known: Array) -> Array:
    """Returns the mean of the known pixels around each."""
    share = box_mean(known.astype(rgb.dtype), 3)
    return box_mean(jnp.where(known, rgb, 0), 3) / jnp.where(share > 0, share, 1)
