"""The three usual figures: error maps by band, a patch's spectrum, error over wavelength."""

import math
from collections.abc import Mapping, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from sissr_jax import measures
from sissr_jax.evaluation.details import BY_BAND
from sissr_jax.reports import plotting, text
from sissr_jax.reports.plotting import ONE_COLUMN, TWO_COLUMNS, literal
from sissr_jax.reports.series import Series
from sissr_jax.studies.closeups import Closeup

Names = Mapping[Series, str]
"""The name of each series that any of the figures shows. Its place selects its line style."""

_MOST_MAPS_IN_A_ROW = 7


def band_maps(closeups: Mapping[Series, Closeup], names: Names) -> Figure:
    """Shows each band of a scene, and beside it each method's absolute error on one scale."""
    first, series = next(iter(closeups.values())), list(closeups)
    blocks = math.ceil(len(series) / _MOST_MAPS_IN_A_ROW)
    per_block, (height, width) = math.ceil(len(series) / blocks), first.size
    figure_width = ONE_COLUMN if per_block == 1 else TWO_COLUMNS
    side = (figure_width - 0.9) / (per_block + 1)
    titles = {entry: plotting.wrapped(names[entry], side) for entry in series}
    title_height = max(title.count("\n") + 2 for title in titles.values()) * plotting.LINE_HEIGHT
    block_height = len(first.bands) * (side * np.clip(height / width, 0.2, 2) + 0.03) + title_height
    figure = Figure((figure_width, blocks * block_height), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.015, h_pad=0.015, wspace=0, hspace=0)  # type: ignore[union-attr,call-arg]
    axes = figure.subplots(blocks * len(first.bands), per_block + 1, squeeze=False)

    errors = {entry: np.asarray(closeup.error) for entry, closeup in closeups.items()}
    on_one_scale = plotting.error_scale(errors.values())
    truth = np.asarray(first.truth)
    greys = plotting.error_scale([truth], 99.5, "gray")
    for scale in (greys, on_one_scale):  # The usual grey would look like a true value.
        scale["cmap"] = scale["cmap"].with_extremes(bad="lightskyblue")
    for number, row in enumerate(axes):
        block, band = divmod(number, len(first.bands))
        shown = series[block * per_block : (block + 1) * per_block]
        plotting.show(row[0], truth[..., band], "" if band else "Ground truth", **greys)
        row[0].set_ylabel(f"{first.bands[band]:g} nm")
        for ax, entry in zip(row[1:], shown, strict=False):
            title = "" if band else titles[entry]
            image = plotting.show(ax, errors[entry][..., band], title, **on_one_scale)
        for spare in row[1 + len(shown) :]:
            spare.set_axis_off()
    thinness = figure.get_figheight() / 0.1
    figure.colorbar(image, ax=axes, label="absolute error", extend="max", aspect=thinness, pad=0.01)
    return figure


def patch_spectra(closeups: Mapping[Series, Closeup], names: Names) -> Figure:
    """Shows a patch in its scene, with its true mean spectrum and that of each method."""
    first, figure = next(iter(closeups.values())), Figure((ONE_COLUMN, 1.8), layout="constrained")
    picture, ax = figure.subplots(1, 2, width_ratios=(1, 2.2))
    (height, width), (left, top, side) = first.size, first.patch
    plotting.show(picture, first.rendering, "", extent=(0, width, height, 0))
    for colour, thickness in (("black", 2.0), ("white", 0.8)):
        picture.add_patch(Rectangle((left, top), side, side, fill=False, ec=colour, lw=thickness))
    wavelengths = _wavelengths(next(iter(closeups)))
    ax.plot(wavelengths, first.spectra[0], color="black", lw=1.6, label="Ground truth")
    for entry, closeup in closeups.items():
        ax.plot(_wavelengths(entry), closeup.spectra[1], **_line(entry, names))
    ax.set(xlabel="wavelength (nm)", ylabel="spectral value")
    plotting.legend(figure, [ax])
    return figure


def over_wavelength(series: Sequence[Series], names: Names, scene: str = "") -> Figure:
    """Plots MRAE and RMSE in each band, over all scenes or in one. The shade spans the seeds."""
    figure, axes = plotting.printed(len(BY_BAND), 1, 0.42, sharex=True)
    for entry in series:
        scenes = [(entry.results[0].scenes or []).index(scene)] if scene else slice(None)
        errors = np.ma.masked_invalid(np.asarray(entry.over_wavelength)[:, scenes])
        line, wavelengths = _line(entry, names), _wavelengths(entry)
        for ax, seeds in zip(axes.flat, errors.mean(axis=1).swapaxes(0, 1), strict=True):
            ax.plot(wavelengths, seeds.mean(axis=0), **line)
            spread = seeds.min(axis=0), seeds.max(axis=0)
            ax.fill_between(wavelengths, *spread, color=line["color"], alpha=0.15, lw=0)
    for ax, measure in zip(axes.flat, BY_BAND, strict=True):
        ax.set(ylabel=text.heading(measures.get(measure)), ylim=(0, None))
    axes[-1, 0].set_xlabel("wavelength (nm)")
    plotting.legend(figure, axes.flat)
    return figure


def _wavelengths(entry: Series) -> np.ndarray:
    return np.asarray(entry.results[0].run.camera.wavelengths)


def _line(entry: Series, names: Names) -> dict:
    colours = mpl.colormaps["tab10"].colors  # type: ignore[attr-defined]
    dashes, colour = divmod(list(names).index(entry), len(colours))
    style = ("-", "--", ":", "-.")[dashes % 4]
    return {"color": colours[colour], "ls": style, "label": literal(names[entry])}
