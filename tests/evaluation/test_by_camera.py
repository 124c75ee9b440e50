"""Scores with several cameras, in `evaluate` and in `report`."""

import csv
import json
import shutil

import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.evaluation.reopening import reopen


@pytest.fixture(scope="module")
def folder(tmp_path_factory, write_cameras, tiny):
    """A run with four cameras, and a table of two of them and two others."""
    folder = tmp_path_factory.mktemp("by_camera")
    own = write_cameras(folder / "train.csv", 4).read_text().splitlines()
    others = write_cameras(folder / "test.csv", 2, seed=1).read_text().splitlines()
    (folder / "test.csv").write_text("\n".join(others + own[4:10]))
    settings = {"camera__name": str(folder / "train.csv"), "data__white_percentile": 99.9}
    sj.train(tiny(method="sissr_any", evaluate__protocol="whole", **settings), folder / "run")
    return folder


SPLITS = {"camera 10": "unseen", "camera 11": "unseen"}
SPLITS |= {"camera 01": "train", "camera 02": "validation"}


def test_each_row_is_the_score_of_that_camera_on_the_same_cubes(folder, write_ntire, tmp_path):
    model, table = sj.load_model(folder / "run"), folder / "test.csv"
    scores = sj.evaluate(model, camera=table)
    assert (scores.axis, scores.facts["cameras"]) == ("camera", SPLITS)
    assert scores["rmse"] == pytest.approx(np.mean([row["rmse"] for row in scores.rows()]))

    cubes, observer = write_ntire(tmp_path), sj.load_camera("cie1964")
    for row, camera in zip(scores.rows(), sj.load_cameras(table).values(), strict=True):
        errors = []
        for cube in (cubes[451], cubes[453]):
            cube = cube / np.percentile((cube @ observer.response).max(axis=-1), 99.9)
            estimate = model.reconstruct(cube @ camera.response, camera)
            errors.append(np.sqrt(np.mean((estimate - cube) ** 2)))
        assert row["rmse"] == pytest.approx(np.mean(errors), rel=1e-3)
    alone = sj.evaluate(model, camera=f"{table}:camera 11", gains=[1])
    assert alone["rmse"] == pytest.approx(scores.rows()[1]["rmse"], rel=1e-4)

    swept = sj.evaluate(model, camera=table, gains=[1, 4])
    assert [row["rmse"] for row in swept.rows()] == pytest.approx(
        [scores["rmse"], 4 * scores["rmse"]], rel=1e-3
    )


def test_the_command_marks_cameras_also_for_a_model_file(folder, sissr, ntire, tmp_path):
    sj.export_model(folder / "run", tmp_path / "model.npz")
    options = f"--camera={folder}/test.csv", "--data=ntire2020", f"--source={ntire}"
    status, out, _ = sissr("evaluate", tmp_path / "model.npz", *options, "--json")
    assert status == 0 and json.loads(out)["cameras"] == SPLITS
    lines = [
        line.split()[:3] for line in sissr("evaluate", folder / "run", options[0])[1].split("\n")
    ]
    assert ["camera", "01", "train"] in lines and ["camera", "10", "unseen"] in lines
    assert sum(line[:1] == ["mean"] for line in lines) == 2


def test_what_needs_one_camera_or_other_channels_is_refused(folder, refusal, tmp_path):
    command = "evaluate", folder / "run", f"--camera={folder}/test.csv"
    assert "one camera" in refusal(*command, f"--save={tmp_path}/out")
    assert "(height, width, 3), but this camera's are (height, width, 2)" in refusal(
        *command, "--channels=R,G"
    )
    assert "repeated" in refusal(*command, "--camera=srgb")
    assert not (tmp_path / "out").exists()


def test_another_data_set_keeps_its_own_white_camera(tiny, tmp_path):
    model = sj.train(tiny(method="linear", data__white_camera="sigma"), tmp_path)
    assert reopen(model).config.data.white_camera == "sigma"
    assert reopen(model, {"data.name": "patches"}).config.data.white_camera == ""


def test_a_named_camera_overrides_the_one_that_an_image_records(folder, sissr, ntire, tmp_path):
    cube, image = next(ntire.glob("*/*.mat")), tmp_path / "image.tif"
    assert sissr("simulate", cube, "-o", image, f"--camera={folder}/test.csv:camera 10")[0] == 0
    model, found = sj.load_model(folder / "run"), {}
    for name in (None, f"{folder}/test.csv:camera 10", "sigma"):
        sj.reconstruct_photo(image, tmp_path / "cube.npy", model, camera=name, force=True)
        found[name] = np.load(tmp_path / "cube.npy")
    recorded, same, other = (cube / cube.mean() for cube in found.values())
    np.testing.assert_allclose(same, recorded, rtol=1e-3)
    assert np.abs(other - recorded).mean() > 0.01


def test_a_report_has_the_same_scores_and_keeps_them(folder, trained, tmp_path, monkeypatch):
    shutil.copytree(folder / "run", tmp_path / "many")
    shutil.copytree(trained, tmp_path / "one")
    found = sj.report(tmp_path, measures="mrae", camera=[folder / "test.csv", "cie1964"])
    assert "Means over cameras" in str(found) and "2 of 4 seen; unseen" in str(found)
    with (tmp_path / "report" / "by_camera.csv").open(encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    for run, method in {"many": "sissr_any", "one": "ssr "}.items():
        column = next(i for i, name in enumerate(header) if method in name)
        scores = sj.evaluate(tmp_path / run, camera=folder / "test.csv", measures="mrae").rows()
        cells = [row[column] for row in rows]
        assert [x.split()[0] for x in cells[:4]] == [f"{row['mrae']:.2f}" for row in scores]
        assert ["(train)" in x for x in cells] == [0, 0, run == "many", 0, run == "one"]

    monkeypatch.setattr("sissr_jax.studies.cameras._computed", None)
    assert sj.report(tmp_path, measures="mrae").cameras.header[-1] == "own cameras MRAE (%)"
    with pytest.raises(sj.InputError, match="no file"):
        sj.report(tmp_path, measures="mrae", camera=tmp_path / "missing.csv")
