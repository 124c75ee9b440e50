"""A spectral cube, in memory or still on disk."""

import dataclasses
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.errors import InputError, unknown
from sissr_jax.physics.bands import interpolate_gaps, resample, resampled_fwhm


@dataclasses.dataclass(frozen=True)
class MapPosition:
    """The georeferencing of a cube, in a common form and as its source file stored it.

    Attributes:
        transform: GDAL's six numbers `t`. A pixel's upper left corner is at
            `(t[0] + t[1] column + t[2] row, t[3] + t[4] column + t[5] row)`. Empty if the source
            has only control points.
        epsg: The code of the coordinate system, or 0.
        wkt: The coordinate system as well-known text, or an empty string.
        envi: The fields of the ENVI header that it came from.
        geotiff: The tags of the GeoTIFF that it came from, by their numbers.
    """

    transform: Sequence[float] = ()
    epsg: int = 0
    wkt: str = ""
    envi: Mapping[str, str] = dataclasses.field(default_factory=dict)
    geotiff: Mapping[str, str | Sequence[float]] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(self.transform) not in (0, 6):
            raise ValueError(f"a map transform has 6 numbers, not {len(self.transform)}")
        object.__setattr__(self, "transform", tuple(map(float, self.transform)))
        code = re.search(r'(?:AUTHORITY|ID)\["EPSG", ?"?(\d+)"?\]\]$', self.wkt.strip())
        if code and not self.epsg:
            object.__setattr__(self, "epsg", int(code[1]))

    def __str__(self) -> str:
        if not self.transform:
            return "control points"
        x, width, _, y, _, height = self.transform
        system = f", EPSG:{self.epsg}" if self.epsg else ""
        return f"corner at ({x:.10g}, {y:.10g}), steps of ({width:g}, {height:g}){system}"


logger = logging.getLogger(__name__)

QUANTITIES = ("radiance", "reflectance", "unknown")
FULL_SCALES = (255, 1023, 4095, 16383, 65472, 65520, 65532, 65535)
"""The full-scale values of 8- to 16-bit converters, including those shifted to fill 16 bits."""

MAX_BANDS = 4096
MAX_VALUES_ON_DISK = 2**34
MAX_VALUES_IN_MEMORY = 2**31
MAX_INTERPOLATED = 1 / 3
"""The largest fraction of a spectrum, or of a channel's weight, that may be interpolated."""
_BLOCK_VALUES = 2**23
_BAND_LISTS = {"fwhm": float, "good_bands": bool, "band_names": str}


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
        divisor: The number by which the source's values were divided, or 1 if they are unchanged.
        notes: Free-text metadata, such as the `model` and the `light` of a reconstruction.
        fwhm: Each band's full width at half maximum, in nm.
        good_bands: False for each band that the source marks as bad. Its values are kept in
            `data`, so a computation must select the `good` bands or use `interpolated`.
        band_names: The source's names for its bands, unless they are just numbers or wavelengths.
        position: The position of the pixels on a map.
    """

    data: Any
    wavelengths: np.ndarray | None = None
    quantity: str = "unknown"
    divisor: float = 1.0
    notes: Mapping[str, str] = dataclasses.field(default_factory=dict)
    fwhm: np.ndarray | None = None
    good_bands: np.ndarray | None = None
    band_names: np.ndarray | None = None
    position: MapPosition | None = None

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
                    f"{np.count_nonzero(grid > 0)}. Fix the list."
                )
            object.__setattr__(self, "wavelengths", grid)
        for name, kind in _BAND_LISTS.items():
            if getattr(self, name) is None:
                continue
            listed: np.ndarray = np.asarray(getattr(self, name), kind).ravel()
            if listed.size != shape[-1]:
                raise InputError(
                    f"A cube of {shape[-1]} bands has {listed.size} values of {name}. Fix the list."
                )
            object.__setattr__(self, name, listed)
        object.__setattr__(self, "notes", {str(k): str(v) for k, v in self.notes.items()})

    @property
    def good(self) -> np.ndarray:
        """True for each band that is not marked as bad."""
        return np.ones(self.data.shape[-1], bool) if self.good_bands is None else self.good_bands

    def blocks(self, rows: slice = slice(None)) -> Iterator[tuple[int, np.ndarray]]:
        """Yields the cube a few rows at a time, each block with the number of its first row."""
        height, width, bands = self.data.shape
        step = max(_BLOCK_VALUES // (width * bands), 1)
        first, stop, _ = rows.indices(height)
        for start in range(first, stop, step):
            block = slice(start, min(start + step, stop), 1)
            if isinstance(self.data, Rows):  # Keeping the stored memory layout avoids a copy.
                yield start, np.asarray(self.data.read(block), self.data.dtype)
            else:
                yield start, self.data[block]

    def loaded(self) -> "Cube":
        """Returns the cube with all its values in memory."""
        check_size(self.data.shape, MAX_VALUES_IN_MEMORY)
        return dataclasses.replace(self, data=self.data[:])

    def mapped(self, function: Callable[[np.ndarray], np.ndarray], **changes: Any) -> "Cube":
        """Returns the cube with a function of each pixel applied as it is read."""
        sample = function(np.zeros((1, 1, self.data.shape[-1]), self.data.dtype))
        shape = (*self.data.shape[:2], sample.shape[-1])
        if shape != tuple(self.data.shape):
            changes = dict.fromkeys(_BAND_LISTS) | changes

        def read(rows: slice) -> np.ndarray:  # In blocks, since the source may have more bands.
            return np.concatenate([function(block) for _, block in self.blocks(rows)])

        return dataclasses.replace(self, data=Rows(shape, sample.dtype, read), **changes)

    def divided(self, divisor: float) -> "Cube":
        """Returns the cube divided by a number, which it records."""
        if not 0 < divisor < np.inf:
            raise InputError(f"A cube cannot be divided by {divisor}. Fix its scale factor.")
        if divisor == 1:
            return self
        return self.mapped(lambda x: _floating(x) / divisor, divisor=self.divisor * divisor)

    def calibrated(self, gain: ArrayLike, offset: ArrayLike) -> "Cube":
        """Returns `gain * values + offset`. Each is a scalar or has one value per band."""
        gains, offsets = np.ravel(gain).astype(float), np.ravel(offset).astype(float)
        bands = self.data.shape[-1]
        if not all(x.size in (1, bands) and np.isfinite(x).all() for x in (gains, offsets)):
            raise InputError(f"The gains and offsets do not fit {bands} bands. Fix their lists.")
        if (gains == 1).all() and (offsets == 0).all():
            return self
        dtype = np.promote_types(self.data.dtype, np.float32)
        return self.mapped(lambda x: (x * gains + offsets).astype(dtype))

    def masked(self, no_data: ArrayLike) -> "Cube":
        """Returns the cube with NaN in place of `no_data`, a scalar or one value per band."""
        missing = np.asarray(no_data, float)
        if np.isnan(missing).all():
            return self
        if self.data.dtype.kind == "f":  # A header's decimal value is rarely exact in float32.
            with np.errstate(over="ignore"):
                missing = missing.astype(self.data.dtype)
        return self.mapped(lambda x: np.where(x == missing, np.nan, _floating(x)))

    def within(self, low: float, high: float) -> "Cube":
        """Returns the cube with NaN for the values outside a range."""
        if (low, high) == (-np.inf, np.inf):
            return self
        return self.mapped(lambda x: np.where((x < low) | (x > high), np.nan, _floating(x)))

    def interpolated(self, name: object, weights: np.ndarray | None = None) -> "Cube":
        """Returns the cube with its bad bands interpolated linearly from the good ones.

        Args:
            name: The name of the cube in messages.
            weights: The spectral sensitivities that the result is for, of shape (bands, channels).
                By default all bands count equally.
        """
        good = self.good
        if good.all():
            return self
        weights = np.ones((len(good), 1)) if weights is None else np.abs(weights)
        share = np.max(weights[~good].sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-30))
        if share > MAX_INTERPOLATED:
            raise InputError(
                f"The bad bands of {name} make up {share:.0%} of a needed spectral range, which "
                "is too much to interpolate. Use a cube with good bands there, or fix its list."
            )
        if share:
            count = np.count_nonzero(~good)
            logger.warning("Bad bands of %s are interpolated (%d of %d).", name, count, len(good))
        grid = np.arange(len(good), dtype=float) if self.wavelengths is None else self.wavelengths
        return self.mapped(lambda x: interpolate_gaps(x, grid, good), good_bands=None)

    def resampled(self, wavelengths: np.ndarray) -> "Cube":
        """Returns the cube resampled to other bands with `physics.bands.resample`.

        A new band is marked as bad if at least half of its weight comes from bad bands. For the
        other new bands, bad bands are first interpolated linearly from their good neighbours.
        """
        if (source := self.wavelengths) is None:
            raise InputError("The cube has no wavelengths to resample from. Pass --wavelengths.")
        target, good = np.asarray(wavelengths, float), self.good_bands
        new_good = None if good is None else resample(good.astype(float), source, target) > 0.500001

        def on_new_bands(values: np.ndarray) -> np.ndarray:
            plain = resample(values, source, target)
            if good is None or new_good is None or good.all() or not good.any():
                return plain
            bridged = interpolate_gaps(values, source, good)
            return np.where(new_good, resample(bridged, source, target), plain)

        fwhm = None if self.fwhm is None else resampled_fwhm(self.fwhm, source, target)
        return self.mapped(
            on_new_bands, wavelengths=target, fwhm=fwhm, good_bands=new_good, band_names=None
        )


def check_size(shape: tuple[int, ...], limit: int) -> None:
    """Raises an error if a cube has too many bands or more than `limit` values."""
    if shape[-1] > MAX_BANDS or np.prod(shape, dtype=float) > limit:
        raise InputError(
            f"A cube of {'x'.join(map(str, shape))} exceeds the limit of {limit:,} values and "
            f"{MAX_BANDS} bands. Crop it, or resample it with `sissr convert`."
        )


def _floating(values: np.ndarray) -> np.ndarray:
    return values.astype(np.promote_types(values.dtype, np.float32))
