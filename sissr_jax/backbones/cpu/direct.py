"""XLA's own unpadded convolution, with a gradient that is quick wherever it stands.

The CPU has a quick kernel for one order of the axes, and a gradient's convolutions have others.
XLA reorders them at the top of a program, but not in a loop or a branch, where they then take ten
times as long.
"""

import functools

import jax
from jaxtyping import Array

from sissr_jax.backbones import plain
from sissr_jax.backbones.plain import Kernel, Stack

_barrier = jax.lax.optimization_barrier


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def direct(x: Stack, kernel: Kernel, stride: int) -> Stack:
    """Cross-correlates without padding."""
    return plain.convolve(x, kernel, stride=stride)


@direct.defjvp
def _direct_derivative(
    stride: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    """The product rule, with each term's axes in the order that transposes into the quick one."""
    (x, kernel), (dx, dkernel) = primals, tangents

    def convolve(x: Array, kernel: Array, layout: tuple[str, str, str]) -> Array:
        return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, "VALID", None, None, layout)

    by_input = convolve(dx, _barrier(kernel.swapaxes(2, 3)), ("NHWC", "HWOI", "NHWC"))
    transposed = _barrier(x.swapaxes(0, 3)), dkernel.transpose(2, 0, 1, 3)
    by_kernel = _barrier(convolve(*transposed, ("CHWN", "IHWO", "HWNC"))).transpose(2, 0, 1, 3)
    return direct(x, kernel, stride), by_input + by_kernel
