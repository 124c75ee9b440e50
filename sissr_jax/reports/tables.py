"""The tables of a report."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sissr_jax.evaluation.stress import STRESSES
from sissr_jax.measures import ALIGNED, MEASURES, USUAL, USUAL_ALIGNED
from sissr_jax.reports import paper, text
from sissr_jax.reports.series import Series, distinct
from sissr_jax.studies.analysis import GAINS, break_even, snr

_DIGITS = {"mrae": 2, "rmse": 4, "sam": 2}


class Table(NamedTuple):
    """Formatted cells, of which the first `labels` columns are text."""

    name: str
    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int


def main_table(series: Sequence[Series]) -> Table:
    """The paper's Table 2."""
    scenarios, rows = distinct(series, "scenario"), []
    for (backbone, label), cells in itertools.groupby(series, lambda s: (s.backbone, s.label)):
        found = {entry.scenario: entry for entry in cells}
        row = [
            _spread(found[scenario].score(measure), measure) if scenario in found else ""
            for scenario in scenarios
            for measure in USUAL
        ]
        rows.append([backbone, label, *row])
        entry = next(iter(found.values()))
        if _is_ntire(entry) and (backbone, entry.method, entry.scenario) in paper.TABLE_2:
            quoted = (
                paper.TABLE_2.get((backbone, entry.method, scenario), [""] * 3)
                for scenario in scenarios
            )
            rows.append(
                [backbone, f"{entry.method}, quoted from the paper", *itertools.chain(*quoted)]
            )
    header = [f"{s} {text.heading(MEASURES[measure])}" for s in scenarios for measure in USUAL]
    return Table("table_2", "Error at gain 1 (Table 2)", ["backbone", "method", *header], rows, 2)


def brightness_table(series: Sequence[Series], measure: str, over: str) -> Table:
    """One measure of the paper's Table 3, over `gain` or `exposure`."""
    rows = []
    for entry in series:
        values = [_spread(seeds, measure) for seeds in entry.curve(measure, over).T]
        rows.append([entry.backbone, entry.label, entry.scenario, *values])
        quoted = paper.TABLE_3.get((entry.backbone, entry.method, entry.scenario))
        if quoted and _is_ntire(entry) and (measure, over) == ("mrae", "gain"):
            rows.append([entry.backbone, "ssr, quoted from the paper", entry.scenario, *quoted])
    name, suffix = ("table_3", " (Table 3)") if over == "gain" else (over, "")
    title = f"{text.heading(MEASURES[measure])} over {over}{suffix}"
    header = ["backbone", "method", "scenario", *(f"{over} {gain:g}" for gain in GAINS)]
    return Table(f"{name}_{measure}", title, header, rows, 3)


def aligned_table(series: Sequence[Series]) -> Table:
    """Errors on measured images, raw and after the best gain for each image."""
    rows = []
    for entry in (entry for entry in series if entry.measured):
        aligned = np.array([np.mean(np.asarray(r.analysis.aligned), -1) for r in entry.results]).T
        raw = [_spread(entry.score(name), name) for name in USUAL[:2]]
        rows.append([entry.backbone, entry.label, *raw, *map(_spread, aligned, USUAL[:2])])
    header = [f"raw {text.heading(MEASURES[name])}" for name in USUAL[:2]]
    header += [text.heading(ALIGNED[name]) for name in USUAL_ALIGNED]
    title = "Measured images: raw, and after one gain an image"
    return Table("scale_aligned", title, ["backbone", "method", *header], rows, 2)


def stress_table(series: Sequence[Series]) -> Table:
    """MRAE under each stress. A star marks where a method is worse than `sissr`."""

    def scores(entry: Series) -> list[np.ndarray]:
        found = (result.analysis.stress for result in entry.results)
        return list(np.transpose([x[0].mean(axis=0) for x in found if x is not None]))

    sissr = {(s.backbone, s.variant, s.scenario): scores(s) for s in series if s.method == "sissr"}
    rows = []
    for entry in filter(scores, series):
        twin = sissr.get((entry.backbone, entry.variant, entry.scenario), [])
        cells = [
            _spread(own, "mrae") + (" *" if own.mean() > np.mean(other) else "")
            for own, other in itertools.zip_longest(scores(entry), twin, fillvalue=np.array(np.inf))
        ]
        cells += [""] * (len(STRESSES) - len(cells))
        rows.append([entry.backbone, entry.label, entry.scenario, *cells])
    title = "MRAE (%) under stress; * is worse than sissr"
    return Table("stress", title, ["backbone", "method", "scenario", *STRESSES], rows, 3)


def break_even_points(series: Sequence[Series]) -> Iterator[tuple[Series, int | None]]:
    """Yields each `sissr` series that has an `ssr` twin, and the threshold of a draw."""
    plain = {(s.backbone, s.variant, s.scenario): s for s in series if s.method == "ssr"}
    for entry in series:
        twin = plain.get((entry.backbone, entry.variant, entry.scenario))
        if entry.method == "sissr" and twin:
            yield entry, break_even(twin.over_threshold(), entry.over_threshold())


def break_even_table(series: Sequence[Series]) -> Table:
    """Where SISSR's error falls to SSR's for good, as in the paper's Figure 6."""
    rows = [
        [s.backbone, s.label, s.scenario]
        + (["never", ""] if level is None else [str(level), f"{snr(np.array(level)):.1f}"])
        for s, level in break_even_points(series)
    ]
    header = ["backbone", "method", "scenario", "threshold (of 255)", "SNR (dB)"]
    return Table("break_even", "Where sissr draws level with ssr", header, rows, 3)


def raw_scores(series: Sequence[Series]) -> tuple[list[str], list[list[object]]]:
    """Returns the header and rows of every seed's scores, unrounded."""
    rows = [
        [
            *(s.backbone, s.method, s.variant, s.scenario, result.run.config.seed, over, gain),
            *(float(s.curve(measure, over)[seed, i]) for measure in USUAL),
        ]
        for s in series
        for seed, result in enumerate(s.results)
        for over in (("gain",) if s.measured else ("gain", "exposure"))
        for i, gain in enumerate(GAINS)
    ]
    return ["backbone", "method", "variant", "scenario", "seed", "over", "factor", *USUAL], rows


def _spread(seeds: np.ndarray, measure: str) -> str:
    digits = _DIGITS[measure]
    spread = f" ± {seeds.std(ddof=1):.{digits}f}" if len(seeds) > 1 else ""
    return f"{seeds.mean():.{digits}f}{spread}"


def _is_ntire(entry: Series) -> bool:
    return entry.results[0].run.config.data.name == "ntire2020"
