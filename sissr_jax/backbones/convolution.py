"""Unpadded cross-correlation, by the algorithm that is fastest for its sizes.

On a CPU, wide layers take fewer multiplications in a transformed domain. Along one axis, a tile of
`m` outputs is `A @ ((G @ kernel) * (B @ inputs))`. Done along both axes, each product becomes a
matrix product over the channels. The gradients come from autodiff, and save as much.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Images = Float[Array, "batch _height _width _channels"]
Kernel = Float[Array, "size size inputs outputs"]
Filter = Callable[[Array], Array]

_LEAST_CHANNELS = 16
# Pixels times pairs of channels. JAX 0.10 is quicker on its own for layers with less.
_LEAST_WORK = 20_000_000 if jax.__version_info__ < (0, 12) else 0

# Without it, XLA fuses one transform into the next, and computes each term many times.
_keep = jax.lax.optimization_barrier


class Algorithm(NamedTuple):
    """A tile's matrices: `A` is (m, rank), `G` (rank, size) and `B` (rank, m + size - 1)."""

    A: np.ndarray
    G: np.ndarray
    B: np.ndarray


def correlate(x: Images, kernel: Kernel, stride: int = 1) -> Images:
    """Returns what `direct` does, to a few parts in a million."""
    size, _, *channels = kernel.shape
    pays = size > stride and min(channels) >= _LEAST_CHANNELS and x[..., 0].size >= 1024
    pays = pays and x.size * channels[1] >= _LEAST_WORK
    if not (pays and x.dtype == jnp.float32 and jax.default_backend() == "cpu"):
        return direct(x, kernel, stride)
    if stride > 1:
        if size % stride or x.shape[1] % stride or x.shape[2] % stride:
            return direct(x, kernel, stride)
        kernel = _fold(kernel.reshape(1, size, size, -1), stride)
        x, kernel = _fold(x, stride), kernel.reshape(*kernel.shape[1:3], -1, channels[1])
    return in_strips(winograd(kernel) if size <= 5 else fourier(kernel), x, len(kernel))


def direct(x: Images, kernel: Kernel, stride: int = 1) -> Images:
    """XLA's own convolution."""
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, "VALID", dimension_numbers=layout)


def winograd(kernel: Kernel, tile: int = 4) -> Filter:
    """Winograd's minimal filtering (Lavin and Gray, 2016), for kernels of up to 5x5."""
    size, _, inputs, outputs = kernel.shape
    A, G, B = _toom_cook(tile, size)
    u = _multiply(np.kron(G, G), kernel.swapaxes(0, 1).reshape(-1, inputs, outputs))

    def run(x: Images) -> Images:
        padded, rows, columns = _fill_tiles(x, tile, size)
        v = _add_up(B, _phases(padded, 1, rows, tile), 0)
        v = _add_up(B, _phases(v, 3, columns, tile), 0)
        y = _keep(v.reshape(len(u), -1, inputs) @ u).reshape(*v.shape[:-1], outputs)
        return _crop_tiles(_add_up(A, jnp.unstack(_add_up(A, jnp.unstack(y), 4)), 2), x, size)

    return run


def fourier(kernel: Kernel, tile: int = 16) -> Filter:
    """Overlap-save with a real Fourier transform, which stays accurate for any kernel size."""
    size, _, inputs, outputs = kernel.shape
    A, G, B = _real_fourier(tile, size)
    u = _multiply(G, _multiply(G, kernel).swapaxes(0, 1)).reshape(-1, inputs, outputs)

    def run(x: Images) -> Images:
        padded, rows, columns = _fill_tiles(x, tile, size)
        v = _multiply(B, _keep(jnp.stack(_phases(padded, 1, rows, tile))))
        v = _multiply(B, _keep(jnp.stack(_phases(v, 3, columns, tile))))
        y = (v.reshape(len(u), -1, inputs) @ u).reshape(*v.shape[:-1], outputs)
        y = _multiply(A, _multiply(A, y).swapaxes(0, 1))
        return _crop_tiles(y.transpose(2, 3, 0, 4, 1, 5), x, size)

    return run


def in_strips(run: Filter, x: Images, size: int, pixels: int = 4096) -> Images:
    """Filters a large image a strip of about `pixels` at a time, so that it stays in the cache."""
    batch, height, width, channels = x.shape
    rows = 16 * max(pixels // (16 * width), -(-size // 16))
    if height * width <= 8 * pixels or height <= 2 * rows:
        return run(x)
    count = -(-(height - size + 1) // rows)
    x = jnp.pad(x, [(0, 0), (0, (count + 1) * rows - height), (0, 0), (0, 0)])
    x = x.reshape(batch, count + 1, rows, width, channels).swapaxes(0, 1)

    def fill(y: Array, strip: tuple[Array, Array, Array]) -> tuple[Array, None]:
        index, *parts = strip
        return jax.lax.dynamic_update_index_in_dim(y, run(jnp.hstack(parts)), index, 0), None

    # The blank result depends on x. Otherwise XLA allocates that of every layer at the start.
    shape = jax.eval_shape(run, jnp.hstack([x[0], x[1, :, : size - 1]])).shape
    blank = jnp.broadcast_to(jax.lax.stop_gradient(x.ravel()[0]), (count, *shape))
    y, _ = jax.lax.scan(fill, blank, (jnp.arange(count), x[:-1], x[1:, :, : size - 1]))
    return y.swapaxes(0, 1).reshape(batch, count * rows, *y.shape[3:])[:, : height - size + 1]


def _toom_cook(tile: int, size: int) -> Algorithm:
    """Evaluates polynomials at points that keep rounding small, and at infinity."""
    points = np.array([0, 1, -1, 2, -0.5, 0.5, -2])[: tile + size - 2]

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    return Algorithm(powers(tile).T, powers(size), np.linalg.inv(powers(tile + size - 1)).T)


def _real_fourier(tile: int, size: int) -> Algorithm:
    """Each complex product is three real ones, by Gauss's trick."""
    n, terms = tile + size - 1, []
    for frequency in range(n // 2 + 1):
        angle = 2 * np.pi * frequency * np.arange(n) / n
        c, s = np.cos(angle), np.sin(angle)
        if 2 * frequency % n:
            terms += [(2 * (c + s), c, c), (2 * (s - c), s, -s), (-2 * s, c + s, c - s)]
        else:
            terms += [(c, c, c)]
    A, G, B = np.array(terms).swapaxes(0, 1)
    return Algorithm(A[:, :tile].T / n, G[:, :size], B)


def _fold(x: Images, stride: int) -> Images:
    """Moves each square of pixels into the channels, after which a stride is 1."""
    batch, height, width, _ = x.shape
    x = x.reshape(batch, height // stride, stride, width // stride, -1).swapaxes(2, 3)
    return x.reshape(*x.shape[:3], -1)


def _fill_tiles(x: Images, tile: int, size: int) -> tuple[Images, int, int]:
    """Pads to whole tiles, and counts their rows and columns."""
    height, width = (side - size + 1 for side in x.shape[1:3])
    padded = jnp.pad(x, [(0, 0), (0, -height % tile), (0, -width % tile), (0, 0)])
    return _keep(padded), -(-height // tile), -(-width // tile)


def _crop_tiles(y: Array, x: Images, size: int) -> Images:
    """Joins (batch, rows, tile, columns, tile, channels) into the output for `x`."""
    batch, rows, tile, columns, _, channels = y.shape
    y = y.reshape(batch, rows * tile, columns * tile, channels)
    return y[:, : x.shape[1] - size + 1, : x.shape[2] - size + 1]


def _phases(x: Array, axis: int, count: int, tile: int) -> list[Array]:
    """Returns the first input of every tile along an axis, then the second, and so on."""
    span = (count - 1) * tile + 1
    starts = range(x.shape[axis] - span + 1)
    return [jax.lax.slice_in_dim(x, start, start + span, tile, axis) for start in starts]


def _add_up(matrix: np.ndarray, terms: Sequence[Array], axis: int) -> Array:
    """Multiplies by a small, sparse matrix in one fused pass. Its rows come out along `axis`."""

    def combine(row: np.ndarray) -> Array:
        products = (float(c) * term for c, term in zip(row, terms, strict=True) if abs(c) > 1e-9)
        return functools.reduce(jnp.add, products)

    return _keep(jnp.stack([combine(row) for row in matrix], axis))


def _multiply(matrix: np.ndarray, x: Array) -> Array:
    """Multiplies the first axis by a matrix. Unflattened, its gradient would cost a transpose."""
    return (jnp.asarray(matrix, x.dtype) @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])
