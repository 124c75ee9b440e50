"""Trainings that would go wrong silently, or with a traceback."""

import json
import shutil
from pathlib import Path

import pytest

import sissr_jax as sj
from sissr_jax.runs.run import Run

MINE = Path(__file__).with_name("mine.py")


@pytest.fixture
def train(sissr, ntire, tmp_path):
    def run(settings):
        config = f"--config=ntire2020:budget=tiny,method=ssr,train.steps=1,{settings}"
        return sissr("train", config, f"--config.data.source={ntire}", "--workdir", tmp_path)

    return run


@pytest.mark.parametrize("name", ["UnknownSwitch", "NnxUnknownSwitch"])
def test_batch_statistics_that_never_move_are_refused(train, tmp_path, name):
    status, _, err = train(f"backbone={MINE}:{name}")
    assert status == 1 and "do not change in training" in err.splitlines()[-1]
    assert Run.open(tmp_path).is_empty()


@pytest.mark.parametrize(("name", "warns"), [("HalfFrozen", True), ("NnxWithConstant", False)])
def test_one_frozen_layer_is_named_and_a_constant_is_not(train, name, warns):
    status, _, err = train(f"backbone={MINE}:{name}")
    assert (status, "batch statistics" in err, "of fixed do not" in err) == (0, warns, warns)


def test_running_out_of_memory_names_the_settings_that_help(tiny, tmp_path):
    with pytest.raises(sj.InputError, match=r"memory.*train\.micro_batch.*data\.pool") as caught:
        sj.train(tiny(backbone=f"{MINE}:Greedy", method="ssr"), tmp_path)
    assert "\n" not in str(caught.value) and Run.open(tmp_path).is_empty()


def test_any_command_that_runs_out_of_memory_gives_one_line(refusal, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 9 bytes.\nBuffers: ...")

    monkeypatch.setattr("sissr_jax.cli.evaluate.run", fail)
    assert "not enough memory" in refusal("evaluate", "run")


@pytest.mark.parametrize("hold_out", [True, False])
def test_a_function_of_ones_own_cannot_select_the_weights(train, tmp_path, hold_out):
    status, _, err = train(f"train.select={MINE}:back,data.hold_out={hold_out}")
    assert (status, err.count("\n")) == (1, 1) and "measure" in err
    assert not (tmp_path / "run.json").exists()


def test_the_photo_config_refuses_a_backbone(refusal, tmp_path):
    assert "no backbone" in refusal("train", "--config=photo:backbone=unet", "--workdir", tmp_path)
    with pytest.raises(sj.InputError, match="no backbone"):
        sj.load_model("photo", backbone="unet")


def test_a_classical_method_records_no_backbone(tiny, tmp_path):
    config = tiny(method="linear")
    config.backbone = "absent.py:Net"
    folder = sj.train(config, tmp_path / "run").run
    record = json.loads((folder / "run.json").read_text())
    assert record["config"]["backbone"] == "none"

    earlier = shutil.copytree(folder, tmp_path / "earlier")
    record["config"]["backbone"] = "absent.py:Net"
    record["provenance"]["code"] = {"backbone": "0123"}
    (earlier / "run.json").write_text(json.dumps(record))
    assert sj.train(config, earlier).config.backbone == "none"
