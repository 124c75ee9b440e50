"""HSCNN-R of Shi et al. (2018): a plain residual network."""

import functools

import flax.linen as nn

from sissr_jax.backbones import operations
from sissr_jax.backbones.layers import RGB, Conv, Cubes


class HSCNNR(nn.Module):
    """HSCNN-R (Shi et al., 2018). The defaults give the original, with 1,238,303 parameters.

    Attributes:
        bands: The number of output bands.
        width: The channels of every hidden layer.
        blocks: The number of residual blocks.
    """

    bands: int = 31
    width: int = 64
    blocks: int = 16

    @property
    def reach(self) -> int:
        return 2 * self.blocks + 3

    @nn.compact
    def __call__(self, rgb: RGB) -> Cubes:
        conv = functools.partial(Conv, self.width, he=True)
        x = features = conv(name="input")(rgb)
        for i in range(self.blocks):
            branch = nn.relu(conv(name=f"block_{i}_first")(x))
            x = operations.carry(nn.relu(x + conv(name=f"block_{i}_second")(branch)))
        x = nn.relu(conv(name="tail")(x) + features)
        return Conv(self.bands, he=True, name="output")(x)
