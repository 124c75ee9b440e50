"""Reports on synthetic runs, which have a record and a result but no weights."""

import csv
import dataclasses
import re

import numpy as np
import pytest
import scipy.stats

import sissr_jax
from sissr_jax import measures, methods
from sissr_jax.reports import glossary, latex, paper, summary, tables, text
from sissr_jax.reports.rows import summarise
from sissr_jax.reports.series import group
from sissr_jax.runs.provenance import Provenance

SCENES = np.array([0.0, 3, 9, 4, 1, 6])
JITTER = np.array([0.3, -0.2, 0.1, -0.3, 0.2, 0])


def read_csv(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def study(made_up, store, tmp_path_factory):
    """Two seeds each of a baseline, a sure loss and a slight gain, and a classical winner."""
    folder = tmp_path_factory.mktemp("study") / "<img src=x onerror=alert(1)>"
    gaps = {"ssr": 0, "sissr": 2 + JITTER, "sissr_plus": -JITTER}
    cells = [
        (10 + SCENES + gap + seed / 10, {"method": method, "seed": seed})
        for method, gap in gaps.items()
        for seed in (0, 1)
    ]
    cells.append((7 + SCENES + JITTER, {"method": "linear", "backbone": "none"}))
    for number, (errors, settings) in enumerate(cells):
        store(made_up(folder / f"<i>{number}", errors, settings))
    made_up(folder / "cut").run.create()
    return sissr_jax.report(folder, measures="mrae,psnr", baseline="ssr")


def test_the_table_has_intervals_gaps_costs_and_the_best(study):
    rows = {row.method: row for row in study.rows}
    linear = rows["linear"]
    interval = scipy.stats.ttest_1samp(7 + SCENES + JITTER, 0).confidence_interval()
    assert linear.scores["mrae"][1:3] == pytest.approx(tuple(interval))
    assert [row.best for row in study.rows] == [[], [], [], ["mrae", "psnr"]]
    assert (rows["ssr"].gaps, linear.baseline) == ({}, "unet/ssr")
    paired = scipy.stats.ttest_1samp(-JITTER, 0).pvalue
    assert rows["sissr_plus"].gaps["mrae"].p == pytest.approx(paired)

    lines = str(study).splitlines()
    for method, verdict in {"sissr": "worse", "sissr_plus": "may be chance"}.items():
        scores, *tests = (line for line in lines if line.split()[1:2] == [method])
        assert ("†" in scores) == (verdict == "may be chance")
        assert scores.split()[-4:] == ["2", "1,234", "5.00", "20.00"]
        assert [verdict in line for line in tests] == [True, True]
    assert "Left out: cut is unfinished, at step 0 of 20." in lines


def test_the_files_say_the_same(study):
    found = {
        (r["method"], r["measure"]): r for r in read_csv(study.page.with_name("estimates.csv"))
    }
    assert float(found["sissr", "mrae"]["gap"]) == pytest.approx(2 + JITTER.mean())
    assert found["sissr_plus", "psnr"]["may_be_chance"] == found["linear", "psnr"]["best"] == "True"
    code = study.page.with_name("results.tex").read_text("utf-8")
    assert code.count(r"\textbf") == code.count(r"\underline") == code.count(r"\dagger") == 2

    page = study.page.read_text("utf-8")
    assert "&lt;i&gt;0" in page and "<i>" not in page and "<img src=x" not in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    for words in ("6 test scenes", "CIE 1964", "“never” means", glossary.METHOD_MEANINGS["linear"]):
        assert words in page


@pytest.mark.slow
@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_in_a_browser(study, open_page, width):
    page = open_page(study.page, viewport={"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.inner_text("h1") == study.page.parents[1].name
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
    assert page.locator("#table_2 tr:has(.best)").inner_text().startswith("classical")
    hints = page.evaluate(
        """[...document.querySelectorAll(".wide")].map(table => [
            table.scrollWidth > table.clientWidth,
            getComputedStyle(table, "::before").visibility == "visible",
        ])"""
    )
    assert all(is_cut_off == has_hint for is_cut_off, has_hint in hints)
    assert any(is_cut_off for is_cut_off, _ in hints) == (width == 360)
    assert "never" in page.inner_text("#break_even td >> nth=3")


def test_only_seeds_of_one_experiment_share_a_row(made_up, camera):
    def custom_loss(folder, digest):
        provenance = Provenance({"train.loss": digest})
        return {"settings": {"train.loss": f"{folder}/my.py:f"}, "provenance": provenance}

    def labels(*runs):
        runs = [{"settings": {}} | run for run in runs]
        results = [
            made_up(str(seed), **(run | {"settings": run["settings"] | {"seed": seed}}))
            for seed, run in enumerate(runs)
        ]
        return [re.sub(r" [0-9a-f]{6}\b", "", entry.variant) for entry in group(results)]

    other, rounded = (camera._replace(response=camera.response * x) for x in (1.01, 1 + 1e-6))
    assert labels({}, {"camera": rounded}) == [""]
    assert labels({}, {"camera": other}) == ["sensitivities", "sensitivities"]
    assert labels({}, {"data_digest": "123456"}) == ["on patches", "on patches cubes"]
    assert labels({}, {"extended_at": [10]}) == ["", "extended at 10"]
    assert labels({}, {"settings": {"train.steps": 0}}) == ["", "imported"]
    assert labels(custom_loss("/a", "1"), custom_loss("/b", "1")) == [""]
    assert labels(custom_loss("/a", "1"), custom_loss("/a", "2")) == ["loss code", "loss code"]
    assert [entry.variant for entry in group([made_up("a"), made_up("copy")])] == ["", "copy"]


def test_a_baseline_is_of_the_same_backbone_scenario_and_cubes(made_up):
    cells = [{"backbone": b, "method": m} for b in ("unet", "awan") for m in ("ssr", "sissr")]
    results = [made_up(f"run{i}", settings=cell) for i, cell in enumerate(cells)]
    results += [made_up("x", settings={"backbone": "fmnet"}, data_digest="other")]
    series = group(results)

    def baselines(name):
        return [row.baseline.partition(" ")[0] for row in summarise(series, ["mrae"], name)]

    assert baselines("ssr") == ["", "unet/ssr", "", "awan/ssr", ""]
    assert baselines("unet") == ["", "", "unet/ssr", "unet/sissr", ""]
    assert baselines("run0") == baselines("unet/ssr") == ["", *["unet/ssr"] * 3, ""]
    with pytest.raises(sissr_jax.InputError, match="'linear' matches no single row"):
        baselines("linear")


def test_results_that_lack_stresses_or_costs_leave_blanks(made_up):
    whole, old = made_up("a"), made_up("b", 20 + SCENES, {"method": "ssr"})
    del old.analysis.stress["ramp"]
    series = group([whole, dataclasses.replace(old, cost=None, scenes=None)])
    assert [row[3:] for row in tables.stress_table(series).rows] == [
        ["23.83", ""],
        ["13.83", "27.67"],
    ]
    table = summary.results_table(summarise(series, ["mrae"], "ssr"), ["mrae"])
    assert table.rows[0][-3:] == ["", "", ""]


@pytest.mark.parametrize(
    ("option", "words"),
    [("--measures=mare", "Did you mean 'mrae'"), ("--backbone=no.py:Net", "no such file")],
)
def test_a_mistake_is_refused(refusal, tmp_path, option, words):
    assert words in refusal("report", tmp_path, option)


def test_every_built_in_name_is_explained():
    assert glossary.METHOD_MEANINGS.keys() == (methods.WRAPPERS | methods.STANDALONE).keys()
    assert glossary.MEASURE_MEANINGS.keys() == measures.BUILT_IN.keys()
    assert glossary.BACKBONE_MEANINGS.keys() >= sissr_jax.backbones.BACKBONES.keys()


def test_the_quoted_figures_are_in_their_places():
    assert paper.TABLE_2["awan", "sissr", "real"] == ["5.698", "0.017", "3.290"]
    assert paper.TABLE_3["fmnet", "ssr", "clean"] == ["21.259", "4.925", "4.173", "4.944", "24.761"]


def test_a_users_text_stays_text(tmp_path):
    text.write_csv(tmp_path / "table.csv", ["name", "value"], [["=1+1", -2.5]])
    assert read_csv(tmp_path / "table.csv") == [{"name": "'=1+1", "value": "-2.5"}]
    assert r"\textbackslash{}input\{a\_b\} & 1" in latex.tabular(
        "ab", [[r"\input{a_b}", "1"]], "lr"
    )
