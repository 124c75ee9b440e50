"""Whole runs with a user's code: statistics, averages, edits, extension and fine-tuning."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.runs.run import Run

MINE = Path(__file__).with_name("mine.py")


def logged(folder):
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{k: v for k, v in line.items() if k != "steps_per_second"} for line in lines]


@pytest.fixture(scope="module")
def own(tiny, tmp_path_factory):
    """A run of a copy of the user's file, and a function from further settings to its config."""
    folder = tmp_path_factory.mktemp("own")
    code = shutil.copy(MINE, folder / "mine.py")
    settings = {"backbone": f"{code}:InNnx", "method": "ssr", "train__ema": 0.5}
    settings |= {"train__loss": f"mrae+{code}:back(power=2)", "train__select": "psnr"}
    sj.train(tiny(**settings), folder / "run")
    return folder / "run", code, lambda **more: tiny(**settings | more)


def test_a_run_with_statistics_and_an_average_resumes_bit_for_bit(own, tmp_path):
    run, _, config = own
    folder = shutil.copytree(run, tmp_path / "run")
    shutil.rmtree(folder / "checkpoints/20")
    sj.train(config(), folder)
    jax.tree.map(np.testing.assert_array_equal, *(Run.open(f).restore() for f in (run, folder)))
    assert logged(folder) == logged(run)
    assert {"loss/mrae", "loss/back"} < logged(run)[0].keys()


def test_the_highest_psnr_is_kept_and_a_model_file_scores_the_same(own, sissr, ntire, tmp_path):
    run, code, _ = own
    best = max(line.get("validation/psnr", -np.inf) for line in logged(run))
    assert Run.open(run).restore().best_score == best
    assert sissr("export", run, "-o", tmp_path / "m.npz")[0] == 0
    options = {"backbone": f"{code}:InNnx", "data": "ntire2020", "source": ntire, "gains": [1]}
    scores = sj.evaluate(tmp_path / "m.npz", split="validation", measures="psnr", **options)
    assert scores["psnr"] == pytest.approx(best, rel=1e-5)


def test_an_edit_is_noticed_but_no_comment_or_unrelated_function(own, sissr):
    run, code, config = own
    source = MINE.read_text()
    try:
        code.write_text(f"# A note.\n{source}\n\ndef another():\n    return 1\n")
        assert not sj.train(config(), run).caveats
        code.write_text(source.replace("** power", "** (2 * power)"))
        with pytest.raises(sj.InputError, match=r"code of train\.loss .* has changed"):
            sj.train(config(), run)
        code.write_text(source.replace("nnx.relu", "nnx.tanh"))
        _, out, err = sissr("evaluate", run, f"--backbone={code}:InNnx", "--gains=1")
        assert "backbone has changed" in out and "backbone has changed" in err
    finally:
        code.write_text(source)


def test_moved_code_resumes_but_not_with_other_arguments(own, tmp_path):
    run, _, config = own
    folder, moved = shutil.copytree(run, tmp_path / "run"), shutil.copy(MINE, tmp_path / "net.py")
    settings = {"backbone": f"{moved}:InNnx", "train__loss": f"mrae+{moved}:back(power=2)"}
    assert sj.train(config(**settings), folder).config.backbone == f"{moved}:InNnx"
    with pytest.raises(sj.InputError, match=r"train\.loss was"):
        sj.train(config(**settings | {"train__loss": f"mrae+{moved}:back(power=3)"}), folder)


@pytest.mark.parametrize("backbone", ["compact", f"{MINE}:InLinen"])
def test_another_network_than_that_of_the_weights_is_refused(own, backbone):
    with pytest.raises(sj.InputError, match="do not fit this network"):
        sj.load_model(own[0], backbone=backbone)


def test_a_run_is_extended_and_its_old_results_go(trained, tiny, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    (folder / "results").mkdir(exist_ok=True)
    sj.train(tiny(method="ssr", train__steps=30), folder)
    assert (Run.open(folder).saved_step(), Run.open(folder).extended_at) == (30, [20])
    assert logged(folder)[:4] == logged(trained) and not (folder / "results").exists()


def test_fine_tuning_starts_from_the_weights_and_inherits_what_they_saw(
    trained, ntire, tiny, tmp_path, write_ntire
):
    write_ntire(tmp_path / "cubes", seed=1)
    spectral = "NTIRE2020_{}_Spectral/ARAD_HS_{:04}.mat".format
    shutil.copy(ntire / spectral("Train", 2), tmp_path / "cubes" / spectral("Validation", 451))
    settings = {"train__init_from": trained, "train__freeze": "down_*"}
    config = tiny(method="ssr", data__source=tmp_path / "cubes", **settings)
    tuned = sj.train(config, tmp_path / "run")
    before, after = (model.variables["params"] for model in (sj.load_model(trained), tuned))
    np.testing.assert_array_equal(before["down_1"]["kernel"], after["down_1"]["kernel"])
    assert 0 < np.abs(before["up_1"]["kernel"] - after["up_1"]["kernel"]).max() < 0.05
    assert sj.evaluate(tuned, gains=[1]).scenes == ["ARAD_HS_0453"]
    with pytest.raises(sj.InputError, match="do not fit this network"):
        sj.train(tiny(options__widths=(4, 4), **settings), tmp_path / "other")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": f"{MINE}:Short"}, "30"),
        ({"backbone": f"{MINE}:back"}, "is not a backbone"),
        ({"backbone": f"{MINE}:InLinen", "train__micro_batch": 2}, "whole batch"),
        ({"evaluate__protocol": "ntire2022"}, "leaves nothing"),
    ],
)
def test_a_failed_start_binds_nothing(tiny, tmp_path, settings, message):
    with pytest.raises(sj.InputError, match=message):
        sj.train(tiny(**settings), tmp_path)
    assert not (tmp_path / "run.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["InLinen", "InNnx"])
def test_statistics_and_dropout_survive_a_kill_and_four_devices(ntire, tmp_path, name):
    settings = "train.batch=10,train.steps=300,train.log_every=30,train.validate_every=150"
    command = [sys.executable, "-m", "sissr_jax", "train", f"--config.data.source={ntire}"]
    command += [f"--config=ntire2020:budget=tiny,backbone={MINE}:{name},{settings}"]
    command += ["--config.train.checkpoint_every=60", "--config.train.learning_rate=1e-4"]

    def start(folder, devices=1):
        cpus = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        return subprocess.Popen([*command, f"--workdir={tmp_path / folder}"], env=os.environ | cpus)

    assert start("calm").wait(600) == 0
    process, deadline = start("killed"), time.monotonic() + 600
    while not (tmp_path / "killed/checkpoints/60").exists() and time.monotonic() < deadline:
        time.sleep(0.001)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert Run.open(tmp_path / "killed").saved_step() < 300
    assert start("killed").wait(600) == 0
    calm, killed = (Run.open(tmp_path / folder).restore() for folder in ("calm", "killed"))
    jax.tree.map(np.testing.assert_array_equal, calm, killed)

    assert start("four", 4).wait(600) == 0
    four, one = ([line["loss"] for line in logged(tmp_path / name)] for name in ("four", "calm"))
    assert four[0] == pytest.approx(one[0], rel=1e-5)
    assert four == pytest.approx(one, rel=1e-3)  # Rounding adds up over the steps.
