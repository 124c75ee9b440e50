"""MST++ of Cai et al. (2022): U-shaped stages whose attention runs across channels."""

import functools

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from sissr_jax.backbones import operations
from sissr_jax.backbones.layers import RGB, Conv, Cubes, Dense, Depthwise, Images, linear, uniform

_conv = functools.partial(Conv, use_bias=False)
_dense = functools.partial(Dense, kernel_init=nn.initializers.normal(0.02))


class MSTPlusPlus(nn.Module):
    """The defaults are the original: 1,619,625 parameters.

    Attributes:
        bands: The number of output bands.
        width: The channels of an attention head. The original has as many as bands, which is
            the default; any other width adds a 1x1 layer to the global skip.
        stages: The number of U-shaped stages.
    """

    bands: int = 31
    width: int | None = None
    stages: int = 3

    @nn.compact
    def __call__(self, rgb: RGB) -> Cubes:
        height, width = rgb.shape[-3:-1]
        margins = [(0, 0)] * (rgb.ndim - 3) + [(0, -height % 8), (0, -width % 8), (0, 0)]
        x = skip = _conv(self.width or self.bands, name="input")(jnp.pad(rgb, margins, "reflect"))
        for i in range(self.stages):
            x = _Stage(name=f"stage_{i}")(x)
        if skip.shape[-1] != self.bands:
            skip = linear(skip, self.bands, "skip")
        return (_conv(self.bands, name="output")(x) + skip)[..., :height, :width, :]


class _Stage(nn.Module):
    @nn.compact
    def __call__(self, inputs: Images) -> Images:
        width = inputs.shape[-1]
        x, skips = _conv(width, name="embedding")(inputs), []
        for level in (0, 1):
            skips.append(_Block(2**level, name=f"encoder_{level}")(x))
            x = _conv(2 * x.shape[-1], 4, stride=2, name=f"down_{level}")(skips[-1])
        x = _Block(4, name="bottleneck")(x)
        for level in (1, 0):
            x = jnp.concatenate([_Upsample(name=f"up_{level}")(x), skips[level]], axis=-1)
            x = linear(x, x.shape[-1] // 2, f"fuse_{level}")
            x = _Block(2**level, name=f"decoder_{level}")(x)
        return inputs + _conv(width, name="mapping")(x)


class _Block(nn.Module):
    heads: int

    @nn.compact
    def __call__(self, x: Images) -> Images:
        *batch, _, _, width = x.shape
        q, k, v = (_dense(width, use_bias=False, name=name)(x) for name in "qkv")
        position = operations.gelu(Depthwise(name="position_0")(v))
        position = Depthwise(name="position_1")(position)

        q, k = (t.reshape(*batch, -1, width) for t in (q, k))
        q_norm, k_norm = (jnp.sqrt(jnp.maximum(jnp.sum(t * t, axis=-2), 1e-24)) for t in (q, k))
        cosine = jnp.einsum("...pi,...pj->...ij", k, q) / k_norm[..., None] / q_norm[..., None, :]
        # All heads are one block-diagonal matrix, which joins the kernel of the projection.
        head = np.arange(width) // (width // self.heads)
        rescale = self.param("rescale", nn.initializers.ones, (self.heads, 1, 1))[head, 0]
        attention = nn.softmax(cosine * rescale, where=head == head[:, None])

        def attend(v: Images, kernel: Array, *_: object, **__: object) -> Images:
            return operations.mix_channels(v, attention.mT @ kernel)

        x += _dense(width, dot_general=attend, name="project")(v) + position

        y = nn.LayerNorm(1e-5, use_fast_variance=False, name="norm")(x)
        y = operations.gelu(linear(y, 4 * width, "expand"))
        y = operations.gelu(Depthwise(name="depthwise")(y))
        return x + linear(y, width, "contract")


class _Upsample(nn.Module):
    """A 2x2 transposed convolution of stride 2 that halves the channels."""

    @nn.compact
    def __call__(self, x: Images) -> Images:
        *batch, height, width, channels = x.shape
        features = channels // 2
        init = uniform(4 * features)
        # Like `Conv`, it keeps a transposed kernel reversed.
        kernel = self.param("kernel", init, (2, 2, channels, features))[::-1, ::-1]
        y = jnp.einsum("...hwc,abco->...hawbo", x, kernel)
        return y.reshape(*batch, 2 * height, 2 * width, features) + self.param(
            "bias", init, (features,)
        )
