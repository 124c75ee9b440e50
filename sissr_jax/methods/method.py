"""The one shape of everything that turns RGB into spectra."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from sissr_jax.compiler_options import Options
from sissr_jax.losses import Prediction
from sissr_jax.physics.camera import Camera, as_float

RGB = ArrayLike
Level = ArrayLike | None
Key = PRNGKeyArray | None

Variables = Any
"""A pytree of weights. For a network, `params` are trained and the rest is its state."""

Values = Array | np.ndarray
"""For a function that computes with the library of its input."""

Apply = Callable[..., Array]
"""A pure function `apply(variables, rgb)` that returns spectra."""


@dataclasses.dataclass(frozen=True, eq=False)
class Contextual:
    """An `apply` that needs a statistic of the whole image.

    It is called like any other. A patch or a tile must also be given `level(whole_image)`.
    """

    apply: Apply
    level: Callable[..., Level]

    def __call__(self, variables: Variables, rgb: RGB, level: Level = None) -> Array:
        rgb = as_float(rgb)
        return self.apply(variables, rgb, self.level(rgb) if level is None else level)


class Method(abc.ABC):
    """A frozen dataclass of options, which holds no camera and no weights.

    A network gets its variables from `init` and training, and a classical method from `fit`.
    """

    @abc.abstractmethod
    def predict(
        self, variables: Variables, rgb: RGB, camera: Camera, level: Level = None, key: Key = None
    ) -> tuple[Prediction, Variables]:
        """Returns the spectra, and the variables after the call. A key means training."""

    def level(self, rgb: RGB, camera: Camera) -> Level:
        """Returns what a patch or a tile must be told of its whole image, if anything."""
        return None

    @property
    def reach(self) -> int | None:
        """The pixels to each side that a spectrum depends on; None for the whole image."""
        return None

    @property
    def pads_once(self) -> bool:
        """Whether repeating an image's edge leaves its spectra as they are."""
        return False

    @property
    def any_camera(self) -> bool:
        """Whether one set of weights serves every camera, on any bands."""
        return False

    @property
    def has_intervals(self) -> bool:
        """Whether its predictions have `low` and `high`."""
        return False

    @property
    def cuda_options(self) -> Options:
        """The XLA options with which it compiles or runs faster on an NVIDIA GPU."""
        return {}

    def with_precision(self, precision: str) -> "Method":
        """Returns the method with its backbone, if it has one, computing in that precision."""
        return self

    def tabulate(
        self, variables: Variables, colours: np.ndarray, camera: Camera
    ) -> list[np.ndarray]:
        """Returns the parts of the prediction in numpy, if a table of them can stand for it.

        They project back exactly, or are NaN where `predict` must be asked instead.
        """
        return []

    def bind(self, camera: Camera) -> Contextual:
        """Returns `apply(variables, rgb)` for one camera."""

        def apply(variables: Variables, rgb: Array, level: Level) -> Array:
            return self.predict(variables, rgb, camera, level)[0].spectra

        return Contextual(apply, lambda rgb: self.level(rgb, camera))


@dataclasses.dataclass(frozen=True)
class MethodWrapper(Method):
    """A method that adds a step to another, and looks no further than that does."""

    inner: Method

    def level(self, rgb: RGB, camera: Camera) -> Level:
        return self.inner.level(rgb, camera)

    @property
    def reach(self) -> int | None:
        return self.inner.reach

    @property
    def pads_once(self) -> bool:
        return self.inner.pads_once

    @property
    def any_camera(self) -> bool:
        return self.inner.any_camera

    @property
    def has_intervals(self) -> bool:
        return self.inner.has_intervals

    @property
    def cuda_options(self) -> Options:
        return self.inner.cuda_options

    def with_precision(self, precision: str) -> "Method":
        return dataclasses.replace(self, inner=self.inner.with_precision(precision))

    def tabulate(
        self, variables: Variables, colours: np.ndarray, camera: Camera
    ) -> list[np.ndarray]:
        return self.inner.tabulate(variables, colours, camera)


class Pixels(NamedTuple):
    """Camera signals and the spectra behind them."""

    rgb: Float[Array, "pixels 3"]
    spectra: Float[Array, "pixels bands"]


class Classical(Method):
    """A method that sees one pixel at a time."""

    reach = 0

    @abc.abstractmethod
    def fit(
        self, key: PRNGKeyArray, train: Pixels, validation: Pixels, camera: Camera, floor: float
    ) -> Variables:
        """Returns the variables. Reference values under `floor` do not count in relative errors."""

    @abc.abstractmethod
    def apply(self, variables: Variables, rgb: RGB) -> Array:
        """Returns a spectrum for each pixel."""

    def predict(
        self, variables: Variables, rgb: RGB, camera: Camera, level: Level = None, key: Key = None
    ) -> tuple[Prediction, Variables]:
        return Prediction(self.apply(variables, rgb)), variables
