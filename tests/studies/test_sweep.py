import csv
import json
import logging
from pathlib import Path

import jax
import numpy as np
import pytest

import sissr_jax
from sissr_jax.runs.run import Run
from sissr_jax.studies.grid import plan_jobs

GRID = """
from sissr_jax.experiments.ntire2020 import get_config

def get_grid():
    return [{"train.loss": "mare"}, {"method": "ssr"}, {"method": "ssr_n"}, {"method": "linear"}]
"""


def read_csv(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_papers_grid_trains_ssr_once_for_three_methods():
    jobs = {job.name: job.methods for job in plan_jobs("ntire2020", {})}
    assert len(jobs) == 4 * 2 * 3 + 3 * 3
    assert jobs["awan-ssr-real-seed0"] == ["ssr", "ssr_n", "ssr_n_input"]
    assert jobs["sparse_coding-clean-seed0"] == ["sparse_coding"]


def test_a_setting_collapses_its_axis_and_seeds_repeat_the_grid():
    jobs = plan_jobs("cave:backbone=mst_plus_plus,scenario=real", {"method": "sissr"}, [3, 4])
    assert [job.name for job in jobs] == [f"mst_plus_plus-sissr-real-seed{n}" for n in (3, 4)]


def test_the_open_question_varies_one_thing_at_a_time():
    found = {
        (j.config.train.loss, j.config.train.gain_range) for j in plan_jobs("open_question", {})
    }
    losses = ("mrae", "sam", "sid", "shape_derivative", "sam+300*shape_derivative")
    assert found == {(loss, 1) for loss in losses} | {("mrae", 10)}


def test_the_command_sweeps_any_field_and_values_may_hold_commas(sissr, refusal, tmp_path):
    command = "sweep", "--config=demo:budget=tiny", "--workdir", tmp_path, "--list"
    axes = ["options.widths=(4,4),[8, 8]", "train.loss=mrae(floor=0.1,peak=2), sam", "seed=1"]
    axes += ["train.learning_rate=1e-3,0.001", "seed=2"]
    status, out, _ = sissr(*command, *(f"--grid={axis}" for axis in axes))
    assert status == 0 and len(out.splitlines()) == 1 + 2 * 2 * 2
    assert "options.widths=_4_4_-train.loss=mrae_floor=0.1_peak=2_-" in out
    assert "Did you mean 'train.steps'" in refusal(*command, "--grid=train.step=1,2")
    assert "takes a value like" in refusal(*command, "--grid=train.steps=1,two")
    assert "Write it like" in refusal(*command, "--grid=train.steps")


def test_machines_share_the_grid_without_overlap(sissr, tmp_path):
    command = "sweep", "--config=cave", "--workdir", tmp_path, "--list"
    shares = [sissr(*command, "--count=4", f"--index={i}")[1].splitlines()[1:] for i in range(4)]
    names = sorted(line.split()[0] for share in shares for line in share)
    assert names == sorted(job.name for job in plan_jobs("cave", {}))


def test_a_given_grid_wins_over_the_settings_and_seeds_alone_are_a_grid():
    jobs = plan_jobs("demo", {"train.loss": "sam"}, grid=[{}, {"train.loss": "mrae"}])
    assert {job.name: job.config.train.loss for job in jobs} == {
        "unet-sissr-ideal-seed0": "sam",
        "unet-sissr-ideal-train.loss=mrae-seed0": "mrae",
    }
    assert len(plan_jobs("mst_plus_plus", {}, [0, 1])) == 2
    with pytest.raises(sissr_jax.InputError, match="has no grid"):
        plan_jobs("mst_plus_plus", {})


def test_a_mapping_from_fields_to_values_is_the_full_grid(tmp_path):
    grid = {"train.learning_rate": [1e-3, 3e-3], "train.batch": np.array([4, 8]), "method": "ssr"}
    outcomes = sissr_jax.sweep("demo", tmp_path, grid=grid, dry_run=True)
    assert [outcome.folder.name for outcome in outcomes] == [
        f"unet-ssr-ideal-train.learning_rate={rate}-train.batch={batch}-seed0"
        for rate in (0.001, 0.003)
        for batch in (4, 8)
    ]
    jobs = plan_jobs("demo", {}, grid={"options.widths": [(4, 4), (8, 8)]})
    assert [job.config.options["widths"] for job in jobs] == [[4, 4], [8, 8]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"grid": {"train.batch": []}}, "no cells"),
        ({"grid": ["train.batch"]}, "no cells"),
        ({"grid": {"train.bach": [4]}}, "Did you mean 'train.batch'"),
        ({"grid": [{"train.batch": [4, 8]}]}, "To sweep it"),
        ({"settings": {"method": ["ssr", "sissr"]}, "seeds": [0]}, "To sweep it"),
        ({"seeds": 3}, "takes a list"),
    ],
)
def test_a_malformed_grid_is_refused(tmp_path, options, words):
    with pytest.raises(sissr_jax.InputError, match=words):
        sissr_jax.sweep("demo", tmp_path, dry_run=True, **options)


def test_folders_are_short_and_distinct_wherever_the_code_lies():
    far = "/some/very" + "/long" * 80
    grid = [{"train.loss": f"mrae+0.5*{far}/my.py:back(power=2)"}]
    (job,) = plan_jobs("demo", {"backbone": f"{far}/my.py:Net"}, grid=grid)
    assert job.name == "my.py_Net-sissr-ideal-train.loss=mrae+0.5_my.py_back_power=2_-seed0"

    grid = [{"backbone": f"/{folder}/my.py:Net"} for folder in "ab"]
    names = {job.name for job in plan_jobs("demo", {}, [0, 1], [*grid, {"data.skip": "x," * 200}])}
    assert len(names) == 6 and max(map(len, names)) < 120


def test_a_run_under_another_name_is_taken_up(camera, tmp_path):
    (job,) = plan_jobs("demo:method=ssr", {})
    Run(tmp_path / "renamed", job.config, camera, "cubes").create()
    outcomes = sissr_jax.sweep("demo:method=ssr", tmp_path, seeds=[0, 1], dry_run=True)
    assert [outcome.folder.name for outcome in outcomes] == ["renamed", "unet-ssr-ideal-seed1"]


@pytest.mark.slow
def test_further_seeds_compile_nothing_and_train_as_alone(ntire, trained, tmp_path, caplog):
    settings = {"budget": "tiny", "data.source": ntire, "method": "ssr"}
    jax.clear_caches()
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        runs = sissr_jax.sweep("ntire2020", tmp_path, settings, grid=[{}], seeds=[1, 2, 0])
    # One stress test has a sensor of its own, and validation and results each compile the method.
    counts = {"_random_state": 1, "steps": 1, "score": 1, "simulate": 2, "predict_all": 2}
    assert {name: caplog.text.count(f"Compiling jit({name})") for name in counts} == counts
    swept, alone = (Run.open(folder).restore().last for folder in (runs[-1].folder, trained))
    jax.tree.map(np.testing.assert_array_equal, swept, alone)


@pytest.mark.slow
def test_a_sweep_survives_a_failure_and_skips_what_is_done(sissr, ntire, tmp_path):
    (tmp_path / "grid.py").write_text(GRID)
    folder = tmp_path / "sweep"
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

    (folder / "unet-ssr-ideal-seed1/results/ssr_n.npz").unlink()
    assert sissr("report", folder)[0] == 0
    table = {(r["backbone"], r["method"]): r for r in read_csv(folder / "report/table_2.csv")}
    assert table["unet", "ssr, quoted from the paper"]["ideal MRAE (%)"] == "3.817"
    runs = [folder / f"unet-ssr-ideal-seed{seed}" for seed in (0, 1)]
    reports = [sissr("evaluate", run, "--method=ssr_n", "--gains=1", "--json")[1] for run in runs]
    scores = [json.loads(report)["results"][0]["mrae"] for report in reports]
    expected = f"{np.mean(scores):.2f} ± {np.std(scores, ddof=1):.2f}"
    assert table["unet", "ssr_n"]["ideal MRAE (%)"] == expected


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


def test_a_word_for_a_switch_is_refused(sissr, tmp_path):
    net = Path(__file__).parents[2] / "docs/examples/my_net.py"
    command = "sweep", f"--config=demo:budget=tiny,backbone={net}:Net", f"--workdir={tmp_path}"
    status, out, err = sissr(*command, "--grid=options.attention=off,flase")
    assert status == 1 and "true or false, not 'off'" in err and "sissr report" not in out
    assert not list(tmp_path.glob("*/run.json"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--grid=method=ssr,sisr", "Unknown method 'sisr'"),
        ("--grid=seed=0,1 --seeds=2,3", "Remove either"),
        ("--seeds=0-2", "such as 0,1,2"),
    ],
)
def test_a_mistake_in_a_grid_is_refused_before_any_training(refusal, tmp_path, options, words):
    command = "sweep", "--config=demo:budget=tiny", f"--workdir={tmp_path}"
    assert words in refusal(*command, *options.split()) and not list(tmp_path.iterdir())
