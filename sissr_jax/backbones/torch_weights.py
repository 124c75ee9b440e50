"""Imports weights that were trained with the authors' PyTorch code. It does not need PyTorch."""

import dataclasses
import re
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, PyTree

from sissr_jax.backbones.awan import AWAN
from sissr_jax.backbones.torch_layouts import LAYOUTS, StateDict
from sissr_jax.errors import InputError, unknown

VARIANTS = {"unet_preproc": "unet", "fmnet_deepmix": "fmnet", "awan_96": "awan"}
_TORCH_LEAVES = {"kernel": "weight", "scale": "weight", "negative_slope": "weight"}
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")


def from_torch(backbone: str, state_dict: StateDict) -> tuple[nn.Module, PyTree]:
    """Converts a PyTorch state dict to an equivalent Flax module and its variables.

    The width, depth, number of bands and variant are inferred from the weights. The prefixes that
    `DataParallel` and `torch.compile` add to the names are ignored.
    """
    backbone = VARIANTS.get(backbone, backbone)
    if backbone not in LAYOUTS:
        raise unknown("backbone", backbone, LAYOUTS)
    state = {_WRAPPERS.sub("", key): np.asarray(value) for key, value in state_dict.items()}

    def mismatch(reason: str) -> InputError:
        return InputError(
            f"These are not weights of {backbone}: {reason}. Pass the backbone that they belong to."
        )

    try:
        module, names = LAYOUTS[backbone](state)
    except (KeyError, ValueError, TypeError) as error:
        raise mismatch(f"the layers that determine its size are missing ({error})") from error
    shapes = jax.eval_shape(module.init, jax.random.key(0), jnp.zeros((1, 1, 3)))["params"]

    params = {}
    for path, wanted in traverse_util.flatten_dict(shapes).items():
        *layer, leaf = path
        key = f"{names.get('/'.join(layer))}.{_TORCH_LEAVES.get(leaf, leaf)}"
        if key not in state:
            raise mismatch(f"{key} is missing")
        value = state.pop(key)
        if leaf == "kernel":
            value = _kernel(value, transposed=layer[-1].startswith("up_"))
        if value.squeeze().shape != tuple(n for n in wanted.shape if n != 1):
            raise mismatch(f"{key} has the wrong shape")
        params[path] = jnp.asarray(value.reshape(wanted.shape), jnp.float32)
    if state:
        raise mismatch(f"{next(iter(state))} is not one of its weights")
    return module, {"params": traverse_util.unflatten_dict(params)}


def _kernel(weight: np.ndarray, *, transposed: bool) -> np.ndarray:
    if weight.ndim != 4:
        return weight.T
    return weight.transpose(2, 3, 0, 1)[::-1, ::-1] if transposed else weight.transpose(2, 3, 1, 0)


@dataclasses.dataclass(frozen=True)
class Convention:
    """The input and output format that a network was trained with.

    The defaults are RGB order, (height, width) axes and white at 1.

    Attributes:
        input_range: The network's input value for white, such as 255.
        output_range: The network's output value for 1, such as 4095.
        min_max: Whether each image was first stretched to span [0, 1].
        bgr: Whether blue came first.
        swap_axes: Whether images were given as (width, height).
    """

    input_range: float = 1.0
    output_range: float = 1.0
    min_max: bool = False
    bgr: bool = False
    swap_axes: bool = False

    def adapt(self, apply: Callable[..., Array]) -> Callable[[PyTree, Array], Array]:
        """Wraps `apply` so that it takes and returns data in the default format."""

        def transpose(x: Array) -> Array:
            return x.swapaxes(-3, -2) if self.swap_axes else x

        def adapted(variables: PyTree, rgb: Array) -> Array:
            if self.min_max:
                rgb = rgb - jnp.min(rgb, axis=(-3, -2, -1), keepdims=True)
                span = jnp.max(rgb, axis=(-3, -2, -1), keepdims=True)
                rgb = rgb / jnp.where(span == 0, 1, span)
            rgb = transpose(rgb[..., ::-1] if self.bgr else rgb) * self.input_range
            return transpose(apply(variables, rgb)) / self.output_range

        return adapted


CONVENTIONS = {
    "unet": Convention(input_range=255.0, output_range=4095.0, bgr=True),
    "hscnn_r": Convention(swap_axes=True),
    "awan": Convention(),
    "fmnet": Convention(),
    "mst_plus_plus": Convention(min_max=True),
    "awan_96": Convention(min_max=True),  # The AWAN of the MST++ toolbox.
}
"""The convention of each network in its authors' training code."""


def authors_convention(backbone: str, module: nn.Module) -> Convention:
    """Returns the authors' convention. An AWAN of width 96 is taken to be the MST++ toolbox's."""
    if isinstance(module, AWAN) and module.width == 96:
        backbone = "awan_96"
    return CONVENTIONS[backbone if backbone in CONVENTIONS else VARIANTS[backbone]]
