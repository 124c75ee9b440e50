"""Looks up metadata, the band axis and the wavelengths in a file of named arrays.

Names are paths, as in `site/reflectance`. An attribute is an array below its owner, as in
`site/reflectance/units`.
"""

import dataclasses
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from sissr_jax.cube import MAX_BANDS, Cube
from sissr_jax.errors import InputError
from sissr_jax.files.cubes.lazy_arrays import Dimension, LazyArray, ambiguous_axis
from sissr_jax.files.cubes.metadata import BandList, with_bands
from sissr_jax.physics.bands import VISIBLE

ROWS = "y|ydim|rows?|lines?|height|lat|latitude|northing|downtrack|alongtrack"
COLUMNS = "x|xdim|col(umn)?s?|samples?|width|lon|longitude|easting|crosstrack"
_BAND_AXIS = r".*(band|wave|lambda|spectr|chan|freq).*|wl|wvl|c"
_WAVELENGTHS = (
    r"((band)?cent(er|re|ral)|band|radiation)?(wavelength|wave|wav|lambda|wl|wvl|wavenumber)s?"
    r"(nm|um)?|bandcent(er|re)s?(nm|um)?"
)
_BAND_NUMBERS = "bands?(nm|um)?"


class ArrayTree:
    """The arrays of a file, searched outwards from the one that is the cube."""

    def __init__(self, arrays: Mapping[str, LazyArray], name: str, cubes: list[str]) -> None:
        self.arrays, self.name, self._cubes = arrays, name, cubes

    def near(self, pattern: str) -> list[str]:
        """Returns the matching arrays, nearest first, except those nearer to another cube."""

        def nearness(key: str, cube: str) -> int:
            return sum(f"{key}/".startswith(f"{group}/") for group in _ancestry(cube))

        found = [
            key
            for key in self.arrays
            if re.fullmatch(pattern, simple_name(key))
            and nearness(key, self.name) == max(nearness(key, cube) for cube in self._cubes)
        ]
        return sorted(found, key=lambda key: (-nearness(key, self.name), key.count("/")))

    def nearest(self, pattern: str) -> str:
        """Returns the first result of `near`, or an empty string."""
        return next(iter(self.near(pattern)), "")

    def attribute(self, owner: str, pattern: str) -> str:
        """Returns the name of an array's matching attribute, or an empty string."""
        keys = (key for key in self.arrays if key.rpartition("/")[0] == owner)
        return next((key for key in keys if re.fullmatch(pattern, simple_name(key))), "")

    def numbers(self, key: str, limit: int = MAX_BANDS) -> np.ndarray:
        """Returns a list of numbers, which is empty if the array is anything else or missing."""
        array = self.arrays.get(key)
        if array is None or array.dtype.kind not in "fiub" or math.prod(array.shape) > limit:
            return np.empty(0)
        if sum(length > 1 for length in array.shape) > 1:
            return np.empty(0)
        return np.ravel(array.read(()))

    def number(self, key: str, default: float) -> float:
        """Returns one number, even if it is stored as text."""
        values = self.numbers(key)
        return float(values[0]) if values.size else float(self.text(key) or default)

    def unpacked(self, key: str, limit: int = MAX_BANDS) -> np.ndarray:
        """Returns a list of numbers with its scale and offset attributes applied."""
        scale, offset = (self.attribute(key, name) for name in ("scalefactor", "addoffset"))
        stored = self.numbers(key, limit).astype(float)
        return stored * self.number(scale, 1) + self.number(offset, 0)

    def texts(self, key: str) -> list[str]:
        """Returns a list of strings, which is empty if the array is anything else or missing."""
        array = self.arrays.get(key)
        if array is None or array.dtype.kind not in "USO" or math.prod(array.shape) > 2**20:
            return []
        values = np.ravel(array.read(())).tolist()
        decoded = [x.decode(errors="replace") if isinstance(x, bytes) else x for x in values]
        return [text.strip() for text in decoded if isinstance(text, str)]

    def text(self, key: str) -> str:
        """Returns the first of `texts`, or an empty string."""
        return next(iter(self.texts(key)), "")


def _ancestry(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[: depth + 1]) for depth in range(len(parts))]


def simple_name(key: str) -> str:
    """Returns the last part of a name, in lower case and without punctuation."""
    return re.sub(r"[\W_]", "", key.rpartition("/")[2].lower())


def find_centres(tree: ArrayTree, array: LazyArray, axis: int | None) -> BandList:
    """Returns the band centres, preferring wavelengths and lists that fit the array."""
    lengths = array.shape if axis is None else (array.shape[axis],)
    scale = array.axes[axis].scale if array.axes and axis is not None else ""
    found = list(_lists(tree, scale, lengths))
    fitting = [centres for centres in found if centres.stored.size in lengths]
    wavelengths = [centres for centres in fitting or found if centres.nm is not None]
    return next(iter(wavelengths or fitting), BandList())


def labelled_axis(tree: ArrayTree, array: LazyArray) -> int | None:
    """Returns the band axis, if the labels or the coordinates of the axes identify it."""
    spectral = [i for i, axis in enumerate(array.axes) if _is_spectral(tree, axis)]
    if len(spectral) == 1:
        return spectral[0]
    other = [i for i, axis in enumerate(array.axes) if not is_called(axis, f"{ROWS}|{COLUMNS}")]
    return other[0] if len(other) == 1 else None


def axis_by_shape(path: Path, shape: tuple[int, ...], bands: int | None) -> int:
    """Returns the axis of length `bands`, or else the last one unless the shape is ambiguous."""
    first, middle, last = shape
    if bands is not None:
        matches = [axis for axis in range(3) if shape[axis] == bands]
        if not matches:
            raise InputError(
                f"{path} has shape {shape}, but there are {bands} wavelengths. Fix the list, or "
                "choose another cube with --variable."
            )
        if len(matches) == 1 or 0 not in matches:
            return matches[-1]
    else:
        square_planes = middle == last != first
        large_planes = first < min(middle, last) and min(middle, last) > 32
        if last == len(VISIBLE) or not (square_planes or large_planes or first == len(VISIBLE)):
            return 2
    raise ambiguous_axis(path, shape)


def with_listed_bands(cube: Cube, tree: ArrayTree, centres: BandList, axis: Dimension) -> Cube:
    """Returns the cube with its wavelengths, widths, bad bands and band names."""
    labels = tree.texts(axis.scale) or tree.texts(tree.nearest("bandnames?|bands?|wavelengths?"))
    key = tree.nearest("fwhms?(nm|um)?|bandwidths?")
    unit = tree.text(tree.attribute(key, "units?")) or ("nm" if centres.nm is None else "")
    good = tree.numbers(tree.nearest("bbl|goodwavelengths|goodbands|badbandlist"))
    cube = with_bands(cube, centres, BandList(tree.unpacked(key), unit), good, labels)

    unexplained = cube.wavelengths is None and cube.band_names is None
    if unexplained and axis.label and not is_called(axis, rf"{_BAND_AXIS}|z|(phony)?dim\d*"):
        names = [f"{axis.label} {band + 1}" for band in range(cube.data.shape[-1])]
        return dataclasses.replace(cube, band_names=np.array(names))
    return cube


def is_called(axis: Dimension, pattern: str) -> bool:
    """Returns whether the label of an axis, or else the name of its coordinates, matches."""
    return bool(re.fullmatch(pattern, simple_name(axis.label or axis.scale)))


def _is_spectral(tree: ArrayTree, axis: Dimension) -> bool:
    if is_called(axis, _BAND_AXIS) or re.fullmatch(_BAND_AXIS, simple_name(axis.scale)):
        return True
    unit = tree.text(tree.attribute(axis.scale, "units?")) if axis.scale else ""
    return unit.lower().startswith(("nm", "nanomet")) and not is_called(axis, f"{ROWS}|{COLUMNS}")


def _lists(tree: ArrayTree, scale: str, lengths: tuple[int, ...]) -> Iterator[BandList]:
    named = tree.near(_WAVELENGTHS) + tree.near(_BAND_NUMBERS)
    for key in [scale, *named]:
        stored, name = tree.unpacked(key), simple_name(key)
        unit = _unit(tree, key)
        if not stored.size or (stored.size == 1 and not (unit and 1 in lengths)):
            continue
        if not unit and not re.fullmatch(_WAVELENGTHS, name):
            numbers_bands = stored.min() < 100 and not (stored % 1).any()
            if numbers_bands or not re.fullmatch(_BAND_AXIS, name):
                unit = "index"
        yield BandList(stored, unit)


def _unit(tree: ArrayTree, key: str) -> str:
    name = simple_name(key)
    if unit := tree.text(tree.attribute(key, "units?")):
        return unit
    if name.endswith(("nm", "um")):
        return name[-2:]
    if "wavenumber" in name + tree.text(tree.attribute(key, "longname")).lower():
        return "wavenumber"
    return tree.text(tree.nearest(f"({re.escape(name)}|wavelength)units?"))
