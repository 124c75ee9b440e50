"""The layers that the backbones share, with PyTorch's initialisers, as the originals have them."""

import functools
import math
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from sissr_jax.backbones import operations
from sissr_jax.backbones.plain import Images

RGB = Float[Array, "*batch height width 3"]
Cubes = Float[Array, "*batch height width bands"]


def uniform(fan_in: int) -> nn.initializers.Initializer:
    """PyTorch's default for weights and biases: uniform within 1 / sqrt(fan_in)."""

    def init(key: PRNGKeyArray, shape: tuple[int, ...], dtype: object = None) -> Array:
        bound = 1 / math.sqrt(fan_in)
        return jax.random.uniform(key, shape, minval=-bound, maxval=bound)

    return init


def pad(x: Images, before: int, after: int, mode: str = "constant") -> Images:
    """Pads both spatial axes alike."""
    return jnp.pad(x, [(0, 0)] * (x.ndim - 3) + [(before, after)] * 2 + [(0, 0)], mode=mode)


class Conv(nn.Module):
    """The one convolution of all backbones.

    Attributes:
        features: The number of output channels.
        size: The side of the kernel.
        padding: `zeros` and `reflect` keep the size, and `none` shrinks it. `full` grows it, and
            is a transposed convolution of stride 1 with its kernel reversed.
        stride: The step between outputs.
        use_bias: Whether to add a bias.
        he: Whether the kernel starts as He's normal by fan-out, instead of PyTorch's default.
    """

    features: int
    size: int = 3
    padding: Literal["zeros", "reflect", "none", "full"] = "zeros"
    stride: int = 1
    use_bias: bool = True
    he: bool = False

    @nn.compact
    def __call__(self, x: Images) -> Images:
        # PyTorch takes a transposed convolution's fan-in from its outputs.
        default = uniform(self.size**2 * (self.features if self.padding == "full" else x.shape[-1]))
        init = nn.initializers.variance_scaling(2, "fan_out", "normal") if self.he else default
        kernel = self.param("kernel", init, (self.size, self.size, x.shape[-1], self.features))

        margin = {"none": 0, "full": self.size - 1}.get(self.padding, (self.size - 1) // 2)
        if self.padding == "reflect":
            x, margin = pad(x, margin, margin, "reflect"), 0
        kernel = jnp.asarray(kernel)
        stack = x.reshape(-1, *x.shape[-3:]).astype(kernel.dtype)
        y = operations.convolve(stack, kernel, margin=margin, stride=self.stride)
        y = y.reshape(*x.shape[:-3], *y.shape[1:])
        return y + self.param("bias", default, (self.features,)) if self.use_bias else y


class Depthwise(nn.Module):
    """A 3x3 convolution of each channel alone."""

    @nn.compact
    def __call__(self, x: Images) -> Images:
        kernel = jnp.asarray(self.param("kernel", uniform(9), (3, 3, 1, x.shape[-1])))
        stack = x.reshape(-1, *x.shape[-3:]).astype(kernel.dtype)
        return operations.depthwise(stack, kernel).reshape(x.shape)


def _mix_channels(x: Images, kernel: Array, *_: object, **__: object) -> Images:
    return operations.mix_channels(x, kernel)


Dense = functools.partial(nn.Dense, dot_general=_mix_channels)
"""Flax's layer for images, which is also a 1x1 convolution."""


def linear(x: Images, features: int, name: str) -> Images:
    """A matrix product over the channels, without bias."""
    return Dense(features, use_bias=False, kernel_init=uniform(x.shape[-1]), name=name)(x)
