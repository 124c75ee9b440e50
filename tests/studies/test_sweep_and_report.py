import csv
import json
import re
import shutil

import numpy as np
import pytest

from sissr_jax.files.runs import Run
from sissr_jax.reports import export, paper
from sissr_jax.reports.series import group
from sissr_jax.studies.analysis import THRESHOLDS, break_even, snr
from sissr_jax.studies.grid import plan
from sissr_jax.studies.results import collect, result
from sissr_jax.training.loop import train

GRID = """
from sissr_jax.experiments.ntire2020 import get_config

def get_grid():
    return [{"train.loss": "mare"}, {"method": "ssr"}, {"method": "ssr_n"}, {"method": "linear"}]
"""


def read_csv(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_papers_grid_trains_ssr_once_for_three_methods():
    jobs = {job.name: job.methods for job in plan("ntire2020", {})}
    assert len(jobs) == 4 * 2 * 3 + 3 * 3
    assert jobs["awan-ssr-real-seed0"] == ["ssr", "ssr_n", "ssr_n_input"]
    assert jobs["sparse_coding-clean-seed0"] == ["sparse_coding"]


def test_a_setting_collapses_its_axis_and_seeds_repeat_the_grid():
    jobs = plan("cave:backbone=mst_plus_plus,scenario=real", {"method": "sissr"}, [3, 4])
    assert [job.name for job in jobs] == [f"mst_plus_plus-sissr-real-seed{n}" for n in (3, 4)]


def test_the_open_question_varies_one_thing_at_a_time():
    found = {(j.config.train.loss, j.config.train.gain_range) for j in plan("open_question", {})}
    losses = ("mrae", "sam", "sid", "shape_derivative", "sam+300*shape_derivative")
    assert found == {(loss, 1) for loss in losses} | {("mrae", 10)}


def test_machines_share_the_grid_without_overlap(sissr, tmp_path):
    command = "sweep", "--config=cave", "--workdir", tmp_path, "--list"
    shares = [sissr(*command, "--count=4", f"--index={i}")[1].splitlines()[1:] for i in range(4)]
    names = sorted(line.split()[0] for share in shares for line in share)
    assert names == sorted(job.name for job in plan("cave", {}))


def test_a_sweep_survives_a_failure_and_skips_what_is_done(sissr, ntire, tmp_path):
    (tmp_path / "grid.py").write_text(GRID)
    folder = tmp_path / "<b>&sweep"
    command = ["sweep", f"--config={tmp_path}/grid.py:budget=tiny", f"--config.data.source={ntire}"]
    command += ["--workdir", folder, "--seeds=0,1", "--together"]
    status, out, err = sissr(*command)
    assert (status, out.count("FAILED"), out.count("done")) == (1, 2, 4)
    assert "Did you mean 'mrae'" in err

    def stamps():
        return {p: p.stat().st_mtime_ns for p in folder.rglob("*.*") if p.name != ".lock"}

    before = stamps()
    assert sissr(*command)[1] == out
    assert stamps() == before

    assert sissr("report", folder)[0] == 0
    page = (folder / "report/report.html").read_text("utf-8")
    assert "&lt;b&gt;&amp;sweep" in page
    assert "<b>&" not in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "Spread over seeds" in page

    table = {(r["backbone"], r["method"]): r for r in read_csv(folder / "report/table_2.csv")}
    assert table["unet", "ssr, quoted from the paper"]["ideal MRAE (%)"] == "3.817"
    runs = [folder / f"unet-ssr-ideal-seed{seed}" for seed in (0, 1)]
    reports = [sissr("evaluate", run, "--method=ssr_n", "--gains=1", "--json")[1] for run in runs]
    scores = [json.loads(report)["results"][0]["mrae"] for report in reports]
    expected = f"{np.mean(scores):.2f} ± {np.std(scores, ddof=1):.2f}"
    assert table["unet", "ssr_n"]["ideal MRAE (%)"] == expected


def test_a_report_of_one_run_and_of_an_unfinished_one(sissr, trained, tmp_path):
    for name in ("whole", "cut"):
        shutil.copytree(trained, tmp_path / name)
    shutil.rmtree(tmp_path / "cut/checkpoints/20")
    status, out, _ = sissr("report", tmp_path)
    assert (status, "left out: cut" in out) == (0, True)
    assert (tmp_path / "report/table_3_mrae.tex").read_text().startswith(r"\begin{tabular}")

    (found,), _ = collect(tmp_path / "whole")
    analysis = found.analysis
    np.testing.assert_allclose(analysis.over_threshold[:, 0], analysis.over_gain[0, :, 2], 1e-4)
    assert np.nanmean(analysis.error_map) == pytest.approx(analysis.over_gain[0, 0, 2], rel=1e-4)


@pytest.mark.slow
def test_the_report_in_a_browser_and_from_results_of_format_1(sissr, trained, open_page, tmp_path):
    folder = tmp_path / "<img src=x onerror=alert(1)>"
    run = Run.open(shutil.copytree(trained, folder / "<i>run"))
    stress = {name: result(run, name).analysis.stress[0].mean(0) for name in ("ssr", "ssr_n_input")}
    with np.load(path := run.folder / "results/ssr_n_input.npz") as file:
        older = {name: file[name] for name in file if name != "stress"} | {"format_version": 1}
    np.savez(path, **older)

    assert sissr("report", folder)[0] == 0
    page = open_page(folder / "report/report.html")
    assert page.inner_text("h1") == folder.name and "<i>run" in page.inner_text("#runs")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
    assert "ssr_n_input" in page.inner_text("#table_2")
    assert page.locator("#stress td").all_inner_texts()[3:] == [f"{x:.2f}" for x in stress["ssr"]]


def test_runs_on_other_cubes_are_not_taken_for_seeds(tiny, tmp_path, write_ntire):
    write_ntire(tmp_path / "other", seed=1)
    train(tiny(method="linear"), tmp_path / "a")
    train(tiny(method="linear", seed=1, data__source=str(tmp_path / "other")), tmp_path / "b")
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    series = group(collect(tmp_path)[0])
    assert [len(entry.results) for entry in series] == [1, 1, 1]
    assert "on other" in series[-1].label


@pytest.mark.slow
def test_the_papers_whole_grid_on_files_in_the_ntire_layout(sissr, ntire, tmp_path):
    config = "--config=ntire2020:budget=tiny", f"--config.data.source={ntire}"
    assert sissr("sweep", *config, "--workdir", tmp_path)[0] == 0
    assert sissr("report", tmp_path)[0] == 0
    assert Run.open(tmp_path / "fmnet-sissr-real-seed0").saved_step() == 20
    curves = {}
    for row in read_csv(tmp_path / "report/scores.csv"):
        if row["over"] == "gain":
            key = row["backbone"], row["method"], row["scenario"]
            curves.setdefault(key, []).append(float(row["mrae"]))
    assert len(curves) == (4 * 4 + 3) * 3
    spreads = {}
    for (_, method, _), curve in curves.items():
        spreads.setdefault(method, []).append(np.ptp(curve))  # In points of MRAE.
    # After 20 steps a plain network may hardly react to its input, so only some need vary.
    assert max(spreads.pop("ssr")) > 1
    assert max(spreads.pop("ssr_n")) > 1
    assert max(map(max, spreads.values())) < 0.01


def test_break_even_is_where_the_invariant_method_stays_ahead():
    plain = np.full(len(THRESHOLDS), 5.0)
    invariant = np.where((THRESHOLDS == 3) | (THRESHOLDS >= 12), 4.0, 6.0)
    invariant[60:] = np.nan
    assert break_even(plain, invariant) == 12
    assert break_even(plain, plain + 1) is None
    assert snr(np.array(12)) == pytest.approx(27.96, abs=0.01)


def test_the_quoted_figures_are_in_their_places():
    assert paper.TABLE_2["awan", "sissr", "real"] == ["5.698", "0.017", "3.290"]
    assert paper.TABLE_3["fmnet", "ssr", "clean"] == ["21.259", "4.925", "4.173", "4.944", "24.761"]


def test_a_users_text_stays_text(tmp_path):
    export.write_csv(tmp_path / "table.csv", ["name", "value"], [["=1+1", -2.5]])
    assert read_csv(tmp_path / "table.csv") == [{"name": "'=1+1", "value": "-2.5"}]
    assert r"\textbackslash{}input\{a\_b\} & 1" in export.to_latex("ab", [[r"\input{a_b}", "1"]], 1)
