"""The interface that all reconstruction methods share."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from sissr_jax.compiler_options import Options
from sissr_jax.losses import Prediction
from sissr_jax.physics.camera import Camera, as_float, require_channels

RGB = ArrayLike
Level = ArrayLike | None
Key = PRNGKeyArray | None

Variables = Any
"""A pytree of weights. A network has its trained `params`, and any state beside them."""

Values = Array | np.ndarray
"""A JAX or NumPy array. A function that takes one computes with the same library."""

Apply = Callable[..., Array]
"""A pure function `apply(variables, rgb)` that returns spectra."""


@dataclasses.dataclass(frozen=True, eq=False)
class Contextual:
    """An `apply` function that depends on a statistic of the full image, such as its brightness.

    Called as `f(variables, rgb)`, it computes the statistic from `rgb`. For a patch or a tile, pass
    `f.level(full_image)` as a third argument.
    """

    apply: Apply
    level: Callable[..., Level]

    def __call__(self, variables: Variables, rgb: RGB, level: Level = None) -> Array:
        rgb = as_float(rgb)
        return self.apply(variables, rgb, self.level(rgb) if level is None else level)


class Method(abc.ABC):
    """A reconstruction method: a frozen dataclass of options, without a camera or weights.

    A network gets its variables from `init` and training, and a classical method from `fit`.
    Training and tiled inference run on parts of an image, and rely on two members:

    - `reach` is the receptive field radius in pixels, and therefore the margin that a tile needs.
    - `level` computes the statistic of the full image that a part needs, usually its brightness.

    Passing a PRNG key to `predict` turns on training mode, in which dropout is active and batch
    statistics are updated. Without a key, `predict` is deterministic.
    """

    @abc.abstractmethod
    def predict(
        self, variables: Variables, rgb: RGB, camera: Camera, level: Level = None, key: Key = None
    ) -> tuple[Prediction, Variables]:
        """Returns the prediction and the variables, which are updated in training mode.

        Args:
            variables: The weights.
            rgb: Linear camera signals, with channels last.
            camera: The wavelengths and the spectral sensitivities.
            level: The result of `level` for the full image. By default it is computed from `rgb`.
            key: A PRNG key for training, or None for inference.
        """

    def predict_all(
        self, variables: Variables, rgb: RGB, camera: Camera, level: Level = None, key: Key = None
    ) -> tuple[list[Prediction], Variables]:
        """Like `predict`, followed by any further predictions that only the loss uses.

        A network has one for each output of its backbone, for deep supervision.
        """
        prediction, variables = self.predict(variables, rgb, camera, level, key)
        return [prediction], variables

    def level(self, rgb: RGB, camera: Camera) -> Level:
        """Returns the statistic of the full image that `predict` needs, or None if it has none."""
        return None

    @property
    def reach(self) -> int | None:
        """The receptive field radius: 0 for a per-pixel method, None if it is global or unknown."""
        return None

    @property
    def grid(self) -> int:
        """The shift in pixels that it commutes with. Tiles start at multiples of it."""
        return 1

    @property
    def pads_once(self) -> bool:
        """Whether padding an image by repeating its edge leaves its spectra unchanged."""
        return False

    @property
    def any_camera(self) -> bool:
        """Whether it is designed for other cameras than those that it was trained with."""
        return False

    @property
    def any_bands(self) -> bool:
        """Whether the same weights work on any wavelengths."""
        return False

    @property
    def has_intervals(self) -> bool:
        """Whether its predictions include the interval bounds `low` and `high`."""
        return False

    @property
    def cuda_options(self) -> Options:
        """The XLA options with which it compiles or runs faster on an NVIDIA GPU."""
        return {}

    def with_precision(self, precision: str) -> "Method":
        """Returns the method with its backbone, if it has one, set to the given precision."""
        return self

    def tabulate(
        self, variables: Variables, colours: np.ndarray, camera: Camera
    ) -> list[np.ndarray]:
        """Predicts in NumPy for a lookup table of colours, or returns [] if that is unsupported.

        The list holds the fields of the prediction. Each spectrum projects back exactly to its
        colour, or is NaN where `predict` must be used instead.
        """
        return []

    def bind(self, camera: Camera) -> Contextual:
        """Returns `apply(variables, rgb)` for one camera."""

        def apply(variables: Variables, rgb: Array, level: Level) -> Array:
            return self.predict(variables, rgb, camera, level)[0].spectra

        return Contextual(apply, lambda rgb: self.level(rgb, camera))


def _of_inner(name: str) -> Any:
    return property(lambda self: getattr(self.inner, name))


@dataclasses.dataclass(frozen=True)
class MethodWrapper(Method):
    """A method that adds a step to `inner` without enlarging its receptive field."""

    inner: Method

    level = _of_inner("level")
    reach = _of_inner("reach")
    grid = _of_inner("grid")
    pads_once = _of_inner("pads_once")
    any_camera = _of_inner("any_camera")
    any_bands = _of_inner("any_bands")
    has_intervals = _of_inner("has_intervals")
    cuda_options = _of_inner("cuda_options")
    tabulate = _of_inner("tabulate")

    def with_precision(self, precision: str) -> Method:
        return dataclasses.replace(self, inner=self.inner.with_precision(precision))


class Pixels(NamedTuple):
    """Camera signals and the spectra that produced them."""

    rgb: Float[Array, "pixels channels"]
    spectra: Float[Array, "pixels bands"]


class Classical(Method):
    """A per-pixel method without a network, which is fitted to a sample of pixels in one step."""

    reach = 0

    @abc.abstractmethod
    def fit(
        self, key: PRNGKeyArray, train: Pixels, validation: Pixels, camera: Camera, floor: float
    ) -> Variables:
        """Returns the fitted variables. Relative errors ignore reference values below `floor`."""

    @abc.abstractmethod
    def apply(self, variables: Variables, rgb: RGB) -> Array:
        """Returns a spectrum for each pixel."""

    def predict(
        self, variables: Variables, rgb: RGB, camera: Camera, level: Level = None, key: Key = None
    ) -> tuple[Prediction, Variables]:
        require_channels(rgb, camera.channels)
        return Prediction(self.apply(variables, rgb)), variables
