"""The output of `sissr compare`: a table of scores, error maps, and errors by band."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sissr_jax import measures
from sissr_jax.cube import Cube
from sissr_jax.evaluation.comparison import Comparison, Score
from sissr_jax.evaluation.table_comparison import Label
from sissr_jax.files.atomic import replacing
from sissr_jax.reports import plotting, text

FILES = ("maps.npz", "maps.png", "bands.csv", "bands.png")
FILES_FOR_TABLES = ("scores.csv", "bands.csv", "bands.png")
WITH_PEAK = ("psnr", "band_psnr")
_FOR_EACH_SPECTRUM = ("mrae", "rmse", "sam", "de00")


def scale(reference: Cube, estimate: Cube, peak: float) -> str:
    """Returns a sentence that states the scale on which the cubes are compared."""
    line = f"Values are compared as stored in the files, with a PSNR peak of {peak:g} (--peak)."
    if reference.divisor == estimate.divisor == 1:
        return line
    return (
        f"{line} The reference's source was divided by {reference.divisor:g}, and the estimate's "
        f"by {estimate.divisor:g}."
    )


def format_scores(scores: Mapping[str, Score], peak: float) -> str:
    """Returns a text table of the scores, by group."""
    rows, group = [], ""
    for name, (value, left_out) in scores.items():
        measure = measures.get(name)
        rows.append(
            (
                measure.group * (measure.group != group),
                measure.label,
                "n/a" if math.isnan(value) else value,
                f"{measure.unit}, peak {peak:g}" if name in WITH_PEAK else measure.unit,
                measure.best,
                f"{left_out} {measure.counts}" if left_out else "",
            )
        )
        group = measure.group
    return text.table(("group", "measure", "value", "unit", "best", "left out"), rows)


def format_pairs(labels: Sequence[Label], scores: Mapping[str, np.ndarray]) -> str:
    """Returns a text table with the main scores of each spectrum."""
    shown = {name: scores[name] for name in _FOR_EACH_SPECTRUM if name in scores}
    return text.table(*_pair_rows(labels, shown or scores))


def write_pairs(folder: Path, labels: Sequence[Label], scores: Mapping[str, np.ndarray]) -> None:
    """Writes all scores of each spectrum."""
    text.write_csv(folder / "scores.csv", *_pair_rows(labels, scores))


def _pair_rows(
    labels: Sequence[Label], scores: Mapping[str, np.ndarray]
) -> tuple[list[str], list[tuple]]:
    columns = {"source": [label.source for label in labels]} if labels[0].source else {}
    columns["name"] = [label.name for label in labels]
    columns |= {text.heading(measures.get(name)): x.tolist() for name, x in scores.items()}
    return list(columns), list(zip(*columns.values(), strict=True))


def write_maps(comparison: Comparison, folder: Path) -> None:
    """Writes the error maps, as pictures and as numbers."""
    maps = (
        comparison.maps()
        or dataclasses.replace(comparison, measures={"mrae": measures.mrae}).maps()
    )
    with replacing(folder / "maps.npz") as partial:
        np.savez_compressed(partial, allow_pickle=False, **maps)
    figure, axes = plotting.flow(len(maps), 5, (3.0, 2.5))
    for ax, (name, values) in zip(axes, maps.items(), strict=True):
        measure = measures.get(name)
        colours = "magma" if measure.best == "low" else "magma_r"
        figure.colorbar(plotting.show(ax, values, text.heading(measure), cmap=colours))
    plotting.save(figure, folder / "maps.png")


def write_bands(comparison: Comparison, wavelengths: np.ndarray | None, folder: Path) -> None:
    """Writes the errors by band, as pictures and as numbers."""
    curves = comparison.band_curves()
    headings = [text.heading(measures.get(name)) for name in curves]
    axis = "band" if wavelengths is None else "wavelength (nm)"
    bands = comparison.bands if wavelengths is None else wavelengths
    if bands is None:
        bands = np.arange(comparison.reference.shape[-1])
    text.write_csv(
        folder / "bands.csv", [axis, *headings], zip(bands, *curves.values(), strict=True)
    )
    figure, axes = plotting.flow(len(curves), 2, (4.5, 3.0))
    for ax, heading, curve in zip(axes, headings, curves.values(), strict=True):
        ax.plot(bands, curve, marker=".")
        ax.set(xlabel=axis, ylabel=heading, ylim=(0, None))
    plotting.save(figure, folder / "bands.png")
