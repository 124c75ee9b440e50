"""Writes a report: one self-contained page, with its tables and figures as files beside it."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sissr_jax.evaluation.cases import STRESSES
from sissr_jax.files.atomic import write_text
from sissr_jax.files.owned import owning
from sissr_jax.measures import PAPER_MEASURES
from sissr_jax.methods import CLASSICAL
from sissr_jax.registry import without_folders
from sissr_jax.reports import glossary, latex, plotting, summary, tables, text
from sissr_jax.reports.cells import ReportTable
from sissr_jax.reports.paper_table import Column, default_columns, paper_table
from sissr_jax.reports.pictures import BY_SCENARIO, OPTIONAL, Picture, pictures
from sissr_jax.reports.rows import Row
from sissr_jax.reports.series import Series
from sissr_jax.reports.templates import render
from sissr_jax.studies.closeups import Closeup

PAGE = "report.html"
_ABOUT_TABLES = "tables.json"
_FORMATS = ("png", "pdf")


class Content(NamedTuple):
    """What a report shows: the series, their `rows` of the main table, and the runs left out.

    `closeups` are of the `scene` that the user has chosen, if any. `columns` and `uncertainty` are
    those of the main table in LaTeX.
    """

    title: str
    split: str
    series: Sequence[Series]
    measures: Sequence[str]
    rows: Sequence[Row]
    left_out: dict[Path, str]
    scale: str
    camera_tables: Sequence[ReportTable]
    closeups: Mapping[Series, Closeup]
    scene: str
    columns: Sequence[Column]
    uncertainty: str


def write_report(content: Content, folder: Path, force: bool = False) -> Path:
    """Writes the report and returns the page's path. Replacing other files requires `force`."""
    possible = _tables(content)
    shown = [table for table in possible if table.rows]
    with plotting.for_print():
        drawn = list(pictures(content.series, content.split, content.closeups, content.scene))
        names = [*_files(shown, [picture.name for picture in drawn]), "scores.csv", "estimates.csv"]
        obsolete = sorted({*_files(possible, _possible_pictures(folder))} - {*names})
        with owning(folder, [*names, _ABOUT_TABLES, PAGE], force, obsolete) as staging:
            _write_tables(content, shown, staging)
            saved = [_save(picture, staging) for picture in drawn]
            write_text(staging / PAGE, _page(content, shown, saved))
    return folder / PAGE


def _write_tables(content: Content, shown: Sequence[ReportTable], folder: Path) -> None:
    facts = {"scale": content.scale, "budget": " ".join(summary.budget_notes(content.rows))}
    about, comments = {}, list(facts.values())
    for table in shown:
        text.write_csv(folder / f"{table.name}.csv", table.header, table.rows)
        about[f"{table.name}.csv"] = facts | {"title": table.title, "note": table.note}
        if table.name == "results":
            rows = dict(zip(content.series, content.rows, strict=True))
            columns = content.columns or default_columns(content.series, content.measures)
            code = paper_table(rows, columns, content.uncertainty, comments)
        else:
            alignment = ("l" * table.labels).ljust(len(table.header), "r")
            bold = dict.fromkeys(table.best, "textbf")
            code = latex.tabular(table.header, table.rows, alignment, bold, comments)
        write_text(folder / f"{table.name}.tex", code)
    text.write_csv(folder / "scores.csv", *tables.raw_scores(content.series))
    text.write_csv(folder / "estimates.csv", *summary.estimates(content.rows))
    about |= {"scores.csv": facts, "estimates.csv": facts}
    write_text(folder / _ABOUT_TABLES, text.to_json(about))


def _files(shown: Sequence[ReportTable], stems: Sequence[str]) -> list[str]:
    names = [f"{table.name}.{suffix}" for table in shown for suffix in ("csv", "tex")]
    return names + [f"{stem}.{suffix}" for stem in stems for suffix in _FORMATS]


def _possible_pictures(folder: Path) -> list[str]:
    """Returns the stems of the figures that an earlier report may have written."""
    stems = [f"{kind}_{name}" for kind in BY_SCENARIO for name in glossary.SCENARIO_MEANINGS]
    numbered = (path.stem for stem in stems for path in folder.glob(f"{stem}_[0-9]*"))
    return [*OPTIONAL, *stems, *numbered]


def _tables(content: Content) -> list[ReportTable]:
    series = content.series
    shown = [
        summary.results_table(content.rows, content.measures),
        summary.recipe_table(content.rows),
        summary.runner_up_table(content.rows),
        summary.comparison_table(content.rows),
        *content.camera_tables,
        tables.scenario_table(series),
        tables.aligned_table(series),
        tables.interval_table(series),
        tables.stress_table(series),
        tables.break_even_table(series),
    ]
    shown += [tables.brightness_table(series, measure, "gain") for measure in PAPER_MEASURES]
    shown += [tables.brightness_table([s for s in series if s.has_sensor], "mrae", "exposure")]
    return shown


def _save(picture: Picture, folder: Path) -> dict[str, object]:
    """Writes the figure, and returns what the page needs to embed it."""
    for suffix in _FORMATS:
        plotting.save(picture.figure, folder / f"{picture.name}.{suffix}")
    png = base64.b64encode((folder / f"{picture.name}.png").read_bytes()).decode()
    picture.figure.clear()  # Its canvas and images are no longer needed.
    return picture._asdict() | {"png": png}


def _page(
    content: Content, shown: Sequence[ReportTable], saved: Sequence[dict[str, object]]
) -> str:
    results = [result for entry in content.series for result in entry.results]
    runs = {result.run.folder: result.run for result in results if not result.predictions}
    return render(
        "report.html",
        content=content,
        title=content.title,
        tables=shown,
        budgets=summary.budget_notes(content.rows),
        stresses=STRESSES,
        settings=glossary.settings(content.series),
        glossary=glossary.glossary(content.series, content.measures),
        pictures=saved,
        runs=runs.values(),
        classical=CLASSICAL,
        without_folders=without_folders,
    )
