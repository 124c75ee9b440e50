"""AWAN of Li et al. (2020): dual residual blocks, channel gates and non-local attention."""

import functools
import math

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from sissr_jax.backbones import operations
from sissr_jax.backbones.layers import RGB, Conv, Cubes, Images, linear, uniform

_conv = functools.partial(Conv, padding="reflect", use_bias=False)
_prelu = functools.partial(nn.PReLU, negative_slope_init=0.25)


class AWAN(nn.Module):
    """AWAN (Li et al., 2020). The defaults give the original, with 17,461,521 parameters.

    Attributes:
        bands: The number of output bands.
        width: The channels of every hidden layer. The MST++ toolbox uses 96.
        blocks: The number of dual residual attention blocks.
        reduction: The factor by which a channel gate's hidden layer is narrower.
    """

    bands: int = 31
    width: int = 200
    blocks: int = 8
    reduction: int = 16

    @nn.compact
    def __call__(self, rgb: RGB) -> Cubes:
        x = _prelu(name="input_prelu")(_conv(self.width, name="input")(rgb))
        x = residual = features = _conv(self.width, name="head")(x)
        for i in range(self.blocks):
            x, residual = _Block(self.reduction, name=f"block_{i}")(x, residual)
        x = _prelu(name="output_prelu")(_conv(self.width, name="tail")(x) + features)
        return _NonLocal(name="non_local")(_conv(self.bands, name="output")(x))


class _Block(nn.Module):
    reduction: int

    @nn.compact
    def __call__(self, x: Images, residual: Images) -> tuple[Images, Images]:
        width = x.shape[-1]
        y = _prelu(name="first_prelu")(_conv(width, name="first")(x))
        y = _prelu(name="second_prelu")(_conv(width, name="second")(y) + x)
        residual = _prelu(name="up_prelu")(_conv(width, 5, name="up")(y) + residual)
        residual = operations.carry(residual)

        attention = nn.softmax(linear(residual, 1, "score"), axis=(-3, -2))
        gate = jnp.sum(attention * residual, axis=(-3, -2), keepdims=True)
        gate = _prelu(name="gate_prelu")(linear(gate, max(width // self.reduction, 1), "squeeze"))
        gate = nn.sigmoid(linear(gate, width, "excite"))
        x = _prelu(name="down_prelu")(_conv(width, name="down")(residual * gate) + x)
        return operations.carry(x), residual


class _NonLocal(nn.Module):
    """Second-order attention within each quadrant of the image (PSNL). It starts as identity."""

    @nn.compact
    def __call__(self, x: Images) -> Images:
        *batch, height, width, bands = x.shape
        inner = max(bands // 8, 1)
        dense = functools.partial(nn.Dense, use_bias=False, kernel_init=uniform(bands))
        keys, values = dense(inner, name="keys")(x), dense(inner, name="values")(x)

        def quadrant(rows: slice, columns: slice) -> Array:
            k, v = keys[..., rows, columns, :], values[..., rows, columns, :]
            if not v.size:
                return v
            flat = (math.prod(batch), -1, inner)
            return operations.attend(k.reshape(flat), v.reshape(flat)).reshape(v.shape)

        def halves(size: int) -> tuple[slice, slice]:
            return slice(size // 2), slice(size // 2, size)

        strips = [
            jnp.concat([quadrant(r, c) for c in halves(width)], axis=-2) for r in halves(height)
        ]
        mix = dense(bands, kernel_init=nn.initializers.zeros, name="mix")
        return x + mix(jnp.concat(strips, axis=-3))
