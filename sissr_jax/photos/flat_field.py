"""Measures vignetting and uneven lighting from a photo of a blank board.

A *field* is a coarse grid of values for each channel, whose outer nodes are the photo's corners.
"""

import numpy as np
from numpy.polynomial import chebyshev

from sissr_jax.errors import InputError
from sissr_jax.photos.white import interquartile_mean

_NODES = 33  # Along each side. It is odd, so that one node is the centre.
_CELLS, _CELL_SIDE = 48, (4, 32)  # The most cells along a side, and the range of their samples.
_DEGREE = 8
_MARK = 0.04  # A cell that is further from the smooth surface is not part of the board.
_MAX_MARKED, _MAX_CLIPPED = 0.04, 0.02
_DARKEST = 0.01  # Relative to the board's brightest channel.


def fit_field(rgb: np.ndarray, clipped: np.ndarray) -> np.ndarray:
    """Returns the field of a board's colours, without its noise, texture and specks."""
    if (share := clipped.mean()) > _MAX_CLIPPED:
        raise InputError(f"{share:.0%} of the board is clipped. Reduce the exposure.")
    (rows, y), (columns, x) = map(_cells, rgb.shape[:2])
    samples = rgb[rows[:, None, :, None], columns[None, :, None, :]]
    colours = interquartile_mean(samples.reshape(len(y) * len(x), -1, rgb.shape[-1]))
    is_lit = (colours > _DARKEST * np.nanmax(colours, initial=0)).all(axis=-1)
    if np.mean(~is_lit) > _MAX_MARKED:
        raise InputError("A channel is black in parts of it. Use a white or grey board.")

    degrees = [min(_DEGREE, len(centres) // 3) for centres in (y, x)]
    terms, logs = _terms(y, x, degrees)[is_lit], np.log(colours[is_lit])
    weights = np.ones((len(logs), 1))
    for _ in range(10):  # Iteratively reweighted least squares, for Cauchy's loss.
        coefficients = np.linalg.lstsq(weights * terms, weights * logs)[0]
        errors = np.abs(logs - terms @ coefficients).mean(axis=-1, keepdims=True)
        weights = 1 / np.hypot(1, errors / (2 * np.median(errors) + 1e-3))
    marked = 1 - np.count_nonzero(errors < _MARK) / len(colours)
    if marked > _MAX_MARKED:
        raise InputError(
            f"It is not a blank board: {marked:.0%} of it has objects, edges or hard shadows. "
            "Fill the frame with one matt, even surface."
        )
    nodes = np.linspace(-1, 1, _NODES)
    return np.exp(_terms(nodes, nodes, degrees) @ coefficients).reshape(_NODES, _NODES, -1)


def centre_of(field: np.ndarray) -> np.ndarray:
    """Returns a field's values at the centre of the photo."""
    return field[len(field) // 2, field.shape[1] // 2]


def field_at(field: np.ndarray, y: np.ndarray, x: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Interpolates a field bilinearly at pixels of a photo. `y` and `x` may be broadcast."""
    (row, down), (column, right) = map(_between_nodes, (y, x), size, field.shape)
    nodes = field.reshape(-1, field.shape[-1]).astype(np.float32)
    first = row * field.shape[1] + column

    def along_row(left: np.ndarray) -> np.ndarray:
        return (1 - right) * nodes.take(left, axis=0) + right * nodes.take(left + 1, axis=0)

    return (1 - down) * along_row(first) + down * along_row(first + field.shape[1])


def _between_nodes(pixel: np.ndarray, length: int, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the node before each pixel, and the pixel's fraction of the way to the next."""
    place = pixel * (nodes - 1) / max(length - 1, 1)
    before = np.minimum(place.astype(int), nodes - 2)
    return before, (place - before).astype(np.float32)[..., None]


def _cells(length: int) -> tuple[np.ndarray, np.ndarray]:
    """Divides one axis. Returns the pixels to sample in each cell, and its centre from -1 to 1."""
    count = int(np.clip(length // _CELL_SIDE[0], 1, _CELLS))
    side = min(length // count, _CELL_SIDE[1])
    pixels = np.linspace(0, length - 1, count * side).round().astype(int).reshape(count, side)
    return pixels, 2 * pixels.mean(axis=1) / max(length - 1, 1) - 1


def _terms(y: np.ndarray, x: np.ndarray, degrees: list[int]) -> np.ndarray:
    """Returns the polynomials up to a total degree, in a row for each point of a grid."""
    terms = np.kron(chebyshev.chebvander(y, degrees[0]), chebyshev.chebvander(x, degrees[1]))
    totals = np.add.outer(*(np.arange(degree + 1) for degree in degrees))
    return terms[:, totals.ravel() <= _DEGREE]
