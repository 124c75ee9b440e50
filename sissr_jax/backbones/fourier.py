"""Cross-correlation by the discrete Fourier transform, written as real matrix products.

Its cost hardly depends on the size of the kernel. Matrix units compute these products faster than
an FFT of such short lengths, and autodiff gives gradients that save as much.

A complex product takes three real ones. With `w` running over the cube roots of unity,
`z * k = 4 / 3 * sum(w * real(w * z) * real(w * k))`. So each frequency is stored as these three
real *terms*, and mixing the channels is one real matrix product for each term.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_ROOTS = np.exp(2j * np.pi * np.arange(3) / 3)

Planes = Float[Array, "batch _height _width _values"]
Terms = Float[Array, "batch terms _values"]


def transform(x: Planes, periods: tuple[int, int], start: int = 0, step: int = 1) -> Terms:
    """Transforms the two middle axes, whose entries are at `start`, `start + step`, and so on."""
    batch, height, width, values = x.shape
    down = _waves(periods[0], start + step * np.arange(height))[: periods[0] // 2 + 1]
    across = _waves(periods[1], start + step * np.arange(width))
    x = _multiply(_parts(down).reshape(-1, height), x.reshape(batch, height, -1))
    x = _multiply(_terms(across), x.reshape(-1, 2 * width, values))
    return x.reshape(batch, -1, values)


def transform_kernel(
    kernel: Float[Array, "size size inputs outputs"], periods: tuple[int, int]
) -> Float[Array, "terms inputs outputs"]:
    """Returns the matrices by which a cross-correlation multiplies the terms of its input."""
    terms = transform(kernel.reshape(1, *kernel.shape[:2], -1), periods, step=-1)
    return terms.reshape(-1, *kernel.shape[2:])


def invert(x: Terms, periods: tuple[int, int], shape: tuple[int, int]) -> Planes:
    """Turns products of terms into the first `shape` pixels of the cross-correlation."""
    (height, width), batch, values = shape, len(x), x.shape[-1]
    rows = np.arange(periods[0] // 2 + 1)
    # A real signal has a symmetric spectrum, so most rows represent their mirror image too.
    counts = np.where(2 * rows % periods[0], 2, 1)[:, None]
    down = counts * _waves(periods[0], np.arange(height))[rows] / periods[0]
    across = 4 / 3 * _waves(periods[1], np.arange(width)) / periods[1]
    x = _multiply(_terms(across, -1).T, x.reshape(-1, 3 * periods[1], values))
    x = _multiply(_parts(down).reshape(-1, height).T, x.reshape(batch, -1, width * values))
    return x.reshape(batch, height, width, values)


def _waves(period: int, positions: np.ndarray) -> np.ndarray:
    """Returns the DFT matrix, with a row for each frequency and a column for each position."""
    return np.exp(-2j * np.pi * np.outer(np.arange(period), positions) / period)


def _parts(z: np.ndarray) -> np.ndarray:
    return np.stack([z.real, z.imag], axis=1)


def _terms(waves: np.ndarray, sign: int = 1) -> np.ndarray:
    """Returns the matrix from the real and imaginary parts of a signal to its terms."""
    z = waves[:, None] * _ROOTS[:, None] ** sign
    return np.concatenate([z.real, -z.imag], axis=-1).reshape(3 * len(waves), -1)


def _multiply(matrix: np.ndarray, x: Float[Array, "batch rows columns"]) -> Array:
    """Broadcasts the matrix, since XLA would otherwise transpose `x` to make a single product."""
    return jnp.broadcast_to(jnp.asarray(matrix, x.dtype), (len(x), *matrix.shape)) @ x
