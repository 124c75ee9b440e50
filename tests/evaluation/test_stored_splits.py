"""Runs carry their splits, and so do those that 0.3.0 stored."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.evaluation.reopening import reopen
from sissr_jax.user_imports import import_file

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Goes to a copy of a stored folder, on a machine that has prepared no data set."""

    def copy(name):
        monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "prepared"))
        monkeypatch.chdir(shutil.copytree(STORED / "0.3.0" / name, tmp_path / name))

    return copy


def write_waves(count, folder="cubes"):
    Path(folder).mkdir(exist_ok=True)
    for number in range(count):
        np.save(f"{folder}/wave_{number}.npy", import_file(STORED / "waves.py").waves(number).data)


@pytest.mark.parametrize("name", ["photo/finished", "photo/model.npz", "folder/finished"])
def test_a_stored_model_gives_the_same_spectra(name):
    path = STORED / "0.3.0" / name
    expected = dict(np.load(path.with_name("spectra.npz")))
    found = sj.load_model(path).predict(expected.pop("rgb"))
    for part, values in zip(found, expected.values(), strict=False):
        np.testing.assert_allclose(part, values, atol=1e-5)


@pytest.mark.parametrize("model", ["finished", "model.npz"])
def test_a_stored_photo_model_gives_no_test_score_on_its_own_table(enter, refusal, model):
    enter("photo")
    assert "calibrated on them" in refusal("evaluate", model, "--source", "table.csv")
    # These are the scores that 0.3.0 gave, and it called the first a test score.
    scores = sj.evaluate(model, source="table.csv", split="validation")
    assert scores.facts["spectra"] == {"table": 12}
    assert (scores["mrae"], scores["cover"]) == pytest.approx((18.3374, 0.9005), rel=1e-3)
    assert sj.evaluate(model, source="table.csv", split="all")["mrae"] == pytest.approx(
        18.0075, 1e-4
    )


def test_a_stored_photo_run_finds_its_spectra_in_a_rounded_and_longer_table(enter):
    enter("photo")
    table = np.loadtxt("table.csv", delimiter=",")
    np.savetxt("more.csv", np.vstack([table, np.linspace(0.9, 0.1, 31)]), "%.3f", ",")
    assert sj.evaluate("finished", source="more.csv").facts["spectra"] == {"more": 1}


def test_a_stored_run_on_a_grown_folder_is_scored_as_it_was(enter):
    enter("folder")
    write_waves(9)
    scores = sj.evaluate("finished", gains=[1])
    assert scores.scenes == ["wave_2", "wave_3"]
    assert scores["mrae"] == pytest.approx(36.232, rel=1e-4)
    Path("cubes").rename("moved")
    dataset = reopen(sj.load_model("finished"), {"data.source": "moved"})
    assert dataset.split("validation").names == ["wave_0", "wave_7"]
    assert dataset.split("test").names == scores.scenes


def test_a_run_keeps_its_split_when_its_folder_grows_and_on_another_machine(enter, monkeypatch):
    enter("folder")
    config = sj.load_config("folder:method=linear,budget=tiny", {"data.source": "cubes"})
    write_waves(3)
    sj.train(config, "three")
    write_waves(9)
    sj.train(config, "nine")
    before = sj.evaluate("nine", gains=[1])

    monkeypatch.setenv("TFDS_DATA_DIR", str(Path("elsewhere").resolve()))
    assert sj.evaluate("nine", gains=[1]).as_dict() == before.as_dict()
    sj.train(config, "nine")
    sj.export_model("three", "three.npz")
    for model in ("three", "three.npz"):
        grown = reopen(sj.load_model(model), {"data.source": "cubes"})
        assert grown.split("test").names == ["wave_2", "wave_3"]


def test_a_stored_run_on_a_grown_folder_resumes_on_another_machine(enter):
    enter("folder")
    write_waves(9)
    config = sj.load_config("folder:budget=tiny,train.patch=8", {"data.source": "cubes"})
    assert sj.train(config, "finished").step == 20


def test_a_stored_photo_run_resumes_on_its_own_spectra_and_hands_them_on(enter):
    enter("photo")
    sj.export_model("finished", "again.npz")
    table = np.loadtxt("table.csv", delimiter=",")
    np.savetxt("rounded.csv", table, "%.3f", ",")
    with pytest.raises(sj.InputError, match="trained on all"):
        sj.evaluate("again.npz", source="rounded.csv")
    settings = {"data.source": "table.csv", "train.init_from": "", "options.width": 8}
    assert sj.train(sj.load_config("photo:budget=tiny", settings), "finished").step == 20
