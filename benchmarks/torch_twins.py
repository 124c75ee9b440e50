"""The five backbones in PyTorch, as functions of the authors' state dicts, for comparison."""

import torch
import torch.nn.functional as F
from torch import Tensor

Weights = dict[str, Tensor]


def conv(w: Weights, name: str, x: Tensor, padding: int | None = None, **options: int) -> Tensor:
    kernel = w[f"{name}.weight"]
    padding = (kernel.shape[-1] - 1) // 2 if padding is None else padding
    return F.conv2d(x, kernel, w.get(f"{name}.bias"), padding=padding, **options)


def transposed(w: Weights, name: str, x: Tensor, stride: int = 1) -> Tensor:
    return F.conv_transpose2d(x, w[f"{name}.weight"], w[f"{name}.bias"], stride)


def linear(w: Weights, name: str, x: Tensor) -> Tensor:
    return F.linear(x, w[f"{name}.weight"], w.get(f"{name}.bias"))


def unet(w: Weights, x: Tensor, level: int = 0) -> Tensor:
    at = "model." + "inmodel.0." * level
    x = F.leaky_relu_(conv(w, f"{at}down.0", x, 0), 0.2)
    if level == 4:
        return transposed(w, f"{at}inmodel.0", x).relu_()
    return transposed(w, f"{at}inmodel.1", torch.cat([x, unet(w, x, level + 1)], 1)).relu_()


def hscnn_r(w: Weights, x: Tensor) -> Tensor:
    x = features = conv(w, "input_conv", x)
    for i in range(16):
        branch = conv(w, f"conv_seq.{i}.conv1", x).relu_()
        x = conv(w, f"conv_seq.{i}.conv2", branch).add_(x).relu_()
    return conv(w, "output_conv", conv(w, "conv", x).add_(features).relu_())


def awan(w: Weights, x: Tensor) -> Tensor:
    def reflected(name: str, x: Tensor) -> Tensor:
        margin = w[f"{name}.conv2d.weight"].shape[-1] // 2
        return conv(w, f"{name}.conv2d", F.pad(x, [margin] * 4, "reflect"), 0)

    def prelu(name: str, x: Tensor) -> Tensor:
        return F.prelu(x, w[f"{name}.weight"])

    def non_local(part: Tensor) -> Tensor:
        at = "tail_nonlocal.non_local"
        keys, values = (conv(w, f"{at}.{n}", part).flatten(2).mT for n in ("theta", "g"))
        centred = (keys - keys.mean(-1, keepdim=True)).contiguous()[:, None]
        values = values.contiguous()[:, None]
        mixed = F.scaled_dot_product_attention(centred, centred, values, scale=1 / 3)
        return part + conv(w, f"{at}.W", mixed[:, 0].mT.unflatten(2, part.shape[2:]))

    def halves(x: Tensor, axis: int) -> tuple[Tensor, ...]:
        return x.tensor_split([x.shape[axis] // 2], axis)

    x = prelu("input_prelu2D", reflected("input_conv2D", x))
    x = residual = features = reflected("head_conv2D", x)
    for at in (f"backbone.{i}" for i in range(8)):
        y = prelu(f"{at}.relu1", reflected(f"{at}.conv1", x))
        y = prelu(f"{at}.relu2", reflected(f"{at}.conv2", y).add_(x))
        residual = prelu(f"{at}.up_relu", reflected(f"{at}.up_conv", y).add_(residual))
        pooled = conv(w, f"{at}.se.conv", residual).flatten(2).softmax(-1) @ residual.flatten(2).mT
        gate = linear(
            w, f"{at}.se.fc.2", prelu(f"{at}.se.fc.1", linear(w, f"{at}.se.fc.0", pooled))
        )
        gated = residual * gate.sigmoid()[:, 0, :, None, None]
        x = prelu(f"{at}.down_relu", reflected(f"{at}.down_conv", gated).add_(x))
    x = prelu("output_prelu2D", reflected("tail_conv2D", x).add_(features))
    strips = halves(reflected("output_conv2D", x), 2)
    return torch.cat([torch.cat([non_local(q) for q in halves(s, 3)], 3) for s in strips], 2)


def fmnet(w: Weights, x: Tensor) -> Tensor:
    def mixture(at: str, x: Tensor) -> Tensor:
        share = conv(w, f"{at}.rep.conv2.0.conv", conv(w, f"{at}.rep.input", x).relu_()).relu_()
        share = conv(w, f"{at}.rep.output", share).sigmoid()
        share = share / (share.sum(1, keepdim=True) + 1e-9)
        first, second, third = (
            conv(w, f"{at}.dic.base.{j}.output", conv(w, f"{at}.dic.base.{j}.input", x).relu_())
            * share[:, j, None]
            for j in range(3)
        )
        return first + second + third

    bands, centres = torch.arange(31, device=x.device), 15 * torch.arange(3, device=x.device)
    rough = F.conv2d(x, (1 - (bands[:, None] - centres).abs() / 15).relu()[..., None, None])
    first = mixture("blocks.0", conv(w, "convs.0.0.conv", conv(w, "input", rough)).relu_())
    second = mixture("blocks.1", conv(w, "convs.1.0.conv", first).relu_())
    return rough + mixture("oblock", mixture("cblock", torch.cat([first, second], 1)))


def mst_plus_plus(w: Weights, x: Tensor) -> Tensor:
    def block(name: str, x: Tensor) -> Tensor:
        at, x = f"{name}.blocks.0.0", x.permute(0, 2, 3, 1)
        width = x.shape[-1]
        q, k, v = (linear(w, f"{at}.to_{letter}", x) for letter in "qkv")
        position = F.gelu(conv(w, f"{at}.pos_emb.0", v.permute(0, 3, 1, 2), groups=width))
        position = conv(w, f"{at}.pos_emb.2", position, groups=width).permute(0, 2, 3, 1)

        q, k, v = (t.view(len(x), -1, width // 31, 31).transpose(1, 2) for t in (q, k, v))
        q_norm, k_norm = (t.square().sum(-2, keepdim=True).clamp(1e-24).sqrt() for t in (q, k))
        attention = (k.mT @ q / k_norm.mT / q_norm * w[f"{at}.rescale"]).softmax(-1)
        mixed = (v @ attention.mT).transpose(1, 2).reshape(x.shape)
        x = x + linear(w, f"{at}.proj", mixed) + position

        at = f"{name}.blocks.0.1"
        y = F.layer_norm(x, (width,), w[f"{at}.norm.weight"], w[f"{at}.norm.bias"])
        y = F.gelu(conv(w, f"{at}.fn.net.0", y.permute(0, 3, 1, 2)))
        y = F.gelu(conv(w, f"{at}.fn.net.2", y, groups=4 * width))
        return x.permute(0, 3, 1, 2) + conv(w, f"{at}.fn.net.4", y)

    def stage(at: str, inputs: Tensor) -> Tensor:
        x, skips = conv(w, f"{at}.embedding", inputs), []
        for layer in (f"{at}.encoder_layers.{i}" for i in (0, 1)):
            skips.append(block(f"{layer}.0", x))
            x = conv(w, f"{layer}.1", skips[-1], stride=2)
        x = block(f"{at}.bottleneck", x)
        for layer in (f"{at}.decoder_layers.{i}" for i in (0, 1)):
            x = torch.cat([transposed(w, f"{layer}.0", x, 2), skips.pop()], 1)
            x = block(f"{layer}.2", conv(w, f"{layer}.1", x))
        return inputs + conv(w, f"{at}.mapping", x)

    height, width = x.shape[2:]
    x = features = conv(w, "conv_in", F.pad(x, [0, -width % 8, 0, -height % 8], "reflect"))
    for i in range(3):
        x = stage(f"body.{i}", x)
    return (conv(w, "conv_out", x) + features)[..., :height, :width]


TWINS = {twin.__name__: twin for twin in (unet, hscnn_r, awan, fmnet, mst_plus_plus)}
