"""Wavelength grids, and resampling between them. This module needs only numpy."""

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.errors import InputError

VISIBLE = np.arange(400.0, 701.0, 10.0)
"""The field's usual 31 bands, in nm."""

SAME_BAND_NM = 0.5
"""Band centres that differ by no more than this many nm are the same."""


def same_bands(first: ArrayLike, second: ArrayLike) -> bool:
    """Returns whether two grids agree, band by band."""
    return np.shape(first) == np.shape(second) and np.allclose(first, second, 0, SAME_BAND_NM)


def describe(wavelengths: ArrayLike) -> str:
    """Returns a description such as "31 bands on 400-700 nm"."""
    grid = np.asarray(wavelengths)
    first, last = sorted((grid.min(), grid.max()), reverse=bool(grid[0] > grid[-1]))
    return f"{grid.size} bands on {first:g}-{last:g} nm"


def widths(wavelengths: ArrayLike) -> np.ndarray:
    """Returns each band's width in nm, which is its weight in a sum over the spectrum."""
    grid = np.asarray(wavelengths, float)
    if grid.size < 2:
        return np.ones(grid.size)
    order = np.argsort(grid)
    return np.gradient(grid[order])[np.argsort(order)]


def covered(source: ArrayLike, target: ArrayLike) -> np.ndarray:
    """Returns which of the target's bands are within the source's range."""
    known, wanted = np.asarray(source, float), np.asarray(target, float)
    return (wanted >= known.min() - SAME_BAND_NM) & (wanted <= known.max() + SAME_BAND_NM)


def resample(
    values: ArrayLike, source: ArrayLike, target: ArrayLike, *, integrate: bool = True
) -> np.ndarray:
    """Resamples spectra, with their bands last, to other wavelengths. It never extrapolates.

    Spectra are interpolated linearly. A target band that is at least 1.5 times as wide as the
    source's gets the mean over its width, unless `integrate` is false. Any other band gets the
    value at its centre. A NaN affects only the bands that it contributes to.
    """
    spectra = np.asarray(values)
    dtype: np.dtype = np.dtype(np.float64 if spectra.dtype == np.float64 else np.float32)
    matrix = _weights(np.asarray(source, float), np.asarray(target, float), integrate).astype(dtype)
    unknown = ~np.isfinite(spectra)
    if not unknown.any():
        return spectra.astype(dtype, copy=False) @ matrix
    known_part = np.where(unknown, 0, spectra).astype(dtype) @ matrix
    return np.where(unknown.astype(dtype) @ matrix > 0, np.nan, known_part)


def interpolate_gaps(values: np.ndarray, wavelengths: np.ndarray, good: np.ndarray) -> np.ndarray:
    """Interpolates spectra linearly between their good bands, and repeats the end values."""
    known = wavelengths[good]
    inside = np.clip(wavelengths, known.min(), known.max())
    return resample(values[..., good], known, inside, integrate=False)


def resampled_fwhm(fwhm: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Returns each new band's FWHM: that of the old bands, or the wider range that it averages."""
    old = resample(fwhm, source, target, integrate=False)
    if target.size < 2:
        return old
    spacing = np.sort(np.abs(target[:, None] - target))[:, 1]
    averages = spacing >= 1.5 * resample(widths(source), source, target, integrate=False)
    return np.where(averages, np.maximum(old, spacing), old)


def band_means(values: ArrayLike, source: ArrayLike, target: ArrayLike) -> np.ndarray:
    """Returns one spectrum's mean over each band, where bands meet halfway between their centres.

    No spike is lost, however uneven the bands are. A band no wider than the source's gets the value
    at its centre. The source must be in ascending order, and is constant beyond its range.
    """
    spectrum, known, grid = (np.asarray(array, float) for array in (values, source, target))
    at_centres = np.interp(grid, known, spectrum)
    centres, places = np.unique(grid, return_inverse=True)
    if len(centres) < 2:
        return at_centres
    edges, known_edges = _edges(centres), _edges(known)
    known_edges[[0, -1]] = min(edges[0], known_edges[0]), max(edges[-1], known_edges[-1])
    energy = np.r_[0, np.cumsum(spectrum * np.diff(known_edges))]
    means = np.diff(np.interp(edges, known_edges, energy)) / np.diff(edges)
    wider = np.diff(edges) > np.interp(centres, known, widths(known))
    return np.where(wider[places], means[places], at_centres)


def share_out(weights: ArrayLike, source: ArrayLike, target: ArrayLike) -> np.ndarray:
    """Redistributes the weights of a sum, with their bands first, to other bands.

    The total is preserved. The new sum over a spectrum equals the old sum over that spectrum,
    interpolated linearly between the target's bands and held constant beyond them.
    """
    old, grid = np.asarray(weights, float), np.asarray(target, float)
    order = np.argsort(grid)
    place = np.interp(np.asarray(source, float), grid[order], np.arange(len(grid)))
    nearness = np.maximum(1 - np.abs(place - np.argsort(order)[:, None]), 0)
    return nearness @ old


def _edges(centres: np.ndarray) -> np.ndarray:
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def _weights(source: np.ndarray, target: np.ndarray, integrate: bool) -> np.ndarray:
    if not covered(source, target).all():
        raise InputError(
            f"The data covers {source.min():g}-{source.max():g} nm, but {target.min():g}-"
            f"{target.max():g} nm was requested. Choose bands within the data's range."
        )
    order = np.argsort(source)
    knots = source[order]
    if (np.diff(knots) == 0).any():
        raise InputError("A wavelength occurs twice, so the bands cannot be resampled. Drop one.")

    matrix = np.zeros((len(source), len(target)))
    for band, centre in enumerate(np.clip(target, knots[0], knots[-1])):
        gaps = np.abs(np.delete(target, band) - target[band])
        width = gaps.min() if gaps.size else 0.0
        # The window stays centred, so it narrows at the ends of the source.
        half = min(width / 2, centre - knots[0], knots[-1] - centre)
        if integrate and half > 0 and width >= 1.5 * np.interp(centre, knots, widths(knots)):
            inside = knots[np.abs(knots - centre) < half]
            edges = np.r_[centre - half, inside, centre + half]
            points, shares = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / (2 * half)
        else:
            points, shares = np.array([centre]), np.ones(1)
        below, fraction = np.divmod(np.interp(points, knots, np.arange(len(knots))), 1)
        np.add.at(matrix[:, band], order[below.astype(int)], shares * (1 - fraction))
        np.add.at(matrix[:, band], order[(below + (fraction > 0)).astype(int)], shares * fraction)
    return matrix
