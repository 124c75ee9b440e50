"""A backbone inside a wrapper."""

import dataclasses
from collections.abc import Callable

import flax.linen as nn
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from sissr_jax.backbones import Convention, in_precision
from sissr_jax.losses import Prediction
from sissr_jax.methods.method import Apply, Contextual, Method, Variables
from sissr_jax.physics.camera import Camera

Wrapper = Callable[..., Apply]
"""A function `(backbone_apply, camera) -> apply`."""


def wrapper(
    *, reach: int, trained_as: str = "", pads_once: bool = True
) -> Callable[[Wrapper], Wrapper]:
    """Notes on a wrapper what tiles and training need to know. Without it, it may look anywhere.

    Args:
        reach: At most how many pixels further it looks than its backbone.
        trained_as: The wrapper whose weights it uses, if it has no training of its own.
        pads_once: Whether it gives the same spectra for an image whose edge is repeated.
    """

    def note(function: Wrapper) -> Wrapper:
        vars(function).update(reach=reach, trained_as=trained_as, pads_once=pads_once)
        return function

    return note


@dataclasses.dataclass(frozen=True)
class Network(Method):
    """The backbone is wrapped inside each call, so the camera may be a traced argument."""

    wrap: Wrapper
    backbone: nn.Module
    convention: Convention = dataclasses.field(default_factory=Convention)
    precision: str = "float32"

    def init(self, key: PRNGKeyArray, rgb: Array, camera: Camera) -> Variables:
        """Returns the variables to start training from."""
        return self.backbone.init(key, rgb)

    def predict(
        self,
        variables: Variables,
        rgb: ArrayLike,
        camera: Camera,
        level: ArrayLike | None = None,
        key: PRNGKeyArray | None = None,
    ) -> tuple[Prediction, Variables]:
        apply = self._wrapped(camera)
        context = [level] if isinstance(apply, Contextual) else []
        return Prediction(apply(variables, rgb, *context)), variables

    def level(self, rgb: ArrayLike, camera: Camera) -> ArrayLike | None:
        apply = self._wrapped(camera)
        return apply.level(rgb) if isinstance(apply, Contextual) else None

    @property
    def reach(self) -> int | None:
        outer, inner = (getattr(part, "reach", None) for part in (self.wrap, self.backbone))
        return None if outer is None or inner is None or self.convention.min_max else outer + inner

    @property
    def pads_once(self) -> bool:
        parts = (getattr(part, "pads_once", False) for part in (self.wrap, self.backbone))
        return self.reach is not None and all(parts)

    def _wrapped(self, camera: Camera) -> Apply:
        backbone = in_precision(self.backbone.apply, self.precision)
        return self.wrap(self.convention.adapt(backbone), camera)
