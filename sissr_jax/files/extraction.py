"""The mean spectrum of each region or point, in one cube or many."""

import dataclasses
import logging
import os
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.errors import InputError
from sissr_jax.files.cube import Cube
from sissr_jax.files.cubes import as_cube
from sissr_jax.files.masks import Mask, read_mask
from sissr_jax.files.points import around, read_points
from sissr_jax.files.regions import Regions, moments
from sissr_jax.files.wavelengths import known_or_assumed
from sissr_jax.physics.bands import describe, same_bands

logger = logging.getLogger(__name__)

Source = Cube | str | os.PathLike[str] | np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class RegionSpectra:
    """A table with a row for each region of each cube.

    Attributes:
        cubes: Each row's cube: its path as given, or its number from 1.
        names: Each row's region: its number or colour in the mask, or the point's name.
        pixels: The size of each region.
        wavelengths: The band centres in nm, or None if they are not known.
        mean: Of shape (rows, bands), over the finite values. It is NaN where there is none.
        known: How many finite values each mean has.
        spread: Their standard deviation, as `numpy.std` gives it, if it was asked for.
        lab: CIELAB of each mean, of shape (rows, 3), if it was asked for.
        centres: The mean x and y of each part of a mask that was split.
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


def extract(
    cubes: Source | Iterable[Source],
    mask: Mask | None = None,
    *,
    points: str | os.PathLike[str] | ArrayLike | None = None,
    split: bool = False,
    size: int | None = None,
    radius: float | None = None,
    spread: bool = False,
    lab: bool = False,
    light: str | float | os.PathLike[str] = "D65",
    observer: str = "cie1931",
    variable: str | None = None,
    band_axis: int | None = None,
    wavelengths: ArrayLike | None = None,
) -> RegionSpectra:
    """Measures the regions of a mask, or the points of a table. docs/measuring.md has the rules.

    Args:
        cubes: A cube, its path or an array, or several on the same bands.
        mask: An image or an array of the cubes' height and width, in which 0 is no region.
        points: Instead of a mask, a table's path or pairs of x and y.
        split: Whether each connected part of the mask is a region of its own.
        size: The side of the square around each point for which the table gives none.
        radius: Likewise, for a disc.
        spread: Whether to take the standard deviation too.
        lab: Whether to give CIELAB of each mean, under the `light` and for the `observer`.
        variable: With `band_axis` and `wavelengths`, as for `read_cube`.
    """
    if (mask is None) == (points is None):
        raise InputError("Give either a mask or points.")
    if split and mask is None:
        raise InputError("--split numbers the parts of a mask. Leave it out for points.")
    if points is None and (size, radius) != (None, None):
        raise InputError("--size and --radius are for points. Leave them out for a mask.")
    opened = [
        (name, as_cube(source, variable=variable, band_axis=band_axis, wavelengths=wavelengths))
        for name, source in _named(cubes)
    ]
    grid = _common_bands(opened)
    if lab:
        from sissr_jax.files.region_colours import colour_weights, lab_of

        radiance = any(cube.quantity == "radiance" for _, cube in opened)
        weights = colour_weights(grid, light, observer, radiance)
    if mask is not None:
        regions = _mask_regions(opened, mask, split)
    elif points is not None:
        regions = _point_regions(opened, points, size, radius)

    table = _measured(opened, regions, grid, spread)
    if split:
        width = opened[0][1].data.shape[1]
        centres = np.tile(regions[0].centres(width), (len(opened), 1))
        table = dataclasses.replace(table, centres=centres)
    return dataclasses.replace(table, lab=lab_of(table.mean, weights)) if lab else table


def _named(cubes: Source | Iterable[Source]) -> list[tuple[str, Source]]:
    if hasattr(cubes, "shape"):  # JAX's arrays too.
        cubes = np.asarray(cubes)
    sources = [cubes] if isinstance(cubes, Cube | str | os.PathLike | np.ndarray) else list(cubes)
    if not sources:
        raise InputError("There is no cube to measure. Give at least one.")
    return [
        (os.fspath(source) if isinstance(source, str | os.PathLike) else str(number), source)
        for number, source in enumerate(sources, 1)
    ]


def _common_bands(opened: list[tuple[str, Cube]]) -> np.ndarray | None:
    grids = [known_or_assumed(cube, name) for name, cube in opened]
    words = [
        f"{cube.data.shape[-1]} bands without wavelengths" if grid is None else describe(grid)
        for (_, cube), grid in zip(opened, grids, strict=True)
    ]
    for (name, _), grid, own in zip(opened, grids, words, strict=True):
        agree = own == words[0] if grid is None or grids[0] is None else same_bands(grid, grids[0])
        if not agree:
            raise InputError(
                f"The cube {name} has {own}, which are not the {words[0]} of {opened[0][0]}. "
                "Extract it alone, or bring both to one grid with `sissr convert --resample`."
            )
    return grids[0]


def _mask_regions(opened: list[tuple[str, Cube]], mask: Mask, split: bool) -> list[Regions]:
    regions, shape = read_mask(mask, split)
    for name, cube in opened:
        height, width, _ = cube.data.shape
        if shape != (height, width):
            raise InputError(
                f"The mask is {shape[1]} wide and {shape[0]} high, but the cube {name} is {width} "
                f"wide and {height} high. Draw it on a picture of the cube's own size."
            )
    return [regions] * len(opened)


def _point_regions(
    opened: list[tuple[str, Cube]],
    table: str | os.PathLike[str] | ArrayLike,
    size: int | None,
    radius: float | None,
) -> list[Regions]:
    points = [
        p._replace(size=size, radius=radius) if (p.size, p.radius) == (None, None) else p
        for p in read_points(table)
    ]
    by_shape = {}
    for name, cube in opened:
        if (shape := cube.data.shape[:2]) not in by_shape:
            try:
                by_shape[shape] = around(points, *shape)
            except InputError as error:
                raise InputError(f"Cube {name}: {error}") from None
    return [by_shape[cube.data.shape[:2]] for _, cube in opened]


def _measured(
    opened: list[tuple[str, Cube]], regions: list[Regions], grid: np.ndarray | None, spread: bool
) -> RegionSpectra:
    cubes, names, pixels, found = [], [], [], []
    for (name, cube), own in zip(opened, regions, strict=True):
        cubes += [name] * len(own.names)
        names += own.names
        pixels.append(own.sizes())
        found.append(moments(cube, own, spread))
        if missing := (pixels[-1][:, None] - found[-1].known).sum():
            logger.info("Cube %s: %d NaN or infinite values are left out.", name, missing)
    return RegionSpectra(
        cubes,
        names,
        np.concatenate(pixels),
        grid,
        mean=np.concatenate([one.mean for one in found]),
        known=np.concatenate([one.known for one in found]),
        spread=np.concatenate([one.spread for one in found]) if spread else None,
    )
