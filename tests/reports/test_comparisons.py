"""What a report may claim: which rows it tells apart, ranks and tests."""

import itertools
import math
import re

import numpy as np
import pytest
import scipy.stats

import sissr_jax
from sissr_jax.config_files import parse_config
from sissr_jax.reports import summary, tables
from sissr_jax.reports.rows import summarise
from sissr_jax.reports.series import group
from sissr_jax.runs.provenance import Provenance

SCENES = np.array([10.0, 13, 19, 14, 11, 16])
JITTER = np.array([0.3, -0.2, 0.1, -0.3, 0.2, 0])
LINEAR = {"method": "linear", "backbone": "none"}


@pytest.fixture
def seeded(made_up, tmp_path):
    """Returns a function that makes a result for each seed, with errors that rise by `step`."""
    folders = (tmp_path / f"run{number}" for number in itertools.count())

    def results(errors, settings=(), seeds=(0, 1, 2), step=0.01, **facts):
        return [
            made_up(next(folders), errors + step * seed, {**dict(settings), "seed": seed}, **facts)
            for seed in seeds
        ]

    return results


def recipe(backbone, budget):
    return parse_config(sissr_jax.load_config(f"cave:backbone={backbone},budget={budget}")).flat()


def test_one_seed_gives_no_verdict_in_any_format(sissr, seeded, store, tmp_path):
    store(*seeded(SCENES + 3 + JITTER, {"method": "ssr", "budget": "tiny"}, [0]))
    store(*seeded(SCENES, {"budget": "tiny"}, [0]), *seeded(SCENES + 9 - JITTER, LINEAR, [0]))
    status, out, _ = sissr("report", tmp_path, "--baseline=ssr")
    assert status == 0 and out.count("too few seeds") == 6 and "--seeds" in out
    assert "budget=tiny" in out.splitlines()[1]
    files = [path for path in tmp_path.glob("report/*") if path.suffix in (".csv", ".tex")]
    texts = {path.name: path.read_text("utf-8") for path in files}
    ranked = texts.pop("results.tex")  # A paper's table marks the best mean, and says only that.
    assert "even if the gap may be chance" in ranked and not re.search("better|worse", ranked)
    for text in (out, *texts.values()):
        assert not re.search(r"better|worse|\*|textbf", text.replace(str(tmp_path), ""))
    page = (tmp_path / "report/report.html").read_text("utf-8")
    assert "class=best" not in page and "worse" not in page
    assert page.index("budget=tiny") < page.index("<table>")


@pytest.mark.parametrize("lone", [{}, {"method": "sparse_coding"}, {"train.steps": 0}])
@pytest.mark.parametrize("baseline", ["ssr", "run3"])
def test_a_single_seed_is_not_tested_on_either_side(seeded, lone, baseline):
    results = seeded(SCENES + 3 + JITTER, {"method": "ssr"}) + seeded(SCENES, lone, [0])
    rows = summarise(group(results), ["mrae"], baseline)
    (gap,) = (row.gaps["mrae"] for row in rows if row.gaps)
    assert abs(gap.mean) == pytest.approx(3.01 + JITTER.mean())
    assert np.isnan(gap[1:]).all() and gap.may_be_chance
    assert not any(row.best or row.leads for row in rows)


def test_regressions_need_no_seeds_except_against_their_own_method(seeded):
    results = seeded(SCENES + 1 + JITTER, LINEAR, [0])
    results += seeded(SCENES, LINEAR | {"method": "root_polynomial"}, [0])
    results += seeded(SCENES + 2, LINEAR | {"train.pixels": 200_000}, [0])
    rows = summarise(group(results), ["mrae"], "run0")
    expected = scipy.stats.ttest_1samp(1 + JITTER, 0).pvalue
    found = {row.method: row.gaps["mrae"].p for row in rows if row.gaps}
    assert found == pytest.approx({"linear": math.nan, "root_polynomial": expected}, nan_ok=True)


def test_a_difference_in_rounding_is_no_gap(seeded):
    results = seeded(SCENES, {"method": "ssr"}, step=0) + seeded(SCENES + 1e-6, step=0)
    rows = summarise(group(results), ["mrae"], "ssr")
    assert rows[1].gaps["mrae"].p == 1
    assert [row.leads["mrae"].p for row in rows] == [1, 1]


def test_an_interval_stays_within_the_range_of_its_measure(seeded):
    results = seeded(SCENES, seeds=[0, 1], step=20) + seeded(SCENES, {"method": "ssr"}, [0, 1])
    for result in results:
        result.analysis.scores["gfc"] = 1 - result.per_scene("mrae") / 100
    row = summarise(group(results), ["mrae", "gfc", "psnr"], "ssr")[1]
    assert row.scores["mrae"].low == 0 and row.scores["mrae"].high > 100
    assert (row.scores["gfc"].low, row.scores["gfc"].high) == (0, 1)
    assert row.scores["psnr"].low < 0 and row.gaps["mrae"].low < 0


@pytest.mark.parametrize(("lead", "verdict"), [(0.05, "may be chance"), (2, "better")])
def test_the_best_is_tested_against_the_runner_up(seeded, lead, verdict):
    results = seeded(SCENES + lead + JITTER, {"method": "ssr"}) + seeded(SCENES)
    series = group(results + seeded(SCENES + 5, LINEAR, [0]))
    rows = summarise(series, ["mrae"])
    assert [row.runners_up for row in rows] == [{}, {"mrae": "unet/ssr"}, {}]
    expected = scipy.stats.ttest_1samp(lead + JITTER, 0).pvalue
    assert rows[1].leads["mrae"].p == pytest.approx(expected)
    assert summary.runner_up_table(rows).rows[0][4] == verdict
    for table in (summary.results_table(rows, ["mrae"]), tables.scenario_table(series)):
        assert {("‡" in table.rows[i][j]) for i, j in table.best} == {verdict != "better"}
    assert "--baseline" in summary.for_terminal(rows, ["mrae"])


def test_the_stress_table_stars_each_significant_loss_to_sissr(seeded):
    results = seeded(SCENES + JITTER, {"method": "ssr"}) + seeded(SCENES)
    results += seeded(SCENES + 2, {"backbone": "awan"}) + seeded(SCENES + 5 + JITTER, LINEAR, [0])
    results += seeded(SCENES + 1 + JITTER, LINEAR | {"method": "root_polynomial"}, [0])
    starred = [row[1] for row in tables.stress_table(group(results)).rows if "*" in row[3]]
    assert starred == ["linear"]


def test_backbones_with_other_recipes_are_marked(seeded):
    results = seeded(SCENES + 3 + JITTER, recipe("mst_plus_plus", "cpu"))
    results += seeded(SCENES, recipe("my.py:Net", "cpu"))
    rows = summarise(group(results), ["mrae"], "mst_plus_plus")
    assert [row.label for row in rows] == [
        "sissr (options.stages=1, options.width=16, steps=600)",
        "sissr (steps=2500)",
    ]
    assert summary.comparison_table(rows).rows[0][4] == "better, with other settings"


def test_a_long_recipe_gets_a_table_and_an_equal_one_no_mark(seeded):
    unet = seeded(SCENES, recipe("unet", "paper"))
    rows = summarise(group(unet + seeded(SCENES, recipe("fmnet", "paper"))), ["mrae"])
    assert [row.label for row in rows] == ["sissr (own recipe)"] * 2
    for words in ("batch=128", "patch=64", "learning_rate=0.0001", "steps=17700"):
        assert words in rows[1].variant and words in summary.for_terminal(rows, ["mrae"])
    linear = seeded(SCENES, recipe("fmnet", "paper") | LINEAR)
    alike = group(unet + seeded(SCENES, recipe("my.py:Net", "paper")) + linear)
    assert [entry.variant for entry in alike] == [""] * 3


def test_a_setting_that_differs_is_named_on_both_sides(seeded):
    def labels(*cells):
        return [entry.label for entry in group([r for c in cells for r in seeded(SCENES, c)])]

    rates = {"train.learning_rate": 0.01}, {"method": "ssr"}, {}
    assert labels(*rates) == [
        "ssr (learning_rate=0.003)",
        "sissr (learning_rate=0.003)",
        "sissr (learning_rate=0.01)",
    ]
    assert labels({}, {"options.n": 2}) == ["sissr (options.n=2)", "sissr (options.n=default)"]
    assert labels({}, LINEAR | {"sensor.bits": 12}) == [
        "sissr (sensor.bits=8)",
        "linear (sensor.bits=12)",
    ]


@pytest.mark.parametrize(
    "baseline",
    ["learning_rate=0.0001", "train.learning_rate=1e-4", "train.batch=4,train.learning_rate=1e-4"],
)
def test_a_baselines_setting_may_be_spelt_as_in_the_grid(seeded, baseline):
    cells = [{"train.batch": n, "train.learning_rate": x} for n, x in ((4, 1e-4), (8, 1e-3))]
    rows = summarise(group([r for c in cells for r in seeded(SCENES, c)]), ["mrae"], baseline)
    assert [row.baseline for row in rows] == ["", "unet/sissr (batch=4, learning_rate=0.0001)"]


def test_a_baseline_is_the_row_with_the_closest_settings(seeded):
    cells = [{"train.batch": n, "train.loss": loss} for n in (4, 8) for loss in ("mrae", "sam")]
    rows = summarise(group([r for c in cells for r in seeded(SCENES, c)]), ["mrae"], "loss=mrae")
    expected = ["", "unet/sissr (batch=4, loss=mrae)", "", "unet/sissr (batch=8, loss=mrae)"]
    assert [row.baseline for row in rows] == expected


@pytest.mark.parametrize(
    ("digests", "sizes"),
    [("aaa", [3]), ("aab", [1, 2]), (["a", "a", ""], [1, 2]), (["", "", ""], [1, 1, 1])],
)
def test_only_runs_known_to_start_from_the_same_weights_are_seeds(seeded, digests, sizes):
    results = []
    for seed, digest in enumerate(digests):
        provenance = Provenance(init_digest=digest)
        results += seeded(SCENES, {"train.init_from": "/a/m.npz"}, [seed], provenance=provenance)
    assert sorted(len(entry.results) for entry in group(results)) == sizes
