"""The shape of a classical method: fitted to loose pixels at once, with no network."""

import abc
from typing import NamedTuple

from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from sissr_jax.losses import Prediction
from sissr_jax.methods.method import Method, Variables
from sissr_jax.physics.camera import Camera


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
    def apply(self, variables: Variables, rgb: ArrayLike) -> Array:
        """Returns a spectrum for each pixel."""

    def predict(
        self,
        variables: Variables,
        rgb: ArrayLike,
        camera: Camera,
        level: ArrayLike | None = None,
        key: PRNGKeyArray | None = None,
    ) -> tuple[Prediction, Variables]:
        return Prediction(self.apply(variables, rgb)), variables
