"""Faster algorithms for some operations of `plain.py` on a GPU or TPU."""

import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np

from sissr_jax.backbones import fourier, plain
from sissr_jax.backbones.padding import pad_axes
from sissr_jax.backbones.plain import Kernel, Stack, Tokens
from sissr_jax.backbones.precision import matmul_precision
from sissr_jax.compiler_options import is_cuda

_LARGE_KERNEL = 7
_WIDE_LAYER = 1600  # Products per output above which a full-precision transform is faster.
# The transformed kernel grows with the area that is transformed, so larger images are cut up.
_LARGEST_PATCH = 80
_WINDOW = 32
_FEW_CHANNELS = 4


def convolve(x: Stack, kernel: Kernel, *, margin: int = 0, stride: int = 1) -> Stack:
    """Computes `plain.convolve`, by a Fourier transform where that is faster."""
    size, is_patch = len(kernel), max(x.shape[1:3]) <= _LARGEST_PATCH
    # Without tensor cores, the arithmetic of a wide layer outweighs the traffic of a transform.
    is_wide = size > 1 and size**2 * min(kernel.shape[2:]) >= _WIDE_LAYER
    is_slow = is_wide and not is_patch and matmul_precision() == "highest"
    if stride > 1 or not (size >= _LARGE_KERNEL or is_slow):
        return plain.convolve(x, kernel, margin=margin, stride=stride)
    return (_convolve_patches if is_patch else _convolve_windows)(x, kernel, margin)


def _convolve_patches(x: Stack, kernel: Kernel, margin: int) -> Stack:
    """Transforms each patch whole. The transform is periodic, so opposite margins can overlap."""
    height, width = (side + 2 * margin - len(kernel) + 1 for side in x.shape[1:3])
    rows, columns = (_rounded_up(side + margin) for side in x.shape[1:3])
    terms = fourier.transform(x, (rows, columns), start=margin)
    terms = jnp.einsum("bti,tio->bto", terms, fourier.transform_kernel(kernel, (rows, columns)))
    return fourier.invert(terms, (rows, columns), (height, width))


def _convolve_windows(x: Stack, kernel: Kernel, margin: int) -> Stack:
    """Cuts images into overlapping windows, and treats those as a batch of patches."""
    window = max(_WINDOW, _rounded_up(2 * len(kernel)))
    tile = window - len(kernel) + 1
    height, width = (side + 2 * margin - len(kernel) + 1 for side in x.shape[1:3])
    rows, columns = (np.arange(0, n, tile)[:, None] + np.arange(window) for n in (height, width))

    x = jnp.pad(x, [(0, 0), (margin, margin + tile), (margin, margin + tile), (0, 0)])
    windows = x[:, rows][:, :, :, columns].swapaxes(2, 3)
    tiles = _convolve_patches(windows.reshape(-1, *windows.shape[3:]), kernel, 0)
    tiles = tiles.reshape(*windows.shape[:3], *tiles.shape[1:]).swapaxes(2, 3)
    return tiles.reshape(len(x), len(rows) * tile, len(columns) * tile, -1)[:, :height, :width]


def _rounded_up(length: int) -> int:
    """Returns the next multiple of 8, at which tensor cores are fastest."""
    return length + -length % 8


def attend(keys: Tokens, values: Tokens) -> Tokens:
    """Computes `plain.attend`, by cuDNN's flash attention where that is available."""
    _, pixels, inner = keys.shape
    # cuDNN has no gradient for an odd number of pixels.
    if keys.dtype == jnp.bfloat16 and pixels % 2 == 0 and _has_flash_attention():
        in_cudnn = functools.partial(plain.attend, at_once=sys.maxsize, attention=_flash_attention)
        return jax.lax.platform_dependent(keys, values, cuda=in_cudnn, default=plain.attend)
    if keys.dtype == jnp.float32 and inner <= _FEW_CHANNELS:
        return plain.attend(keys, values, attention=_elementwise_attention)
    return plain.attend(keys, values)


def _has_flash_attention() -> bool:
    """Checks the device first, since JAX requires cuDNN and Ampere or later even for tracing."""
    return is_cuda() and float(jax.local_devices()[0].compute_capability) >= 8


def _flash_attention(queries: Tokens, keys: Tokens, values: Tokens) -> Tokens:
    inner = keys.shape[-1]
    heads = (pad_axes(x, 1)[:, :, None] for x in (queries, keys, values))
    mixed = jax.nn.dot_product_attention(*heads, scale=1 / inner, implementation="cudnn")
    return mixed[:, :, 0, :inner]


def _elementwise_attention(queries: Tokens, keys: Tokens, values: Tokens) -> Tokens:
    """With few channels, sums of products fuse with the softmax, which matrix products do not."""
    channels, queries = range(keys.shape[-1]), queries.mT / keys.shape[-1]
    keys, values = keys.mT, values.mT
    products = (queries[:, c, :, None] * keys[:, c, None] for c in channels)
    scores = functools.reduce(jnp.add, products)
    weights = jnp.exp(scores - jax.lax.stop_gradient(jnp.max(scores, axis=-1, keepdims=True)))
    mixed = jnp.stack([jnp.sum(weights * values[:, c, None], axis=-1) for c in channels], axis=-1)
    return mixed / jnp.sum(weights, axis=-1, keepdims=True)
