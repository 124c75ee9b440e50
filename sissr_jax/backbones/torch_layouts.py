"""Maps the layers of each backbone to their names in the authors' PyTorch code.

Each function infers the architecture's size from a state dict. It returns the module, and a dict
from its layers to the authors' names, in the authors' order where that matters.
"""

import itertools
from collections.abc import Callable, Mapping

import flax.linen as nn
import numpy as np

from sissr_jax.backbones.awan import AWAN
from sissr_jax.backbones.fmnet import FMNet
from sissr_jax.backbones.hscnn_r import HSCNNR
from sissr_jax.backbones.mst_plus_plus import MSTPlusPlus
from sissr_jax.backbones.unet import UNet

StateDict = Mapping[str, np.ndarray]
Layout = tuple[nn.Module, dict[str, str]]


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
