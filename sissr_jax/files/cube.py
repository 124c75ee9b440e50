"""A spectral cube, in memory or still on disk."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from sissr_jax.errors import InputError, unknown
from sissr_jax.physics.bands import resample

QUANTITIES = ("radiance", "reflectance", "unknown")
MAX_BANDS = 4096
MAX_VALUES = 2**34
MAX_VALUES_IN_MEMORY = 2**31
_BLOCK_VALUES = 2**23


@dataclasses.dataclass(frozen=True)
class Rows:
    """An array of shape (height, width, bands) that is read when sliced, as in `rows[10:20]`."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[slice], np.ndarray]

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.ascontiguousarray(self.read(slice(*rows.indices(self.shape[0]))), self.dtype)


@dataclasses.dataclass(frozen=True, eq=False)
class Cube:
    """A spectral image.

    Attributes:
        data: The values, of shape (height, width, bands). From `open_cube` they are `Rows`.
        wavelengths: The band centres in nm, or None if they are not known.
        quantity: `radiance`, `reflectance` or `unknown`.
        divisor: What the source's numbers were divided by to give these; 1 if they are unchanged.
        notes: Facts in free text, such as the `model` and the `light` of a reconstruction.
    """

    data: Any
    wavelengths: np.ndarray | None = None
    quantity: str = "unknown"
    divisor: float = 1.0
    notes: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        shape = tuple(self.data.shape)
        if len(shape) != 3 or min(shape) < 1 or self.data.dtype.kind not in "fiu":
            raise InputError(
                f"A cube holds real numbers of shape (height, width, bands), not {self.data.dtype} "
                f"of shape {shape}."
            )
        if self.quantity not in QUANTITIES:
            raise unknown("quantity", self.quantity, QUANTITIES)
        if self.wavelengths is not None:
            grid = np.asarray(self.wavelengths, float).ravel()
            if grid.size != shape[-1] or not np.all(np.isfinite(grid) & (grid > 0)):
                raise InputError(
                    f"A cube of {shape[-1]} bands needs as many positive wavelengths, but has "
                    f"{np.count_nonzero(grid > 0)}. Mend the list."
                )
            object.__setattr__(self, "wavelengths", grid)

    def blocks(self, rows: slice = slice(None)) -> Iterator[tuple[int, np.ndarray]]:
        """Yields the cube a few rows at a time, each block with the number of its first row."""
        height, width, bands = self.data.shape
        step = max(_BLOCK_VALUES // (width * bands), 1)
        first, stop, _ = rows.indices(height)
        for start in range(first, stop, step):
            yield start, self.data[start : min(start + step, stop)]

    def loaded(self) -> "Cube":
        """Returns the cube with all its values in memory."""
        check_size(self.data.shape, MAX_VALUES_IN_MEMORY)
        return dataclasses.replace(self, data=self.data[:])

    def mapped(self, function: Callable[[np.ndarray], np.ndarray], **changes: Any) -> "Cube":
        """Returns the cube with a function of each pixel applied as it is read."""
        sample = function(np.zeros((1, 1, self.data.shape[-1]), self.data.dtype))
        shape = (*self.data.shape[:2], sample.shape[-1])

        def read(rows: slice) -> np.ndarray:  # In blocks, since the source may have more bands.
            return np.concatenate([function(block) for _, block in self.blocks(rows)])

        return dataclasses.replace(self, data=Rows(shape, sample.dtype, read), **changes)

    def divided(self, divisor: float) -> "Cube":
        """Returns the cube divided by a number, which it records."""
        if not 0 < divisor < np.inf:
            raise InputError(f"A cube cannot be divided by {divisor}. Mend its scale factor.")
        if divisor == 1:
            return self
        return self.mapped(lambda x: _floating(x) / divisor, divisor=self.divisor * divisor)

    def masked(self, no_data: float) -> "Cube":
        """Returns the cube with NaN for the value that its file declares as missing."""
        if np.isnan(no_data):
            return self
        return self.mapped(lambda x: np.where(x == no_data, np.nan, _floating(x)))

    def resampled(self, wavelengths: np.ndarray) -> "Cube":
        """Returns the cube on other bands, by `physics.bands.resample`."""
        if (source := self.wavelengths) is None:
            raise InputError("Resampling needs the cube's own bands. Give them with --wavelengths.")
        return self.mapped(lambda x: resample(x, source, wavelengths), wavelengths=wavelengths)


def check_size(shape: tuple[int, ...], limit: int) -> None:
    """Refuses a cube with too many bands or values."""
    if shape[-1] > MAX_BANDS or np.prod(shape, dtype=float) > limit:
        raise InputError(
            f"A cube of {'x'.join(map(str, shape))} is past the limit of {limit:,} values and "
            f"{MAX_BANDS} bands. Crop it, or resample it with `sissr convert`."
        )


def _floating(values: np.ndarray) -> np.ndarray:
    return values.astype(np.promote_types(values.dtype, np.float32))
