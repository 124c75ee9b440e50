"""Adapters that give Linen and NNX backbones the same calling convention.

The variables are a plain dict that holds `params` and any state, such as batch statistics. A
backbone whose call names `camera` gets the camera that took its images.
"""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Container
from typing import TYPE_CHECKING, Any, TypeAlias

import flax.linen as nn
import jax
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, PRNGKeyArray, PyTree

from sissr_jax.physics.camera import Camera

if TYPE_CHECKING:  # At run time, it is imported only for a custom NNX backbone.
    from flax import nnx

Key = PRNGKeyArray | None
Output: TypeAlias = PyTree
"""An array, or a list of them for deep supervision."""

# A switch is an argument or field that selects training mode. These are their training values.
_SWITCHES = {
    **dict.fromkeys(("train", "training", "is_train", "is_training", "update_stats"), True),
    **dict.fromkeys(("deterministic", "use_running_average", "inference", "is_eval"), False),
}


@dataclasses.dataclass(frozen=True)
class Linen:
    """Adapts a Linen module, and sets any switch, such as `train`, in its call or its fields."""

    module: nn.Module

    @property
    def parameters(self) -> Container[str]:
        """The names of the arguments of its call."""
        return inspect.signature(self.module.__call__).parameters

    def init(self, key: PRNGKeyArray, rgb: Array, camera: Camera) -> PyTree:
        module, arguments = self._in_mode(camera, training=False)
        return dict(module.init(key, rgb, **arguments))

    def __call__(
        self, variables: PyTree, rgb: Array, camera: Camera, key: Key, axis: str | None = None
    ) -> tuple[Output, PyTree]:
        """Returns the output and the new state. Passing a PRNG key turns on training mode.

        If the batch is spread over a `vmap`, batch normalisation must be given that `axis`.
        """

        def over_axis(method: Callable, args: tuple, kwargs: dict, context: Any) -> object:
            if isinstance(context.module, nn.BatchNorm):  # It is a copy, made for this call.
                object.__setattr__(context.module, "axis_name", axis)
            return method(*args, **kwargs)

        state = [name for name in variables if name != "params"]
        rngs = {"params": jax.random.key(0) if key is None else key}  # All streams fall back on it.
        module, arguments = self._in_mode(camera, training=key is not None)
        with nn.intercept_methods(over_axis) if axis else contextlib.nullcontext():
            return module.apply(variables, rgb, rngs=rngs, mutable=state, **arguments)

    def statistics(self, variables: PyTree) -> dict[tuple[str, ...], Array]:
        """Returns the batch statistics among the variables, by their paths."""
        return flatten_dict(variables.get("batch_stats", {}))

    def _in_mode(self, camera: Camera, training: bool) -> tuple[nn.Module, dict]:
        """Returns the module for a mode, and the arguments that its call takes for it."""
        of_call = _arguments(self.parameters, camera, training)
        fields = {field.name for field in dataclasses.fields(self.module)} - of_call.keys()
        of_module = switches(fields, training)
        return self.module.clone(**of_module) if of_module else self.module, of_call


@dataclasses.dataclass(frozen=True)
class Nnx:
    """Adapts an NNX module, given as a function `build(rngs=rngs)`.

    The mode is set with `train` or `eval`, and with any switches in its call or attributes. Each
    call builds the module again, seeds its random streams with the step's key, and loads the
    variables into it. `jit` drops the unused initialisers.
    """

    build: Callable[..., "nnx.Module"]

    @functools.cached_property
    def module(self) -> "nnx.Module":
        """The abstract module, for reading its attributes."""
        from flax import nnx

        return nnx.eval_shape(lambda: self.build(rngs=nnx.Rngs(0)))

    @property
    def parameters(self) -> Container[str]:
        """The names of the arguments of its call."""
        return inspect.signature(self.module).parameters

    def init(self, key: PRNGKeyArray, rgb: Array, camera: Camera) -> PyTree:
        from flax import nnx

        return _variables_of(self.build(rngs=nnx.Rngs(key)))

    def __call__(
        self, variables: PyTree, rgb: Array, camera: Camera, key: Key, axis: str | None = None
    ) -> tuple[Output, PyTree]:
        """Like the call of `Linen`."""
        from flax import nnx

        module = self.build(rngs=nnx.Rngs(0 if key is None else key))
        state = nnx.state(module)
        for collection in variables.values():
            nnx.replace_by_pure_dict(state, collection)
        nnx.update(module, state)
        mode = "eval" if key is None else "train"
        if callable(getattr(module, mode)):
            getattr(module, mode)()
        else:  # A switch of that name hides the method.
            getattr(nnx.Module, mode)(module)
        for _, layer in nnx.iter_modules(module):
            flags = [name for name, value in vars(layer).items() if isinstance(value, bool)]
            for name, value in switches(flags, training=key is not None).items():
                setattr(layer, name, value)
            if axis and isinstance(layer, nnx.BatchNorm):
                layer.axis_name = axis
        arguments = _arguments(self.parameters, camera, training=key is not None)
        output, after = module(rgb, **arguments), _variables_of(module)
        return output, {name: after[name] for name in variables if name != "params"}

    def statistics(self, variables: PyTree) -> dict[tuple[str, ...], Array]:
        """Returns the batch statistics among the variables, by their paths."""
        from flax import nnx

        kept = flatten_dict(nnx.to_pure_dict(nnx.state(self.module, nnx.BatchStat)))
        paths, state = {tuple(map(str, k)) for k in kept}, flatten_dict(variables.get("state", {}))
        return {path: value for path, value in state.items() if path in paths}


def switches(names: Container[str], training: bool) -> dict:
    """Returns the values, in training or in inference, of the switches among some names."""
    return {name: on == training for name, on in _SWITCHES.items() if name in names}


def _arguments(names: Container[str], camera: Camera, training: bool) -> dict:
    """Returns the keyword arguments for a call with these parameters."""
    return switches(names, training) | ({"camera": camera} if "camera" in names else {})


def _variables_of(module: "nnx.Module") -> PyTree:
    """Returns the variables with string keys, as model files need. NNX indexes lists by int."""
    from flax import nnx

    params, _, state = nnx.state(module, nnx.Param, nnx.Any(nnx.RngState, nnx.Intermediate), ...)
    variables = {"params": nnx.to_pure_dict(params), "state": nnx.to_pure_dict(state)}
    return unflatten_dict({tuple(map(str, k)): v for k, v in flatten_dict(variables).items()})


Backbone = Linen | Nnx
