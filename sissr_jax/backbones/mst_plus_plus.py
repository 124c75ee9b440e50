"""MST++ of Cai et al. (2022): U-shaped stages whose attention runs across channels."""

import functools
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp

from sissr_jax.backbones import channel_attention
from sissr_jax.backbones.layers import (
    RGB,
    Conv,
    Cubes,
    Dense,
    Depthwise,
    LayerNorm,
    affine,
    gelu,
    linear,
    merge,
    upsample_and_fuse,
)
from sissr_jax.backbones.padding import Padded
from sissr_jax.compiler_options import Options

_conv = functools.partial(Conv, use_bias=False)


class MSTPlusPlus(nn.Module):
    """MST++ (Cai et al., 2022). The defaults give the original, with 1,619,625 parameters.

    Attributes:
        bands: The number of output bands.
        width: The channels of an attention head. By default it equals `bands`, as in the original.
            Any other width adds a 1x1 layer to the global skip connection.
        stages: The number of U-shaped stages.
    """

    bands: int = 31
    width: int | None = None
    stages: int = 3

    # XLA would spend over a minute tuning Triton kernels for the many small matrix products.
    cuda_options: ClassVar[Options] = {"xla_gpu_enable_triton_gemm": False}

    @nn.compact
    def __call__(self, rgb: RGB) -> Cubes:
        height, width = rgb.shape[-3:-1]
        margins = [(0, 0)] * (rgb.ndim - 3) + [(0, -height % 8), (0, -width % 8), (0, 0)]
        x = Padded.of(jnp.pad(rgb, margins, "reflect"))
        x = skip = _conv(self.width or self.bands, name="input")(x)
        for i in range(self.stages):
            x = _Stage(name=f"stage_{i}")(x)
        if skip.channels != self.bands:
            skip = linear(skip, self.bands, "skip")
        x = _conv(self.bands, name="output")(x) + skip
        return x.unpadded()[..., :height, :width, :]


class _Stage(nn.Module):
    @nn.compact
    def __call__(self, inputs: Padded) -> Padded:
        x, skips = _conv(inputs.channels, name="embedding")(inputs), []
        for level in (0, 1):
            skips.append(_Block(2**level, name=f"encoder_{level}")(x))
            x = _conv(2 * x.channels, 4, stride=2, name=f"down_{level}")(skips[-1])
        x = _Block(4, name="bottleneck")(x)
        for level in (1, 0):
            x = upsample_and_fuse(x, skips[level], f"up_{level}", f"fuse_{level}")
            x = _Block(2**level, name=f"decoder_{level}")(x)
        return inputs + _conv(inputs.channels, name="mapping")(x)


class _Block(nn.Module):
    """Spectral-wise multi-head self-attention, followed by a feed-forward network."""

    heads: int

    @nn.compact
    def __call__(self, x: Padded) -> Padded:
        width = x.channels
        dense = functools.partial(Dense, width, kernel_init=nn.initializers.normal(0.02))
        queries, keys = (dense(use_bias=False, name=name).weights(width)[0] for name in "qk")
        rescale = self.param("rescale", nn.initializers.ones, (self.heads, 1, 1))
        attention = channel_attention.weights(channel_attention.cosines(x, keys, queries), rescale)

        values = dense(use_bias=False, name="v")(x)
        position = Depthwise(name="position_1")(gelu(Depthwise(name="position_0")(values)))
        kernel, bias = dense(name="project").weights(width)
        x += affine(values, merge(attention.mT, kernel).astype(kernel.dtype), bias) + position

        y = gelu(linear(LayerNorm(name="norm")(x), 4 * width, "expand"))
        y = gelu(Depthwise(name="depthwise")(y))
        return x + linear(y, width, "contract")
