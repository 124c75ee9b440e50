"""Imports weights that were trained with the authors' PyTorch code. It does not need PyTorch.

Each function in `LAYOUTS` infers a backbone's size from a state dict. It returns the module, and a
dict from its layers to the authors' names, in the authors' order where that matters.
"""

import dataclasses
import itertools
import re
from collections.abc import Callable, Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, PyTree

from sissr_jax.backbones.awan import AWAN
from sissr_jax.backbones.fmnet import FMNet
from sissr_jax.backbones.hscnn_r import HSCNNR
from sissr_jax.backbones.mst_plus_plus import MSTPlusPlus
from sissr_jax.backbones.unet import UNet
from sissr_jax.errors import InputError, unknown

StateDict = Mapping[str, np.ndarray]
Layout = tuple[nn.Module, dict[str, str]]

VARIANTS = {"unet_preproc": "unet", "fmnet_deepmix": "fmnet", "awan_96": "awan"}
_TORCH_LEAVES = {"kernel": "weight", "scale": "weight", "negative_slope": "weight"}
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")


def from_torch(backbone: str, state_dict: StateDict) -> tuple[nn.Module, PyTree]:
    """Converts a PyTorch state dict to an equivalent Flax module and its variables.

    The width, depth, variant and numbers of channels and bands are inferred from the weights. The
    prefixes that `DataParallel` and `torch.compile` add to the names are ignored.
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
    image = jnp.zeros((1, 1, _input_channels(state, names)))
    shapes = jax.eval_shape(module.init, jax.random.key(0), image)["params"]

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


def _input_channels(state: StateDict, names: dict[str, str]) -> int:
    """Returns the inputs of the first convolution, or 3 if the weights lack it."""
    first = state.get(f"{names.get('input') or names['down_0']}.weight")
    return first.shape[1] if first is not None and first.ndim == 4 else 3


def _kernel(weight: np.ndarray, *, transposed: bool) -> np.ndarray:
    if weight.ndim != 4:
        return weight.T
    return weight.transpose(2, 3, 0, 1)[::-1, ::-1] if transposed else weight.transpose(2, 3, 1, 0)


@dataclasses.dataclass(frozen=True)
class Convention:
    """The format that a network was trained with. The default is upright RGB with white at 1.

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


def unet(state: StateDict) -> Layout:
    def prefix(level: int) -> str:
        return "model." + "inmodel.0." * level

    depth = _count(state, lambda level: prefix(level) + "down.0.weight")
    names = {"preprocess": "preproc"}
    for level in range(depth):
        names[f"down_{level}"] = prefix(level) + "down.0"
        names[f"up_{level}"] = prefix(level) + f"inmodel.{int(level < depth - 1)}"
    widths = tuple(len(state[f"{names[f'down_{level}']}.weight"]) for level in range(depth))
    return UNet(len(state[f"{names['up_0']}.bias"]), widths, "preproc.weight" in state), names


def hscnn_r(state: StateDict) -> Layout:
    blocks = _count(state, "conv_seq.{}.conv1.weight".format)
    names = {"input": "input_conv", "tail": "conv", "output": "output_conv"}
    for i in range(blocks):
        names[f"block_{i}_first"] = f"conv_seq.{i}.conv1"
        names[f"block_{i}_second"] = f"conv_seq.{i}.conv2"
    bands, width = state["output_conv.weight"].shape[:2]
    return HSCNNR(bands, width, blocks), names


def awan(state: StateDict) -> Layout:
    head = {
        "input": "input_conv2D.conv2d",
        "input_prelu": "input_prelu2D",
        "head": "head_conv2D.conv2d",
    }
    block = {
        "first": "conv1.conv2d",
        "first_prelu": "relu1",
        "second": "conv2.conv2d",
        "second_prelu": "relu2",
        "up": "up_conv.conv2d",
        "up_prelu": "up_relu",
        "score": "se.conv",
        "squeeze": "se.fc.0",
        "gate_prelu": "se.fc.1",
        "excite": "se.fc.2",
        "down": "down_conv.conv2d",
        "down_prelu": "down_relu",
    }
    tail = {
        "tail": "tail_conv2D.conv2d",
        "output_prelu": "output_prelu2D",
        "output": "output_conv2D.conv2d",
        "non_local/values": "tail_nonlocal.non_local.g",
        "non_local/mix": "tail_nonlocal.non_local.W",
        "non_local/keys": "tail_nonlocal.non_local.theta",
    }
    blocks = (len(state) - len(head) - len(tail)) // len(block)
    names = dict(head)
    for i in range(blocks):
        names |= _nest(f"block_{i}", f"backbone.{i}", block)
    names |= tail

    # The authors' loader pairs tensors by position, so a checkpoint may have other names.
    keys = [f"{name}.weight" for name in names.values()]
    if set(keys) != set(state):
        names = {k: v.removesuffix(".weight") for k, v in zip(names, state, strict=False)}
    bands, width = state[f"{names['output']}.weight"].shape[:2]
    return AWAN(bands, width, blocks), names


def fmnet(state: StateDict) -> Layout:
    blocks = _count(state, "convs.{}.0.conv.weight".format)
    if "cblock.rep.input.weight" in state:
        mixtures = {f"block_{i}": f"blocks.{i}.{{}}" for i in range(blocks)}
        mixtures |= {"fuse": "cblock.{}", "output": "oblock.{}"}
    else:  # The definition that the training script imports.
        mixtures = {f"block_{i}": f"{{}}s.{i}" for i in range(blocks)}
        mixtures |= {"fuse": "c{}", "output": "o{}"}
    mixing, basis = (mixtures["fuse"].format(part) for part in ("rep", "dic"))
    depth = _count(state, f"{mixing}.conv2.{{}}.conv.weight".format)
    bases = range(_count(state, f"{basis}.base.{{}}.input.weight".format))
    sizes = tuple(state[f"{basis}.base.{j}.input.weight"].shape[-1] for j in bases)

    mixing_names = {f"mixing_{i + 1}": f"conv2.{i}.conv" for i in range(depth)}
    mixing_names |= {"mixing_0": "input", "shares": "output"}
    basis_names = {f"basis_{j}_first": f"base.{j}.input" for j in bases}
    basis_names |= {f"basis_{j}_second": f"base.{j}.output" for j in bases}
    names = {"input": "input"} | {f"conv_{i}": f"convs.{i}.0.conv" for i in range(blocks)}
    for ours, theirs in mixtures.items():
        names |= _nest(ours, theirs.format("rep"), mixing_names)
        names |= _nest(ours, theirs.format("dic"), basis_names)
    width, bands = state["input.weight"].shape[:2]
    return FMNet(bands, width, blocks, sizes, depth), names


def mst_plus_plus(state: StateDict) -> Layout:
    block = {name: f"blocks.0.0.to_{name}" for name in "qkv"} | {
        "": "blocks.0.0",
        "project": "blocks.0.0.proj",
        "position_0": "blocks.0.0.pos_emb.0",
        "position_1": "blocks.0.0.pos_emb.2",
        "norm": "blocks.0.1.norm",
        "expand": "blocks.0.1.fn.net.0",
        "depthwise": "blocks.0.1.fn.net.2",
        "contract": "blocks.0.1.fn.net.4",
    }
    stage = {"embedding": "embedding", "mapping": "mapping"}
    stage |= _nest("bottleneck", "bottleneck", block)
    for level in (0, 1):
        encoder, decoder = f"encoder_layers.{level}", f"decoder_layers.{1 - level}"
        stage |= _nest(f"encoder_{level}", f"{encoder}.0", block)
        stage |= _nest(f"decoder_{level}", f"{decoder}.2", block)
        stage[f"down_{level}"] = f"{encoder}.1"
        stage[f"up_{level}"] = f"{decoder}.0"
        stage[f"fuse_{level}"] = f"{decoder}.1"
    stages = _count(state, "body.{}.embedding.weight".format)
    names = {"input": "conv_in", "output": "conv_out"}
    for i in range(stages):
        names |= _nest(f"stage_{i}", f"body.{i}", stage)
    return MSTPlusPlus(len(state["conv_out.weight"]), stages=stages), names


LAYOUTS = {layout.__name__: layout for layout in (unet, hscnn_r, awan, fmnet, mst_plus_plus)}


def _count(state: StateDict, key: Callable[[int], str]) -> int:
    return next(i for i in itertools.count() if key(i) not in state)


def _nest(ours: str, theirs: str, names: dict[str, str]) -> dict[str, str]:
    return {f"{ours}/{k}".rstrip("/"): f"{theirs}.{v}" for k, v in names.items()}
