"""The figures of a report and of the demo."""

import math
from collections.abc import Callable, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from sissr_jax.evaluation.cases import GAINS
from sissr_jax.reports import plotting
from sissr_jax.reports.names import short_names, without_file
from sissr_jax.reports.plotting import TWO_COLUMNS, literal
from sissr_jax.reports.series import Series, distinct
from sissr_jax.reports.tables import break_even_points
from sissr_jax.studies.analysis import THRESHOLDS, Analysis, snr

_GAIN_COLOURS = mpl.colormaps["viridis"](np.linspace(0, 0.92, len(GAINS)))
_MOST_COLUMNS = 5


def over_brightness(series: Sequence[Series], over: str) -> Figure:
    """Plots MRAE over `gain` (the paper's Figure 7) or `exposure`."""
    return _by_backbone(series, lambda ax, entry, line: _brightness(ax, entry, line, over))


def over_threshold(series: Sequence[Series]) -> Figure:
    """Plots MRAE of the pixels above a threshold, with the break-even point (Figure 6)."""
    levels = dict(break_even_points(series))

    def draw(ax: Axes, entry: Series, line: dict) -> None:
        curve = entry.over_threshold()
        if not ax.lines:
            ax.set(xlabel="signal threshold (of 255)", ylabel="MRAE (%)")
            ticks = np.array([0, 15, 30, 45, 60])
            top = ax.secondary_xaxis("top")
            top.set_xticks(ticks, [f"{decibels:.0f} dB" for decibels in snr(ticks)], size="x-small")
        ax.plot(THRESHOLDS, curve, **line)
        if (level := levels.get(entry)) is not None:
            ax.plot(level, curve[level], "ko", fillstyle="none", markersize=6, label="break-even")

    return _by_backbone(series, draw)


def over_seeds(series: Sequence[Series]) -> Figure:
    """Plots each seed's MRAE."""
    legends = _legends(series)
    labels = list(dict.fromkeys(legends.values()))

    def draw(ax: Axes, entry: Series, line: dict) -> None:
        scores = entry.at_gain("mrae").mean(axis=1)
        place = np.full_like(scores, labels.index(legends[entry]))
        ax.plot(place, scores, "o", alpha=0.7, **line)
        ax.set(xticks=[], xlim=(-1, len(labels)), ylabel="MRAE (%)")

    return _by_backbone(series, draw)


def scene(example: Analysis) -> Figure:
    """Plots the first scene and its signal magnitudes (Figure 2)."""
    figure, (left, right) = _flow(2, 0.85)
    _rendering(left, example)
    figure.colorbar(plotting.show(right, example.magnitude, "norm of the RGB", cmap="gray"))
    return figure


def error_maps(series: Sequence[Series]) -> Figure:
    """Plots MRAE at each pixel of the first scene, on a shared colour scale (Figure 5)."""
    figure, axes = _flow(len(series), 1.15)
    _error_maps(figure, axes, series)
    return figure


def spectra(series: Sequence[Series]) -> Figure:
    """Plots the spectra of the circled pixels at each gain (Figure 8)."""
    figure, axes = _flow(len(series), 0.7 if len(series) < 3 else 1.1, sharey=True)
    for ax, (entry, title) in zip(axes, _titles(series, axes[0]).items(), strict=True):
        _spectra(ax, entry, title)
        if not ax.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            ax.set_ylabel("")
    plotting.legend(figure, axes)
    return figure


def demo(series: Sequence[Series]) -> Figure:
    """Plots the error over gain, the first scene, and each method's spectra and error map."""
    figure, axes = plotting.panels(2, 1 + len(series), (3.7, 3.0))
    for index, (entry, title) in enumerate(short_names(series).items()):
        _brightness(axes[0, 0], entry, {"color": f"C{index}", "label": entry.legend}, "gain")
        _spectra(axes[0, 1 + index], entry, title)
    axes[0, 0].set_title("error over gain, simulated test scenes", fontsize="medium")
    axes[0, 0].legend(frameon=False)
    _rendering(axes[1, 0], series[0].example)
    _error_maps(figure, list(axes[1, 1:]), series)
    plotting.legend(figure, axes[0, 1:])
    return figure


def _by_backbone(series: Sequence[Series], draw: Callable[[Axes, Series, dict], None]) -> Figure:
    """Draws each series into the panel of its scenario and backbone. Many backbones wrap."""
    scenarios, backbones = distinct(series, "scenario"), distinct(series, "backbone")
    legends = _legends(series)
    labels = list(dict.fromkeys(legends.values()))
    rows = math.ceil(len(backbones) / _MOST_COLUMNS)
    columns = math.ceil(len(backbones) / rows)
    aspect = 0.6 if columns < 3 else 0.9
    figure, axes = plotting.printed(len(scenarios) * rows, columns, aspect, sharex=True)
    by_scenario = axes.reshape(len(scenarios), -1)
    for first, *others in by_scenario:
        for ax in others:
            ax.sharey(first)
    colours = [*mpl.colormaps["tab10"].colors, "black"]  # type: ignore[attr-defined]
    for entry in series:
        ax = by_scenario[scenarios.index(entry.scenario), backbones.index(entry.backbone)]
        colour = colours[labels.index(legends[entry]) % len(colours)]
        draw(ax, entry, {"color": colour, "label": literal(legends[entry])})
        title = plotting.wrapped(
            _after_backbone(entry, entry.scenario), TWO_COLUMNS / columns - 0.2
        )
        ax.set_title(literal(title), fontsize="medium")
    for ax in axes.flat:
        ax.label_outer()
    for spare in by_scenario[:, len(backbones) :].flat:
        spare.set_axis_off()
    for ax in by_scenario[-1, len(backbones) - columns : len(backbones)]:
        ax.tick_params(labelbottom=True)  # The panel below it may be a spare one.
    plotting.legend(figure, axes.flat)
    return figure


def _brightness(ax: Axes, entry: Series, line: dict, over: str) -> None:
    seeds = entry.curve("mrae", over)
    ax.loglog(GAINS, seeds.mean(axis=0), marker=".", **line)
    spread = seeds.min(axis=0), seeds.max(axis=0)
    ax.fill_between(GAINS, *spread, color=line["color"], alpha=0.2, lw=0)
    ax.set(xlabel=over, ylabel="MRAE (%)")
    ax.set_xticks(GAINS, [f"{gain:g}" for gain in GAINS])
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.yaxis.set_minor_formatter(NullFormatter())


def _rendering(ax: Axes, example: Analysis) -> None:
    plotting.show(ax, example.rendering, "first scene, in sRGB")
    rows, columns = example.spots.T
    ax.scatter(columns, rows, s=70, facecolors="none", edgecolors="white", linewidths=2)


def _error_maps(figure: Figure, axes: list[Axes], series: Sequence[Series]) -> None:
    maps = [np.asarray(entry.example.error_map) for entry in series]
    on_one_scale = plotting.error_scale(maps)
    for ax, title, values in zip(axes, _titles(series, axes[0]).values(), maps, strict=True):
        image = plotting.show(ax, values, title, **on_one_scale)
    figure.colorbar(image, ax=axes, label="MRAE (%) at gain 1", extend="max", aspect=30)


def _spectra(ax: Axes, entry: Series, title: str) -> None:
    example, wavelengths = entry.example, entry.results[0].run.camera.wavelengths
    for gain, colour, estimates in zip(GAINS, _GAIN_COLOURS, example.estimates, strict=True):
        if gain in entry.gains:
            ax.plot(wavelengths, estimates.T, color=colour, label=f"gain {gain:g}")
    ax.plot(wavelengths, example.reference.T, "k--", label="true spectrum")
    ax.set(xlabel="wavelength (nm)", ylabel="spectral value ÷ gain")
    ax.set_ylim(0, 1.4 * np.nanmax(example.reference))
    ax.tick_params(labelleft=True)
    ax.set_title(literal(title), fontsize="medium")


def _flow(count: int, aspect: float, **sharing: bool) -> tuple[Figure, list[Axes]]:
    """Returns panels in rows of equal length, with the spare ones removed."""
    rows = math.ceil(count / _MOST_COLUMNS)
    figure, axes = plotting.printed(rows, math.ceil(count / rows), aspect, **sharing)
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def _after_backbone(entry: Series, text: str) -> str:
    return text if entry.backbone == "none" else f"{without_file(entry.backbone)}, {text}"


def _titles(series: Sequence[Series], ax: Axes) -> dict[Series, str]:
    """Returns the name of each series, wrapped for a panel like this one."""
    width = 0.85 * ax.figure.bbox.width / ax.figure.dpi / ax.get_gridspec().ncols  # type: ignore[union-attr]
    return {entry: plotting.wrapped(name, width) for entry, name in short_names(series).items()}


def _legends(series: Sequence[Series]) -> dict[Series, str]:
    """Returns the name of each series in a figure that has a panel for each backbone."""
    names = short_names(series, distinct(series, "scenario"))
    return {entry: names[entry] if entry.title else entry.legend for entry in series}
