"""FMNet of Zhang et al. (2020): each pixel mixes subnetworks of different receptive fields."""

import functools
from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from sissr_jax.backbones.layers import RGB, Conv, Cubes, Images
from sissr_jax.physics.camera import project

_conv = functools.partial(Conv, he=True)


class FMNet(nn.Module):
    """FMNet (Zhang et al., 2020). The defaults are Stiebel and Merhof's: 6,652,317 parameters.

    Attributes:
        bands: The number of output bands.
        width: The channels of every hidden layer.
        blocks: The mixture blocks in the trunk; two more fuse them and give the output.
        kernel_sizes: The kernel size of each basis function in a block.
        mixing_depth: The hidden layers of a mixing function; the released checkpoint has 3.
    """

    bands: int = 31
    width: int = 64
    blocks: int = 2
    kernel_sizes: Sequence[int] = (3, 7, 11)
    mixing_depth: int = 1

    @property
    def reach(self) -> int:
        mixture = max(max(self.kernel_sizes) - 1, self.mixing_depth + 2)
        return 1 + self.blocks + (self.blocks + 2) * mixture

    @nn.compact
    def __call__(self, rgb: RGB) -> Cubes:
        # As in the original, red maps to the first band, which reverses the wavelength order.
        channel = np.arange(rgb.shape[-1])
        position = np.linspace(0, channel[-1], self.bands)
        initial = project(rgb, np.maximum(0, 1 - np.abs(position - channel[:, None])))

        mixture = functools.partial(_Mixture, self.width, self.kernel_sizes, self.mixing_depth)
        x, stages = _conv(self.width, use_bias=False, name="input")(initial), []
        for i in range(self.blocks):
            x = nn.relu(_conv(self.width, use_bias=False, name=f"conv_{i}")(x))
            x = mixture(self.width, name=f"block_{i}")(x)
            stages.append(x)
        x = mixture(self.width, name="fuse")(jnp.concatenate(stages, axis=-1))
        return initial + mixture(self.bands, name="output")(x)


class _Mixture(nn.Module):
    width: int
    kernel_sizes: Sequence[int]
    mixing_depth: int
    features: int

    @nn.compact
    def __call__(self, x: Images) -> Images:
        share = x
        for i in range(self.mixing_depth + 1):
            share = nn.relu(_conv(self.width, use_bias=False, name=f"mixing_{i}")(share))
        share = nn.sigmoid(_conv(len(self.kernel_sizes), use_bias=False, name="shares")(share))
        share /= jnp.sum(share, axis=-1, keepdims=True) + 1e-9

        def basis(j: int, size: int) -> Images:
            hidden = nn.relu(_conv(self.width, size, name=f"basis_{j}_first")(x))
            second = _conv(self.features, size, name=f"basis_{j}_second")
            return share[..., j, None] * second(hidden)

        return functools.reduce(jnp.add, (basis(*entry) for entry in enumerate(self.kernel_sizes)))
