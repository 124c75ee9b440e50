"""Reports on a sweep or a run."""

import dataclasses
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from sissr_jax.code_in_memory import name_of
from sissr_jax.errors import unknown
from sissr_jax.evaluation.protocols import PROTOCOLS
from sissr_jax.evaluation.scores import measure_names
from sissr_jax.files.atomic import refuse_outputs
from sissr_jax.reports import cameras, text
from sissr_jax.reports.cells import ReportTable
from sissr_jax.reports.names import Labels, with_labels
from sissr_jax.reports.page import PAGE, Content, write_report
from sissr_jax.reports.paper_table import UNCERTAINTIES, check_columns, parse_columns
from sissr_jax.reports.rows import Row, summarise
from sissr_jax.reports.series import group
from sissr_jax.reports.summary import budget_notes, for_terminal, scale_note
from sissr_jax.reports.variants import has_unknown_initial_weights
from sissr_jax.studies.cameras import score_cameras
from sissr_jax.studies.closeups import View
from sissr_jax.studies.predictions import Folders, open_entries, score_entry
from sissr_jax.studies.result_files import Result
from sissr_jax.studies.results import collect
from sissr_jax.studies.trust import Trusted
from sissr_jax.studies.viewing import take_closeups

logger = logging.getLogger(__name__)
Code = str | Callable[..., object]
_SPLITS = ("test", "validation")


@dataclasses.dataclass(frozen=True)
class Report:
    """The result of `report`. Printing it shows the main table.

    Attributes:
        page: The path of the HTML page.
        split: The split that was scored, `test` or `validation`.
        measures: The names of the table's measures.
        rows: The table, with a row for each experiment.
        left_out: The runs that were left out, each with the reason.
        cameras: The table of means over cameras, if any run was scored by camera.
        scale: The line that says which scale and which PSNR the tables use.
    """

    page: Path
    split: str
    measures: list[str]
    rows: list[Row]
    left_out: dict[Path, str]
    cameras: ReportTable | None = None
    scale: str = ""

    def __str__(self) -> str:
        counts = " or ".join(map(str, sorted({row.scenes for row in self.rows})))
        title = f"Means over {self.split} scenes ({counts}), at gain 1"
        blocks = ["\n".join([title, *budget_notes(self.rows), self.scale])]
        blocks.append(for_terminal(self.rows, self.measures))
        if table := self.cameras:
            blocks.append(f"{table.title}\n{text.table(table.header, table.rows, table.labels)}")
        if self.left_out:
            reasons = (f"Left out: {run.name} {why}." for run, why in self.left_out.items())
            blocks.append("\n".join(reasons))
        return "\n\n".join(blocks)


def report(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    measures: Sequence[str] | str = (),
    split: str = "test",
    baseline: str = "",
    predictions: Folders = (),
    camera: Sequence[str | os.PathLike[str]] | str | os.PathLike[str] = (),
    channels: str = "",
    scene: str = "",
    bands: Sequence[float] = (),
    patch: Sequence[int] = (),
    labels: Labels = (),
    columns: Sequence[str] | str = (),
    uncertainty: str = "seeds",
    backbone: Sequence[Code] | Code = (),
    method: Sequence[Code] | Code = (),
    data: Sequence[str] | str = (),
    stored_code: bool = False,
    force: bool = False,
) -> Report:
    """Writes a page and tables for all runs in a folder, and scores any that have no result yet.

    A run that is unfinished or cannot be scored is left out, with a warning.

    Args:
        folder: The workdir of a sweep or of a run, or any folder of runs.
        output: Where to write. By default `report`, or `report-validation`, in that folder.
        measures: Their names, `"all"` or `my.py:name`. By default, those of the runs' protocols.
        split: `test` or `validation`.
        baseline: What the rows are tested against: a method, a backbone, `BACKBONE/METHOD`, a
            variant such as `loss=mrae`, a run's folder, or the label of some predictions.
        predictions: Folders of cubes that were predicted elsewhere, to score as further rows. Pass
            `{label: folder}`, with a list of folders for several seeds, or `"LABEL=FOLDER"` texts.
            If the runs are scored in several ways, choose one as `LABEL@SCENARIO` or `LABEL@RUN`.
        camera: Cameras, or tables or folders of them, to score every run with as well. By default,
            a run that has several cameras is scored with those that it held out.
        channels: The columns of those cameras' tables to use. By default, those of each run.
        scene: The scene of the error maps by band and of the patch. By default, the first.
        bands: The wavelengths of those maps, in nm. By default, three across the range.
        patch: The column and row of the patch's centre, and its side. By default, an even one.
        labels: Names for rows in `results.tex` and the figures, as `{label: row}` or `"LABEL=ROW"`
            texts. A row is selected like a baseline.
        columns: The columns of `results.tex`, each as `KEY` or `HEADING=KEY`. A key is a measure, a
            config field, `name`, `backbone`, `method`, `scenario`, `seeds`, `parameters`, `flops`
            or `time`.
        uncertainty: What follows a mean in `results.tex`: the standard deviation over `seeds`, the
            95% `interval`, or `none`.
        backbone: Custom backbones that may run, as classes or `my_file.py:name`. Stored results
            need none, unless a scene, bands or a patch is chosen.
        method: Custom methods that may run.
        data: Custom data sets that may run.
        stored_code: Whether to execute a run's own copy of any custom code that is not passed.
        force: Whether to replace files that no earlier report wrote.
    """
    if split not in _SPLITS:
        raise unknown("split", split, _SPLITS)
    if uncertainty not in UNCERTAINTIES:
        raise unknown("uncertainty", uncertainty, UNCERTAINTIES)
    folder, names = Path(folder).expanduser(), measure_names(measures)
    view, chosen = View(scene, tuple(bands), tuple(patch)), parse_columns(columns)
    printed = measure_names([column.key for column in chosen if column.is_measure])
    if output:  # A page there may describe other runs. Only the default one is replaced freely.
        output = Path(output).expanduser()
        refuse_outputs([output / PAGE], [folder], force)
    else:
        output = folder / ("report" if split == "test" else f"report-{split}")
    trusted = Trusted(_listed(backbone), _listed(method), _listed(data), stored_code)
    entries = open_entries(predictions, folder, split, trusted)
    wanted = list(dict.fromkeys(names + printed))
    results, left_out = collect(folder, split, trusted, wanted)
    stored = [score_entry(entry, wanted) for entry in entries]
    defaults = (name for result in results for name in PROTOCOLS[result.origin.protocol].reported)
    names = list(dict.fromkeys([*(names or defaults), *printed]))
    series = with_labels(group(results + stored), labels)
    check_columns(chosen, series)
    rows = summarise(series, names, baseline)

    first_seeds = {entry.results[0]: entry for entry in series if entry.has_images}
    taken = take_closeups(list(first_seeds), view, trusted, entries)
    closeups = {first_seeds[result]: closeup for result, closeup in taken.items()}
    scored = [result for entry in series if not entry.is_stored for result in entry.results]
    by_camera = score_cameras(scored, _listed(camera), channels, names, trusted)
    means = cameras.mean_table(series, by_camera, names)
    camera_tables = means, cameras.camera_table(series, by_camera, names[0])
    title, scale = folder.resolve().name, scale_note(series, names)
    content = Content(
        *(title, split, series, names, rows, left_out, scale, camera_tables),
        *(closeups, scene, chosen, uncertainty),
    )
    page = write_report(content, output, force)
    _warn(results, left_out)
    return Report(page, split, names, rows, left_out, means if means.rows else None, scale)


def _warn(results: Sequence[Result], left_out: dict[Path, str]) -> None:
    for run, why in left_out.items():
        logger.warning("The report leaves out %s, which %s.", run, why)
    unknown_starts = {r.run.folder for r in results if has_unknown_initial_weights(r.run)}
    if len(unknown_starts) > 1:
        logger.warning(
            "%d runs did not record their initial weights (train.init_from), so they are not "
            "averaged as seeds. Train them again in a new workdir to average them.",
            len(unknown_starts),
        )


def _listed(given: Sequence[Code | os.PathLike[str]] | Code | os.PathLike[str]) -> list[str]:
    names = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    return [name_of(name) if callable(name) else os.fspath(name) for name in names]
