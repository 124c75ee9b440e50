"""Writes a report: one self-contained page, with its tables and figures as files beside it."""

import base64
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from sissr_jax.evaluation.stress import STRESSES
from sissr_jax.files.atomic import write_text
from sissr_jax.files.owned import owning
from sissr_jax.files.runs import Run
from sissr_jax.measures import USUAL
from sissr_jax.reports import export, figures, plotting, tables
from sissr_jax.reports.earlier import is_from_earlier_report
from sissr_jax.reports.series import Series, distinct
from sissr_jax.reports.templates import render

PAGE = "report.html"


class _Picture(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure


def write_report(
    series: Sequence[Series],
    unfinished: Sequence[Run],
    title: str,
    folder: Path,
    force: bool = False,
) -> Path:
    """Returns the path of the page. Without `force`, only a report's own files are replaced."""
    shown = [
        tables.main_table(series),
        tables.aligned_table(series),
        tables.stress_table(series),
        tables.break_even_table(series),
    ]
    shown += [tables.brightness_table(series, measure, "gain") for measure in USUAL]
    shown += [tables.brightness_table([s for s in series if not s.measured], "mrae", "exposure")]
    shown = [table for table in shown if table.rows]
    pictures, (header, scores) = list(_pictures(series)), tables.raw_scores(series)
    names = [f"{table.name}.{suffix}" for table in shown for suffix in ("csv", "tex")]
    names += ["scores.csv", *(f"{picture.name}.png" for picture in pictures), PAGE]

    recognise = functools.partial(is_from_earlier_report, scores=[header, *scores])
    with owning(folder, names, force, recognise):
        for table in shown:
            export.write_csv(folder / f"{table.name}.csv", table.header, table.rows)
            latex = export.to_latex(table.header, table.rows, table.labels)
            write_text(folder / f"{table.name}.tex", latex)
        export.write_csv(folder / "scores.csv", header, scores)
        saved = [_save(picture, folder) for picture in pictures]
        write_text(folder / PAGE, _page(series, unfinished, title, shown, saved))
    return folder / PAGE


def _save(picture: _Picture, folder: Path) -> dict[str, object]:
    """Writes the figure, and returns what the page needs to embed it."""
    path = folder / f"{picture.name}.png"
    plotting.save(picture.figure, path)
    return picture._asdict() | {"png": base64.b64encode(path.read_bytes()).decode()}


def _page(
    series: Sequence[Series],
    unfinished: Sequence[Run],
    title: str,
    shown: Sequence[tables.Table],
    pictures: Sequence[dict[str, object]],
) -> str:
    runs = {result.run.folder: result.run for entry in series for result in entry.results}
    return render(
        "report.html",
        title=title,
        tables=shown,
        stresses=STRESSES,
        pictures=pictures,
        runs=runs.values(),
        unfinished=unfinished,
        seeds=sorted({len(entry.results) for entry in series}),
    )


def _pictures(series: Sequence[Series]) -> Iterator[_Picture]:
    yield _Picture(
        "gain",
        "Error over gain (Figure 7)",
        "The finished image and the cube are both multiplied. An invariant method is flat.",
        figures.over_brightness(series, "gain"),
    )
    if simulated := [entry for entry in series if not entry.measured]:
        yield _Picture(
            "exposure",
            "Error over exposure",
            "The light is scaled before the sensor, so noise, rounding and clipping change too.",
            figures.over_brightness(simulated, "exposure"),
        )
    yield _Picture(
        "threshold",
        "Error over signal threshold and SNR (Figure 6)",
        "Only pixels whose RGB is longer than the threshold count.",
        figures.over_threshold(series),
    )
    if any(len(entry.results) > 1 for entry in series):
        caption = "One dot a seed, at gain 1."
        yield _Picture("seeds", "Spread over seeds", caption, figures.over_seeds(series))
    yield _Picture(
        "scene",
        "A test scene and its magnitudes (Figure 2)",
        "The cube is shown as a reflectance under D65. Rings mark the pixels whose spectra follow.",
        figures.scene(series[0].example),
    )
    for scenario in distinct(series, "scenario"):
        part = [entry for entry in series if entry.scenario == scenario]
        yield _Picture(
            f"maps_{scenario}",
            f"Error maps, {scenario} (Figure 5)",
            "First seed. Grey pixels have no reference value that MRAE counts.",
            figures.error_maps(part),
        )
        yield _Picture(
            f"spectra_{scenario}",
            f"Spectra at several gains, {scenario} (Figure 8)",
            "Each is divided by its gain, so those of an invariant method coincide.",
            figures.spectra(part),
        )
