"""The networks: Flax modules that map (..., H, W, C) to (..., H, W, bands), for any H and W.

A network with a bounded receptive field gives its radius in pixels as the attribute `reach`.
"""

from sissr_jax.backbones import channel_attention, layers
from sissr_jax.backbones.awan import AWAN
from sissr_jax.backbones.compact import Compact
from sissr_jax.backbones.fmnet import FMNet
from sissr_jax.backbones.hscnn_r import HSCNNR
from sissr_jax.backbones.mst_plus_plus import MSTPlusPlus
from sissr_jax.backbones.padding import Padded
from sissr_jax.backbones.precision import in_precision
from sissr_jax.backbones.torch_weights import Convention, from_torch
from sissr_jax.backbones.unet import UNet

__all__ = [
    "AWAN",
    "BACKBONES",
    "HSCNNR",
    "Compact",
    "Convention",
    "FMNet",
    "MSTPlusPlus",
    "Padded",
    "UNet",
    "channel_attention",
    "from_torch",
    "in_precision",
    "layers",
]

BACKBONES = {
    "unet": UNet,
    "hscnn_r": HSCNNR,
    "awan": AWAN,
    "fmnet": FMNet,
    "mst_plus_plus": MSTPlusPlus,
    "compact": Compact,
}
