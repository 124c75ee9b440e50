"""Finds the band axis, and what is known of the bands, in a file of named arrays."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.band_labels import labelled_wavelengths, telling_names
from sissr_jax.files.cube import Cube
from sissr_jax.files.formats.facts import widths_in_nm
from sissr_jax.files.formats.stored import Axis, LazyArray, ambiguous_axis
from sissr_jax.files.formats.tree import Tree, simple_name
from sissr_jax.files.wavelengths import counts_from_start, in_nm
from sissr_jax.physics.bands import VISIBLE

ROWS = "y|ydim|rows?|lines?|height|lat|latitude|northing|downtrack|alongtrack"
COLUMNS = "x|xdim|col(umn)?s?|samples?|width|lon|longitude|easting|crosstrack"
_BAND_AXIS = r".*(band|wave|lambda|spectr|chan|freq).*|wl|wvl|c"
_WAVELENGTHS = (
    r"((band)?cent(er|re|ral)|band|radiation)?(wavelength|wave|wav|lambda|wl|wvl|wavenumber)s?"
    r"(nm|um)?|bandcent(er|re)s?(nm|um)?"
)
_BAND_NUMBERS = "bands?(nm|um)?"


class Centres(NamedTuple):
    """A list of band centres: as stored, with its unit, and in nm if it holds wavelengths."""

    stored: np.ndarray
    unit: str
    nm: np.ndarray | None


def find_centres(tree: Tree, array: LazyArray, axis: int | None) -> Centres | None:
    """Returns the best list: one of wavelengths before any other, and one that fits the array."""
    lengths = array.shape if axis is None else (array.shape[axis],)
    scale = array.axes[axis].scale if array.axes and axis is not None else ""
    found = list(_lists(tree, scale, lengths))
    fitting = [centres for centres in found if centres.stored.size in lengths]
    wavelengths = [centres for centres in fitting or found if centres.nm is not None]
    return next(iter(wavelengths or fitting), None)


def labelled_axis(tree: Tree, array: LazyArray) -> int | None:
    """Returns the band axis, if the labels or the coordinates of the axes tell it."""
    spectral = [i for i, axis in enumerate(array.axes) if _is_spectral(tree, axis)]
    if len(spectral) == 1:
        return spectral[0]
    other = [i for i, axis in enumerate(array.axes) if not is_called(axis, f"{ROWS}|{COLUMNS}")]
    return other[0] if len(other) == 1 else None


def axis_by_shape(path: Path, shape: tuple[int, ...], bands: int | None) -> int:
    """Returns the axis as long as the wavelengths, or else the last unless the shape says not."""
    first, middle, last = shape
    if bands is not None:
        matches = [axis for axis in range(3) if shape[axis] == bands]
        if not matches:
            raise InputError(
                f"{path} has shape {shape}, but there are {bands} wavelengths. Mend the list, or "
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


def with_bands(cube: Cube, tree: Tree, centres: Centres | None, axis: Axis) -> Cube:
    """Returns the cube with its wavelengths, widths, bad bands and band names."""
    bands = cube.data.shape[-1]
    wavelengths = centres.nm if centres else None
    labels = tree.texts(axis.scale) or tree.texts(tree.nearest("bandnames?|bands?|wavelengths?"))
    names = telling_names(labels) if len(labels) == bands else None
    if wavelengths is None and len(labels) == bands:
        wavelengths = labelled_wavelengths(labels)
    if wavelengths is None and names is None:
        names = _other_names(centres, axis, bands)

    key = tree.nearest("fwhms?(nm|um)?|bandwidths?")
    fwhm, unit = tree.numbers(key).astype(float), tree.text(tree.attribute(key, "units?"))
    if centres and centres.nm is not None and unit in ("", centres.unit):
        widths = widths_in_nm(fwhm, centres.stored, centres.nm)
    else:
        widths = in_nm(fwhm, unit or "nm") if fwhm.size == bands else None
    good = tree.numbers(tree.nearest("bbl|goodwavelengths|goodbands|badbandlist"))
    good_bands = good != 0 if good.size == bands else None
    return dataclasses.replace(
        cube, wavelengths=wavelengths, fwhm=widths, good_bands=good_bands, band_names=names
    )


def is_called(axis: Axis, pattern: str) -> bool:
    """Tells whether the label of an axis, or else the name of its coordinates, matches."""
    return bool(re.fullmatch(pattern, simple_name(axis.label or axis.scale)))


def _is_spectral(tree: Tree, axis: Axis) -> bool:
    if is_called(axis, _BAND_AXIS) or re.fullmatch(_BAND_AXIS, simple_name(axis.scale)):
        return True
    unit = tree.text(tree.attribute(axis.scale, "units?")) if axis.scale else ""
    return unit.lower().startswith(("nm", "nanomet")) and not is_called(axis, f"{ROWS}|{COLUMNS}")


def _lists(tree: Tree, scale: str, lengths: tuple[int, ...]) -> Iterator[Centres]:
    named = tree.near(_WAVELENGTHS) + tree.near(_BAND_NUMBERS)
    for key in [scale, *named]:
        stored, name = tree.numbers(key).astype(float), simple_name(key)
        unit = _unit(tree, key)
        if not stored.size or (stored.size == 1 and not (unit and 1 in lengths)):
            continue
        if not unit and not re.fullmatch(_WAVELENGTHS, name):
            numbers_bands = stored.min() < 100 and not (stored % 1).any()
            if numbers_bands or not re.fullmatch(_BAND_AXIS, name):
                unit = "index"
        yield Centres(stored, unit, in_nm(stored, unit))


def _unit(tree: Tree, key: str) -> str:
    name = simple_name(key)
    if unit := tree.text(tree.attribute(key, "units?")):
        return unit
    if name.endswith(("nm", "um")):
        return name[-2:]
    if "wavenumber" in name + tree.text(tree.attribute(key, "longname")).lower():
        return "wavenumber"
    return tree.text(tree.nearest(f"({re.escape(name)}|wavelength)units?"))


def _other_names(centres: Centres | None, axis: Axis, bands: int) -> np.ndarray | None:
    """Names the bands of a file that counts them in something other than wavelengths."""
    if centres and not (centres.unit in ("", "index") and counts_from_start(centres.stored)):
        return np.array([f"{value:g} {centres.unit}".strip() for value in centres.stored])
    if axis.label and not is_called(axis, f"{_BAND_AXIS}|z|(phony)?dim\\d*"):
        return np.array([f"{axis.label} {band + 1}" for band in range(bands)])
    return None
