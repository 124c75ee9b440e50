"""The method that consists of a backbone and a wrapper."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict
from jaxtyping import Array, PRNGKeyArray

from sissr_jax.backbones import Convention, in_precision
from sissr_jax.backbones.adapters import Backbone, Linen, Nnx
from sissr_jax.backbones.precision import in_full_precision_by_default, matmul_precision
from sissr_jax.compiler_options import Options
from sissr_jax.errors import InputError
from sissr_jax.losses import Prediction
from sissr_jax.methods.method import RGB, Apply, Contextual, Key, Level, Method, Variables
from sissr_jax.physics.camera import Camera, require_channels

Wrapper = Callable[..., Apply]
"""A function `(backbone_apply, camera) -> apply`."""

Pick = Callable[[Sequence[Array]], Array]
"""Chooses one of a backbone's outputs."""

_IMAGES = "images"  # The name of the `vmap` over images with different cameras.


def wrapper(
    *,
    reach: int,
    passes: int = 1,
    trained_as: str = "",
    pads_once: bool = True,
    level_jitter: tuple[float, float] | None = None,
    any_camera: bool = False,
) -> Callable[[Wrapper], Wrapper]:
    """Returns a decorator that declares a wrapper's properties for tiling and training.

    A wrapper without it is assumed to depend on the whole image. A decorated wrapper runs its
    backbone's matrix products in full precision, unless the caller has set
    `jax.default_matmul_precision` or the backbone comes from `in_precision`.

    Args:
        reach: The number of pixels that it adds to the backbone's receptive field radius.
        passes: How many times in a row it runs the backbone, which multiplies that radius.
        trained_as: The name of the wrapper whose weights it reuses, if it is not trained itself.
        pads_once: Whether padding an image by repeating its edge leaves its spectra unchanged.
        level_jitter: A range in stops. Training shifts the image brightness of half of the patches
            by an amount in this range, to simulate uneven illumination.
        any_camera: Whether it is designed for other cameras than those that it was trained with.
    """

    def decorate(function: Wrapper) -> Wrapper:
        @functools.wraps(function)
        def wrap(backbone: Apply, *args: object, **kwargs: object) -> Apply:
            return function(in_full_precision_by_default(backbone), *args, **kwargs)

        vars(wrap).update(reach=reach, passes=passes, trained_as=trained_as, pads_once=pads_once)
        vars(wrap).update(level_jitter=level_jitter, any_camera=any_camera)
        return wrap

    return decorate


@dataclasses.dataclass(frozen=True)
class Network(Method):
    """A backbone inside a wrapper. Each call wraps it again, so the camera may be traced.

    A camera response of shape (images, bands, channels) gives each image of a batch its own camera.
    The wrapper, and a backbone that names `camera`, then run under `vmap` and see one at a time.
    """

    wrap: Wrapper
    backbone: nn.Module | Nnx
    convention: Convention = dataclasses.field(default_factory=Convention)
    precision: str = "float32"

    def init(self, key: PRNGKeyArray, rgb: Array, camera: Camera) -> Variables:
        """Returns the initial variables for training."""
        return self._adapter.init(key, rgb, camera)

    def predict(
        self, variables: Variables, rgb: RGB, camera: Camera, level: Level = None, key: Key = None
    ) -> tuple[Prediction, Variables]:
        spectra, state = self._predict_from(lambda x: x[0], variables, rgb, camera, level, key)
        return Prediction(spectra), variables if key is None else variables | state

    def predict_all(
        self, variables: Variables, rgb: RGB, camera: Camera, level: Level = None, key: Key = None
    ) -> tuple[list[Prediction], Variables]:
        inputs, count = (variables, rgb, camera, level, key), 1

        def first(outputs: Sequence[Array]) -> Array:
            nonlocal count
            count = len(outputs)
            return outputs[0]

        def predict_from(index: Array) -> tuple[Array, Variables]:
            return self._predict_from(lambda outputs: jnp.stack(outputs)[index], *inputs)

        spectra, state = self._predict_from(first, *inputs)
        every = [spectra]
        if count > 1:  # The backbone does not depend on the index, so `vmap` runs it only once.
            stacked, states = jax.vmap(predict_from)(jnp.arange(count))
            every, state = list(stacked), jax.tree.map(lambda x: x[0], states)
        return [Prediction(x) for x in every], variables if key is None else variables | state

    def level(self, rgb: RGB, camera: Camera) -> Level:
        apply = self.wrap(self._adapter, camera)
        return apply.level(rgb) if isinstance(apply, Contextual) else None

    @property
    def reach(self) -> int | None:
        outer, inner = (getattr(part, "reach", None) for part in (self.wrap, self._adapter.module))
        if outer is None or inner is None or self.convention.min_max:
            return None
        return getattr(self.wrap, "passes", 1) * (outer + inner)

    @property
    def grid(self) -> int:
        return getattr(self._adapter.module, "grid", 1)

    @property
    def pads_once(self) -> bool:
        parts = (getattr(part, "pads_once", False) for part in (self.wrap, self._adapter.module))
        return self.reach is not None and all(parts)

    @property
    def any_camera(self) -> bool:
        return getattr(self.wrap, "any_camera", False)

    @property
    def cuda_options(self) -> Options:
        return getattr(self._adapter.module, "cuda_options", {})

    def with_precision(self, precision: str) -> "Network":
        return dataclasses.replace(self, precision=precision)

    @property
    def level_jitter(self) -> tuple[float, float] | None:
        """The wrapper's range of brightness jitter in stops, if it has one."""
        return getattr(self.wrap, "level_jitter", None)

    def _predict_from(
        self, pick: Pick, variables: Variables, rgb: RGB, camera: Camera, level: Level, key: Key
    ) -> tuple[Array, Variables]:
        """Returns the spectra from one of the backbone's outputs, and the backbone's new state."""
        require_channels(rgb, camera.channels)
        if np.ndim(camera.response) > 2:
            return self._predict_each(pick, variables, rgb, camera, level, key)
        return self._predict(functools.partial(self._run, pick), variables, rgb, camera, level, key)

    def _predict(
        self,
        run: Callable[..., tuple[Array, Variables]],
        variables: Variables,
        rgb: RGB,
        camera: Camera,
        level: Level,
        key: Key,
    ) -> tuple[Array, Variables]:
        """Returns the spectra and the backbone's new state. `run` calls the backbone."""
        state: Variables = {}

        def backbone(narrowed: Variables, x: Array) -> Array:
            images = x.reshape(-1, *x.shape[-3:]) if x.ndim >= 3 else x
            # Only the parameters are cast. Batch statistics keep their precision.
            statistics = {name: variables[name] for name in narrowed if name != "params"}
            output, after = run(narrowed | statistics, images, camera, key)
            state.update(after)
            return output.reshape(*x.shape[:-1], -1)

        apply = self.wrap(self.convention.adapt(in_precision(backbone, self.precision)), camera)
        context = [level] if isinstance(apply, Contextual) else []
        # Training may use the device's reduced precision. In inference it would break invariance.
        in_training = matmul_precision() or "default"
        with jax.default_matmul_precision("highest" if key is None else in_training):
            return apply(variables, rgb, *context), state

    def _predict_each(
        self, pick: Pick, variables: Variables, rgb: RGB, camera: Camera, level: Level, key: Key
    ) -> tuple[Array, Variables]:
        """Like `_predict`, with a camera for each image."""

        def predict(image: Array, response: Array, own_level: Level) -> tuple[Array, Variables]:
            own_camera = camera._replace(response=response)
            run = functools.partial(self._run_mapped, pick)
            return self._predict(run, variables, image, own_camera, own_level, key)

        images, levels = jax.tree.map(lambda x: x[:, None], (rgb, level))
        responses = jnp.asarray(camera.response)
        spectra, state = jax.vmap(predict, axis_name=_IMAGES)(images, responses, levels)
        return spectra[:, 0], jax.tree.map(_shared, state)

    def _run(
        self,
        pick: Pick,
        variables: Variables,
        images: Array,
        camera: Camera,
        key: Key,
        axis: str | None = None,
    ) -> tuple[Array, Variables]:
        output, state = self._adapter(variables, images, camera, key, axis)
        outputs = output if isinstance(output, list | tuple) and output else [output]
        _require_shape(outputs, (*images.shape[:-1], len(camera.response)))  # type: ignore[arg-type]
        return pick(outputs), state

    def _run_mapped(
        self, pick: Pick, variables: Variables, images: Array, camera: Camera, key: Key
    ) -> tuple[Array, Variables]:
        """Runs the backbone under `vmap`. Unless it needs the camera, it gets the whole batch."""
        index = jax.lax.axis_index(_IMAGES)
        if "camera" in self._adapter.parameters:
            own_key = None if key is None else jax.random.fold_in(key, index)
            return self._run(pick, variables, images, camera, own_key, _IMAGES)
        batch = jax.lax.all_gather(images, _IMAGES, tiled=True)
        output, state = self._run(pick, variables, batch, camera, key)
        return _own_part(output.reshape(-1, len(images), *output.shape[1:]), index), state

    @functools.cached_property
    def _adapter(self) -> Backbone:
        return self.backbone if isinstance(self.backbone, Nnx) else Linen(self.backbone)


def require_fit(variables: Variables, like: Variables, source: object) -> None:
    """Raises `InputError` unless `variables` has the same paths and shapes as `like`."""
    given, wanted = (
        {path: np.shape(leaf) for path, leaf in flatten_dict(tree, sep="/").items()}
        for tree in (variables, like)
    )
    for path in sorted(given.keys() | wanted.keys()):
        if given.get(path) != wanted.get(path):
            raise InputError(
                f"The weights of {source} do not fit this network: {path} is "
                f"{given.get(path, 'absent')} there and {wanted.get(path, 'absent')} here. Use the "
                "backbone, options and bands that they were trained with."
            )


@jax.custom_batching.custom_vmap
def _own_part(whole: Array, index: Array) -> Array:
    """Returns `whole[index]`. Mapped over all indices, that needs no gather between devices."""
    return whole[index]


_own_part.def_vmap(lambda size, is_mapped, whole, indices: (whole, True))


def _shared(state: Array) -> Array:
    """Merges the states of a batch's images. Those of batch normalisation are all equal."""
    return state.mean(axis=0) if jnp.issubdtype(state.dtype, jnp.floating) else state[0]


def _require_shape(outputs: Sequence[object], wanted: tuple[int, ...]) -> None:
    for index, output in enumerate(outputs):
        if (shape := getattr(output, "shape", type(output).__name__)) == wanted:
            continue
        if not index:
            raise InputError(
                f"The backbone returns {shape} where {wanted} is needed. It must keep the image's "
                "size and put `bands` channels last."
            )
        raise InputError(
            f"The backbone returns {shape} as output {index}, where {wanted} is needed. Each "
            "output is trained against the whole cube, so resize it with jax.image.resize."
        )
