"""The tables of scores by camera."""

from collections.abc import Mapping, Sequence

import numpy as np

from sissr_jax import measures as known_measures
from sissr_jax.registry import without_folders
from sissr_jax.reports import text
from sissr_jax.reports.cells import ReportTable, ScoreCell
from sissr_jax.reports.series import Series
from sissr_jax.reports.tables import mean_and_spread, with_spread_note
from sissr_jax.studies.cameras import OWN, ByCamera, CameraScores
from sissr_jax.studies.result_files import Result

Scores = Mapping[Result, ByCamera]
_MARKS = {"train": " (train)", "validation": " (validation)"}


def mean_table(series: Sequence[Series], scores: Scores, measures: Sequence[str]) -> ReportTable:
    """Returns each series' mean over the cameras of each source."""
    columns = [(source, measure) for source in _sources(scores) for measure in measures]

    def cell(entry: Series, source: str, measure: str) -> str | ScoreCell:
        seeds = _seeds(entry, scores, source)
        if not seeds:
            return ""
        names = list(seeds[0])
        values = np.array([[seed[name].scores[measure] for name in names] for seed in seeds])
        shown = mean_and_spread(entry, values.mean(axis=1), measure)
        unseen = np.array([seeds[0][name].split == "unseen" for name in names])
        if unseen.all():
            return shown
        remark = f"{np.sum(~unseen)} of {len(names)} seen"
        if unseen.any():
            rest = mean_and_spread(entry, values[:, unseen].mean(axis=1), measure)
            remark += f"; unseen {rest.text}"
        return shown._replace(text=f"{shown.text} ({remark})")

    rows = [
        [entry.backbone, entry.label, entry.scenario, *(cell(entry, *x) for x in columns)]
        for entry in _scored(series, scores)
    ]
    header = [f"{_label(source)} {_heading(measure)}" for source, measure in columns]
    note = with_spread_note(series, "Cameras that training or validation used count as seen.")
    header = ["backbone", "method", "scenario", *header]
    return ReportTable.of("cameras", "Means over cameras", header, rows, 3, note)


def camera_table(series: Sequence[Series], scores: Scores, measure: str) -> ReportTable:
    """Returns one measure with a row for each camera, and a column for each series."""
    shown, rows = _scored(series, scores), []

    def cell(entry: Series, source: str, name: str) -> str:
        seeds = _seeds(entry, scores, source)
        if not seeds or name not in seeds[0]:
            return ""
        values = np.array([seed[name].scores[measure] for seed in seeds])
        return mean_and_spread(entry, values, measure).text + _MARKS.get(seeds[0][name].split, "")

    for source in _sources(scores):
        names = dict.fromkeys(name for found in scores.values() for name in found.get(source, {}))
        rows += [[_label(source), x, *(cell(entry, source, x) for entry in shown)] for x in names]
    header = ["source", "camera"]
    header += [f"{entry.backbone} {entry.label}, {entry.scenario}" for entry in shown]
    note = with_spread_note(series, "Brackets mark a camera that the training used.")
    return ReportTable.of("by_camera", f"{_heading(measure)} by camera", header, rows, 2, note)


def _sources(scores: Scores) -> list[str]:
    return list(dict.fromkeys(source for found in scores.values() for source in found))


def _scored(series: Sequence[Series], scores: Scores) -> list[Series]:
    return [entry for entry in series if any(scores.get(result) for result in entry.results)]


def _seeds(entry: Series, scores: Scores, source: str) -> list[dict[str, CameraScores]]:
    """Returns each seed's scores with the cameras of a source, unless a seed lacks them."""
    found = [scores[result][source] for result in entry.results if source in scores[result]]
    return found if len(found) == len(entry.results) else []


def _label(source: str) -> str:
    return "own cameras" if source == OWN else without_folders(source)


def _heading(measure: str) -> str:
    return text.heading(known_measures.get(measure))
