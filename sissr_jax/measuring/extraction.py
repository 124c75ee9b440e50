"""Extracts the mean spectrum of each region or point, from one cube or several."""

import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.files.cubes import as_cube
from sissr_jax.files.tables.spectra import LARGEST_FRACTION
from sissr_jax.files.wavelengths import known_or_assumed
from sissr_jax.measuring.masks import Mask, read_mask
from sissr_jax.measuring.points import Points, around, read_points
from sissr_jax.measuring.statistics import Regions, moments
from sissr_jax.physics.bands import covered, describe, same_bands

logger = logging.getLogger(__name__)

Source = Cube | str | os.PathLike[str] | np.ndarray

_CALIBRATED = "calibrated reflectance"
_RELATIVE = "uncalibrated reflectance, relative to a photo's white"
_COUNTS = "uncalibrated counts"
_UNKNOWN = "values of an unknown quantity"
_ALIKE = ({_CALIBRATED, "reflectance"}, {_COUNTS, _UNKNOWN})
_PERHAPS_ALIKE = ({_UNKNOWN, "reflectance"}, {_UNKNOWN, _COUNTS, "radiance"})
_LAB_RANGE = np.array([420.0, 680.0])


@dataclasses.dataclass(frozen=True, eq=False)
class RegionSpectra:
    """A table with a row for each region of each cube.

    Attributes:
        cubes: Each row's cube or photo: its path as given, or its number from 1.
        names: Each row's region: its number or colour in the mask, or the point's name.
        pixels: The size of each region.
        wavelengths: The band centres in nm, or None if they are not known.
        mean: The mean of the finite values, of shape (rows, bands). It is NaN where there are
            none, and in bands that are marked as bad.
        known: How many finite values each mean has.
        spread: Their standard deviation, as `numpy.std` gives it, if it was asked for.
        lab: CIELAB of each mean, of shape (rows, 3), if it was asked for.
        centres: The mean x and y of each part of a mask that was split.
        delta_e: The CIEDE2000 of each mean from the first cube's, if it was asked for.
        times: If the rows are from photos, when each was taken, or an empty string.
        failed: The reason why a photo has no rows, by its path.
    """

    cubes: list[str]
    names: list[str]
    pixels: np.ndarray
    wavelengths: np.ndarray | None
    mean: np.ndarray
    known: np.ndarray
    spread: np.ndarray | None = None
    lab: np.ndarray | None = None
    centres: np.ndarray | None = None
    delta_e: np.ndarray | None = None
    times: list[str] | None = None
    failed: Mapping[str, str] = dataclasses.field(default_factory=dict)


def extract(
    cubes: Source | Iterable[Source],
    mask: Mask | None = None,
    *,
    points: Points | None = None,
    split: bool = False,
    size: int | None = None,
    radius: float | None = None,
    spread: bool = False,
    lab: bool = False,
    delta_e: bool = False,
    light: str | float | os.PathLike[str] = "D65",
    observer: str = "cie1931",
    variable: str | None = None,
    band_axis: int | None = None,
    wavelengths: ArrayLike | None = None,
) -> RegionSpectra:
    """Measures the regions of a mask, or the points of a table. docs/measuring.md has the rules.

    Args:
        cubes: A cube, its path or an array, or several with the same bands and quantity.
        mask: An image or an array of the cubes' height and width, in which 0 is the background.
        points: Instead of a mask, a table's path or pairs of x and y.
        split: Whether each connected part of the mask is a separate region.
        size: The side of the square around each point, where the table gives none.
        radius: The radius of a disc, to use instead of a square.
        spread: Whether to compute the standard deviation too.
        lab: Whether to compute CIELAB of each mean, under the `light` and for the `observer`.
        delta_e: Whether to compute CIELAB, and each region's CIEDE2000 from the first cube.
        variable: With `band_axis` and `wavelengths`, as for `read_cube`.
    """
    regions_for = region_finder(mask, points, split, size, radius)
    extraction = Extraction(regions_for, split, spread, lab, delta_e, light, observer)
    for name, source in _named(cubes):  # One at a time, since some formats are read whole.
        cube = as_cube(source, variable=variable, band_axis=band_axis, wavelengths=wavelengths)
        extraction.add(name, dataclasses.replace(cube, wavelengths=known_or_assumed(cube, name)))
    return extraction.table()


@dataclasses.dataclass
class Extraction:
    """Measures the same regions in one cube after another. `extract` describes the options."""

    regions_for: Callable[[int, int], Regions]
    split: bool
    spread: bool
    lab: bool
    delta_e: bool
    light: str | float | os.PathLike[str]
    observer: str
    noun: str = "Cube"
    _tables: list[RegionSpectra] = dataclasses.field(default_factory=list)
    _contents: dict[str, str] = dataclasses.field(default_factory=dict)

    def add(self, name: str, cube: Cube, time: str | None = None) -> None:
        """Adds a cube's rows, or none if it raises an error. Only a photo has a `time`."""
        title = f"{self.noun} {name}"
        try:
            if self._tables:
                _check_bands(cube, self._tables[0])
            regions = self.regions_for(*cube.data.shape[:2])
            table = _measured(name, cube, regions, self.spread, self.split)
            if self.lab or self.delta_e:
                colours = _lab_of(table.mean, cube, self.light, self.observer)
                table = dataclasses.replace(table, lab=colours)
        except InputError as error:
            raise InputError(f"{title}: {error}") from None
        if missing := (table.pixels[:, None] - table.known)[:, cube.good].sum():
            logger.warning("%s: %d NaN or infinite values are left out.", title, missing)
        if bad := np.count_nonzero(~cube.good):
            logger.warning("%s: the bands that are marked as bad (%d) are NaN.", title, bad)
        times = None if time is None else [time] * len(table.names)
        self._contents.setdefault(_content_of(cube, table.mean), name)
        self._tables.append(dataclasses.replace(table, times=times))

    def table(self) -> RegionSpectra:
        """Returns the rows of all cubes."""
        if not self._tables:
            raise InputError("There is no cube to measure. Pass at least one.")
        _check_contents(self._contents)
        table = _joined(self._tables)
        if not self.delta_e or table.lab is None:
            return table
        differences = _from_first(table.lab.reshape(len(self._tables), -1, 3))
        return dataclasses.replace(table, delta_e=differences)


def _from_first(lab: np.ndarray) -> np.ndarray:
    """Returns the CIEDE2000 of each region from its colour in the first cube, as one column."""
    import jax  # It is slow to import.

    from sissr_jax.measures.colorimetric import ciede2000

    differences = jax.jit(ciede2000)(np.broadcast_to(lab[0], lab.shape), lab)
    return np.where(np.isfinite(lab + lab[0]).all(axis=-1), differences, np.nan).ravel()


def _named(cubes: Source | Iterable[Source]) -> Iterator[tuple[str, Source]]:
    if hasattr(cubes, "shape"):  # JAX's arrays too.
        cubes = np.asarray(cubes)
    sources = [cubes] if isinstance(cubes, Cube | str | os.PathLike | np.ndarray) else cubes
    for number, source in enumerate(sources, 1):
        yield os.fspath(source) if isinstance(source, str | os.PathLike) else str(number), source


def region_finder(
    mask: Mask | None, points: Points | None, split: bool, size: int | None, radius: float | None
) -> Callable[[int, int], Regions]:
    """Reads the mask or the points, and returns the function from a cube's size to its regions."""
    if points is not None and mask is None:
        if split:
            raise InputError("--split applies only to a mask. Remove it when you use points.")
        places = [
            p._replace(size=size, radius=radius) if (p.size, p.radius) == (None, None) else p
            for p in read_points(points)
        ]
        return functools.lru_cache(maxsize=1)(functools.partial(around, places))
    if mask is None or points is not None:
        raise InputError("Pass either a mask or points.")
    if (size, radius) != (None, None):
        raise InputError("--size and --radius are for points. Remove them when you use a mask.")
    regions, shape = read_mask(mask, split)

    def checked_regions(height: int, width: int) -> Regions:
        if shape != (height, width):
            raise InputError(
                f"The mask is {shape[1]} wide and {shape[0]} high, but the image is {width} wide "
                f"and {height} high. Draw it on an image of that size."
            )
        return regions

    return checked_regions


def _check_bands(cube: Cube, first: RegionSpectra) -> None:
    def in_words(grid: np.ndarray | None, bands: int) -> str:
        return f"{bands} bands without wavelengths" if grid is None else describe(grid)

    ours, theirs = cube.wavelengths, first.wavelengths
    described, expected = (
        in_words(ours, cube.data.shape[-1]),
        in_words(theirs, first.mean.shape[-1]),
    )
    agree = described == expected if ours is None or theirs is None else same_bands(ours, theirs)
    if not agree:
        raise InputError(
            f"Its {described} differ from the {expected} of {first.cubes[0]}. Extract it alone, "
            "or resample both to one grid with `sissr convert --resample`."
        )


def _measured(name: str, cube: Cube, regions: Regions, spread: bool, split: bool) -> RegionSpectra:
    pixels = regions.sizes()
    known, mean, deviation = moments(cube, regions, spread)
    return RegionSpectra(
        cubes=[name] * len(pixels),
        names=regions.names,
        pixels=pixels,
        wavelengths=cube.wavelengths,
        mean=mean,
        known=known,
        spread=deviation,
        centres=regions.centres(cube.data.shape[1]) if split else None,
    )


def _joined(tables: list[RegionSpectra]) -> RegionSpectra:
    arrays: dict[str, Any] = {
        field: np.concatenate([getattr(table, field) for table in tables])
        for field in ("pixels", "mean", "known", "spread", "lab", "centres")
        if getattr(tables[0], field) is not None
    }
    return RegionSpectra(
        cubes=[cube for table in tables for cube in table.cubes],
        names=[name for table in tables for name in table.names],
        wavelengths=tables[0].wavelengths,
        times=[time for table in tables for time in table.times or []] or None,
        **arrays,
    )


def _content_of(cube: Cube, means: np.ndarray) -> str:
    """Describes the quantity that a cube holds, given the mean spectra of some of its regions."""
    calibration = cube.notes.get("calibration", "")
    if cube.quantity == "reflectance" and calibration:
        return _RELATIVE if calibration.startswith("none") else _CALIBRATED
    if cube.quantity != "unknown":
        return cube.quantity
    return _COUNTS if np.mean(means > LARGEST_FRACTION) > 0.5 else _UNKNOWN


def _check_contents(cubes: Mapping[str, str]) -> None:
    """Refuses a mix of quantities. `cubes` maps each quantity to the name of one such cube."""
    if len(cubes) < 2 or any(cubes.keys() <= group for group in _ALIKE):
        return
    mix = "; ".join(f"{name} holds {content}" for content, name in cubes.items())
    if not any(cubes.keys() <= group for group in _PERHAPS_ALIKE):
        raise InputError(
            f"These spectra cannot be compared: {mix}. Calibrate all cubes in the same way, or "
            "extract them separately."
        )
    logger.warning("Check that these spectra can be compared: %s.", mix)


def _lab_of(
    spectra: np.ndarray, cube: Cube, light: str | float | os.PathLike[str], observer: str
) -> np.ndarray:
    """Returns CIELAB of spectra from a cube, with a flat 1 as white."""
    from sissr_jax.optics.illuminants import load_conditions  # JAX is slow to import.
    from sissr_jax.physics.colour import xyz_to_lab

    if cube.quantity == "radiance" and str(light).upper() != "E":
        raise InputError("Radiance already includes its illuminant. For CIELAB, add --light E.")
    grid, weights = cube.wavelengths, None
    if grid is not None and covered(grid, _LAB_RANGE).all():
        weights = load_conditions(grid, light=light, viewer=observer).xyz_weights
    if weights is None:
        raise InputError(
            f"CIELAB needs bands on {_LAB_RANGE[0]:g}-{_LAB_RANGE[1]:g} nm at least. Remove "
            "--lab, or pass the cube's --wavelengths."
        )
    weights = np.asarray(weights, float)
    means = Cube(spectra[None], grid, good_bands=cube.good_bands)
    spectra = means.interpolated("the spectra for CIELAB", weights).data[:][0]
    visible = weights.any(axis=1)  # A NaN in any other band does no harm.
    xyz = spectra[:, visible] @ weights[visible]
    if np.mean(xyz[:, 1] > LARGEST_FRACTION) >= 0.5:
        raise InputError(
            f"CIELAB needs white at 1, but the regions reach {np.nanmax(xyz[:, 1]):.4g}. Use "
            "`sissr convert` with --white or --divide first."
        )
    return np.asarray(xyz_to_lab(xyz, weights.sum(axis=0)), float)
