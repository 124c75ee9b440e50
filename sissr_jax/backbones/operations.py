"""The one place where a CPU's kernels take the place of the plain operations.

Both are traced, and JAX keeps the one for the platform that a program is lowered for. So a program
that is exported from a CPU for an accelerator is the plain one, and so is its gradient.
"""

import functools
from collections.abc import Callable

import jax
from jaxtyping import Array

from sissr_jax.backbones import cpu, plain

Operation = Callable[..., Array]


def _by_platform(default: Operation, on_cpu: Operation, *static: str) -> Operation:
    @functools.wraps(default)
    def operation(*arrays: Array, **sizes: int) -> Array:
        return jax.lax.platform_dependent(
            *arrays,
            cpu=functools.partial(on_cpu, **sizes),
            default=functools.partial(default, **sizes),
        )

    # Under `jit`, layers of one shape are traced and differentiated only once.
    return jax.jit(operation, static_argnames=static)


convolve = _by_platform(plain.convolve, cpu.convolve, "margin", "stride")
depthwise = _by_platform(plain.depthwise, cpu.depthwise)
mix_channels = _by_platform(plain.mix_channels, cpu.mix_channels)
gelu = _by_platform(plain.gelu, cpu.gelu)
carry = _by_platform(plain.carry, cpu.carry)
attend = _by_platform(plain.attend, cpu.attend)
