"""The shape of a classical method: fitted to loose pixels at once, with no network."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

from jaxtyping import Array, Float, PRNGKeyArray

from sissr_jax.physics.camera import Camera


class Pixels(NamedTuple):
    """Camera signals and the spectra behind them."""

    rgb: Float[Array, "pixels 3"]
    spectra: Float[Array, "pixels bands"]


@runtime_checkable
class Baseline(Protocol):
    """A frozen dataclass of options, whose `apply` is used like that of any other method."""

    def fit(
        self, key: PRNGKeyArray, train: Pixels, validation: Pixels, camera: Camera, floor: float
    ) -> Any:
        """Returns the variables. Reference values under `floor` do not count in relative errors."""

    def apply(self, variables: Any, rgb: Any) -> Array:
        """Returns a spectrum for each pixel."""
