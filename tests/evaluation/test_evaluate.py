"""Honest scores: seen scenes, other data and cameras, and the challenges' protocols."""

import dataclasses
import json
import shutil

import h5py
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.io
from PIL import Image

import sissr_jax as sj
from sissr_jax.evaluation.reopening import reopen
from sissr_jax.physics.bands import VISIBLE
from sissr_jax.runs.provenance import Provenance


@pytest.fixture
def mixed(ntire, tmp_path):
    """A test folder with a training scene in another format and scale, and one new scene."""
    (tmp_path / "cubes/testing").mkdir(parents=True)
    seen = sj.read_cube(ntire / "NTIRE2020_Train_Spectral/ARAD_HS_0003.mat").data
    new = np.random.default_rng(5).uniform(0.1, 1, seen.shape)
    for name, cube in {"again": seen, "new": new}.items():
        np.save(tmp_path / f"cubes/testing/{name}.npy", np.uint16(4095 * cube))
    return tmp_path / "cubes"


def test_no_route_scores_a_seen_scene_as_a_test_scene(sissr, trained, mixed, tmp_path):
    sissr("export", trained, "-o", tmp_path / "m.npz")
    unrecorded = dataclasses.replace(sj.load_model(trained), provenance=Provenance())
    options = {"data": "folder", "source": mixed, "gains": [1]}
    for model in (trained, tmp_path / "m.npz", unrecorded):
        scores = sj.evaluate(model, **options)
        assert scores.scenes == ["testing/new"]
        assert scores["rmse"] < 1  # The folder's counts are scaled by its own rule.
    assert len(sj.evaluate(trained, split="all", **options).scenes) == 2
    (mixed / "testing/new.npy").unlink()
    with pytest.raises(sj.InputError, match="trained or validated on all test scenes"):
        sj.evaluate(trained, **options)


def test_a_source_is_never_passed_over_for_the_patches(trained, mixed):
    model = sj.load_model(trained)
    model = dataclasses.replace(model, config=model.config.changed({"data.name": "patches"}))
    assert reopen(model, {"data.source": mixed}).split("test").names == ["testing/new"]
    with pytest.raises(sj.InputError, match=r"takes no data\.source"):
        sj.load_config("demo", {"data.source": mixed})


def test_the_export_of_a_run_without_a_record_of_its_scenes_gets_one(trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    record = json.loads((folder / "run.json").read_text())
    scenes = record.pop("provenance")["scenes"]
    (folder / "run.json").write_text(json.dumps(record))
    sj.export_model(folder, tmp_path / "m.npz")
    assert sj.load_model(tmp_path / "m.npz").provenance.scenes == scenes
    with pytest.raises(sj.InputError, match="one set of weights"):
        sj.load_model(tmp_path / "m.npz", checkpoint="last")


def test_a_training_scene_in_another_split_is_refused(refusal, mixed, tmp_path):
    for split, scene in {"train": "new", "val": "again"}.items():
        (mixed / split).mkdir()
        shutil.copy(mixed / f"testing/{scene}.npy", mixed / split)
    config = (
        "--config=folder:budget=tiny,data.wavelengths=400:700:10",
        f"--config.data.source={mixed}",
    )
    message = refusal("train", *config, "--workdir", tmp_path / "run")
    assert "testing/new is the same as the training scene train/new" in message


def test_an_unfinished_run_says_so(sissr, trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    shutil.rmtree(folder / "checkpoints/20")
    assert "step 10 of 20" in sissr("evaluate", folder, "--gains=1")[1]
    assert "step 10 of 20" in sissr("export", folder, "-o", tmp_path / "m.npz")[2]
    assert "step 10 of 20" in sj.load_model(tmp_path / "m.npz").caveats[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--stress", "--gains=4"], "its own cases"),
        (["--stress", "--exposure"], "its own cases"),
        (["--method=sissr_plus"], "needs other weights"),
        (["--method=linear"], "needs other weights"),
        (["--config.train.steps=1"], "belongs to the training"),
        (["--protocol=ntire"], "protocol"),
        (["--camera="], "name is empty"),
    ],
)
def test_what_cannot_be_honoured_is_refused(refusal, trained, options, message):
    assert message in refusal("evaluate", trained, *options)


def test_another_camera_self_ensemble_and_saved_predictions(trained, ntire, tmp_path):
    scores = sj.evaluate(trained, camera="nikon5100", self_ensemble=True, gains=[1], save=tmp_path)
    model, camera = sj.load_model(trained), sj.load_camera("nikon5100")
    cube = sj.read_cube(ntire / "NTIRE2020_Validation_Spectral/ARAD_HS_0451.mat").data
    views = []
    for turns in range(4):
        for side in (1, -1):
            rgb = np.rot90(cube[::side] @ camera.response, turns)
            views.append(np.rot90(model.reconstruct(rgb), -turns)[::side])
    expected = np.mean(views, axis=0)
    np.testing.assert_allclose(
        scipy.io.loadmat(tmp_path / "ARAD_HS_0451.mat")["cube"], expected, atol=1e-5
    )
    assert scores.per_scene["mrae"][0, 0] == pytest.approx(
        100 * np.mean(abs(expected / cube - 1)), 1e-4
    )
    with pytest.raises(sj.InputError, match="--force"):
        sj.evaluate(trained, save=tmp_path)


def test_the_shipped_model_is_scored_like_any_other(sissr, ntire):
    status, out, _ = sissr("evaluate", "photo", "--data=ntire2020", "--source", ntire, "--json")
    errors = [row["mrae"] for row in json.loads(out)["results"]]
    assert status == 0 and errors == pytest.approx([errors[0]] * 5, rel=1e-3)


def test_the_recipe_of_mst_plus_plus_is_its_authors():
    config = sj.load_config("mst_plus_plus")
    train = config.train
    assert (train.batch, train.patch, train.steps, train.loss) == (20, 128, 300_000, "mrae")
    assert (train.learning_rate, train.final_rate, train.schedule) == (4e-4, 1e-6, "cosine")
    assert (config.scenario, config.data.hold_out) == ("measured", False)


@pytest.mark.slow
def test_the_ntire2022_scores_are_those_of_numpy(sissr, camera, tmp_path):
    random, source = np.random.default_rng(0), tmp_path / "arad"
    for number in (1, 2, 314, 901, 902):
        blocks = np.exp(random.normal(-1, 0.6, (33, 34, 3))) @ camera.response.T * 24 + 0.01
        cube = np.kron(blocks, np.ones((8, 8, 1))).astype("f4")
        sj.write_cube(
            source / f"ARAD_1K_{number:04}.mat", sj.Cube(cube, VISIBLE), mat_version="7.3"
        )
        rgb = cube @ camera.response
        levels = np.clip(255 * 0.18 * rgb / rgb.mean(), 0, 255).astype(np.uint8)
        Image.fromarray(levels).save(source / f"ARAD_1K_{number:04}.jpg")
    (source / "ARAD_1K_0314.mat").write_bytes(b"damaged")
    config = "--config=mst_plus_plus:backbone=hscnn_r,budget=tiny", f"--config.data.source={source}"
    status, _, err = sissr("train", *config, "--workdir", tmp_path / "run")
    assert status == 0 and "2 train, 2 test" in err

    model, expected = sj.load_model(tmp_path / "run"), []
    for number in (901, 902):
        with h5py.File(source / f"ARAD_1K_{number:04}.mat") as file:
            truth = np.float64(file["cube"]).T[128:-128, 128:-128]
        rgb = np.asarray(Image.open(source / f"ARAD_1K_{number:04}.jpg"), "f4")
        stretched = jnp.asarray((rgb - rgb.min()) / np.ptp(rgb))
        found = model.method.backbone.apply(model.variables, stretched)
        found = np.float64(found)[128:-128, 128:-128]
        assert truth.max() > 1
        cosine = np.sum(truth * found, -1) / np.linalg.norm(truth, axis=-1)
        expected.append(
            {
                "mrae": 100 * np.mean(np.abs(truth - found) / truth),
                "rmse": np.sqrt(np.mean((truth - found) ** 2)),
                "psnr": -10 * np.log10(np.mean((truth.clip(0, 1) - found.clip(0, 1)) ** 2)),
                "sam": np.degrees(np.mean(np.arccos(cosine / np.linalg.norm(found, axis=-1)))),
            }
        )
    scores = sj.evaluate(tmp_path / "run")
    assert scores.cases == [1]
    for name in expected[0]:
        assert scores[name] == pytest.approx(np.mean([own[name] for own in expected]), rel=1e-4)
