"""Statistics of a whole cube or of its regions, computed a few rows at a time."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sissr_jax.cube import Cube, Rows

DARK = 0.01
"""A pixel is dark if all its bands are under this fraction of the cube's maximum."""

_PIECE_VALUES = 2**17  # As float64, a piece stays in the CPU's cache.
_ROWS_WORTH_SKIPPING = 64
_COMPUTED_PIXELS = 2**15


class Statistics(NamedTuple):
    """The range of the finite values, and fractions from 0 to 1. Infinities count as NaN."""

    minimum: float
    maximum: float
    zeros: float
    negatives: float
    nan: float
    dark_pixels: float

    def __str__(self) -> str:
        return (
            f"{self.minimum:.4g} to {self.maximum:.4g}; {self.zeros:.2%} zero, "
            f"{self.negatives:.2%} negative, {self.nan:.2%} NaN; {self.dark_pixels:.2%} dark pixels"
        )


def statistics(cube: Cube) -> Statistics:
    """Returns statistics of the good bands, in two passes: darkness depends on the maximum."""
    good = cube.good
    if good.any() and not good.all():
        cube = cube.mapped(lambda x: x[..., good], wavelengths=None)
    low, high, counts = np.nan, np.nan, np.zeros(3)
    for _, block in cube.blocks():
        values = block[np.isfinite(block)] if block.dtype.kind == "f" else block
        if values.size:
            low, high = np.fmin(low, float(values.min())), np.fmax(high, float(values.max()))
        signs = np.count_nonzero(values == 0), np.count_nonzero(values < 0)
        counts += np.array([*signs, block.size - values.size])
    dark = sum(np.count_nonzero(b.max(axis=-1) <= DARK * high) for _, b in cube.blocks())
    height, width, bands = cube.data.shape
    zeros, negatives, nan = (counts / (height * width * bands)).tolist()
    return Statistics(
        float(low), float(high), zeros, negatives, nan, float(dark / (height * width))
    )


class Regions(NamedTuple):
    """Regions, which may overlap, as a list of their members.

    Attributes:
        names: One for each region.
        pixel: Each member's `row * width + column`, in ascending order.
        region: Each member's index into `names`.
    """

    names: list[str]
    pixel: np.ndarray
    region: np.ndarray

    def sizes(self) -> np.ndarray:
        """Returns the number of pixels in each region."""
        return np.bincount(self.region, minlength=len(self.names))

    def centres(self, width: int) -> np.ndarray:
        """Returns each region's mean x and y."""
        y, x = np.divmod(self.pixel, width)
        sums = [np.bincount(self.region, along, len(self.names)) for along in (x, y)]
        return np.column_stack(sums) / self.sizes()[:, None]


@dataclasses.dataclass(frozen=True)
class Pixels(Rows):
    """A cube's values, which are computed only for the pixels whose y and x `at` receives."""

    at: Callable[[np.ndarray, np.ndarray], np.ndarray]

    @classmethod
    def of(cls, shape: tuple[int, ...], at: Callable[..., np.ndarray]) -> "Pixels":
        """Returns float32 values of this shape."""

        def read(rows: slice) -> np.ndarray:
            y, x = np.mgrid[rows, : shape[1]]
            return at(y.ravel(), x.ravel()).reshape(-1, *shape[1:])

        return cls(shape, np.dtype(np.float32), read, at)


def moments(
    cube: Cube, regions: Regions, spread: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Returns the count, mean and standard deviation of the finite values, by region and band.

    A bad band has no values. Each row is read at most once, however many regions there are.
    """
    shape = (len(regions.names), cube.data.shape[-1])
    known, mean, squares = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    for region, values in _pieces(cube, regions):
        present, starts = np.unique(region, return_index=True)
        new_known, new_mean, new_squares = _sums(starts, values, spread)
        # Chan, Golub and LeVeque's update, which stays exact where the mean dwarfs the spread.
        share = new_known / np.maximum(known[present] + new_known, 1)
        shift = new_mean - mean[present]
        squares[present] += new_squares + shift**2 * known[present] * share
        mean[present] += shift * share
        known[present] += new_known
    known[:, ~cube.good] = 0
    mean[known == 0] = squares[known == 0] = np.nan
    with np.errstate(invalid="ignore"):
        return known.astype(int), mean, np.sqrt(squares / known) if spread else None


def _pieces(cube: Cube, regions: Regions) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields a few members at a time, in order of region: the region and the spectrum of each."""
    height, width, bands = cube.data.shape
    if isinstance(cube.data, Pixels):
        for start in range(0, len(regions.pixel), _COMPUTED_PIXELS):
            members = start + np.argsort(regions.region[start:][:_COMPUTED_PIXELS], kind="stable")
            yield regions.region[members], cube.data.at(*np.divmod(regions.pixel[members], width))
        return
    first_of_row = np.searchsorted(regions.pixel, np.arange(height + 1) * width)
    used = np.flatnonzero(np.diff(first_of_row))
    step = _PIECE_VALUES // bands + 1
    for run in np.split(used, np.flatnonzero(np.diff(used) > _ROWS_WORTH_SKIPPING) + 1):
        for top, block in cube.blocks(slice(run[0], run[-1] + 1)):
            spectra, stop = block.reshape(-1, bands), first_of_row[top + len(block)]
            for start in range(first_of_row[top], stop, step):
                end = min(start + step, stop)
                members = start + np.argsort(regions.region[start:end], kind="stable")
                yield regions.region[members], spectra[regions.pixel[members] - top * width]


def _sums(
    starts: np.ndarray, values: np.ndarray, spread: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | float]:
    """Returns the count, mean and summed squared deviation of each run's finite values."""
    lengths = np.diff(starts, append=len(values))
    missing, values = ~np.isfinite(values), values.astype(float)
    known = lengths[:, None]
    if missing.any():
        values[missing] = 0
        known = known - np.add.reduceat(missing, starts, dtype=int)
    mean = np.add.reduceat(values, starts) / np.maximum(known, 1)
    if not spread:
        return known, mean, 0.0
    values -= np.repeat(mean, lengths, axis=0)
    values[missing] = 0
    return known, mean, np.add.reduceat(np.square(values, out=values), starts)
