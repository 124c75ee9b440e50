"""Dispatches each operation of `plain.py` to the fastest variant for the platform.

All variants are traced, and JAX keeps the one for the platform that a program is lowered for. A
program that is exported from a CPU for a GPU therefore gets the GPU's, and so does its gradient.
"""

import functools
from collections.abc import Callable

import jax
from jaxtyping import Array

from sissr_jax.backbones import accelerator, cpu, plain

Operation = Callable[..., Array]


def _by_platform(name: str, *static: str) -> Operation:
    """Returns the named operation of `plain`, which `cpu` and `accelerator` may override."""
    modules = {cpu: ("cpu",), accelerator: ("cuda", "rocm", "tpu"), plain: ("default",)}

    @functools.wraps(getattr(plain, name))
    def operation(*arrays: Array, **options: int | float) -> Array:
        branches: dict[str, Operation] = {}
        for module, platforms in modules.items():
            if variant := getattr(module, name, None):
                branches |= dict.fromkeys(platforms, functools.partial(variant, **options))
        return jax.lax.platform_dependent(*arrays, **branches)

    # Under `jit`, layers of one shape are traced and differentiated only once.
    return jax.jit(operation, static_argnames=static)


convolve = _by_platform("convolve", "margin", "stride")
depthwise = _by_platform("depthwise")
mix_channels = _by_platform("mix_channels")
gelu = _by_platform("gelu")
layer_norm = _by_platform("layer_norm", "channels", "epsilon")
carry = _by_platform("carry")
attend = _by_platform("attend")
