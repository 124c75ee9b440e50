"""Training with a camera for each patch."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax import losses, methods
from sissr_jax.config import Config, TrainConfig
from sissr_jax.config_files import parse_config
from sissr_jax.data.patches import Pool, Sampler
from sissr_jax.runs.run import Run
from sissr_jax.training import trainer
from sissr_jax.training.loop import train_seeds

MINE = Path(__file__).with_name("mine.py")


@pytest.fixture(scope="module")
def table(tmp_path_factory, write_cameras):
    return write_cameras(tmp_path_factory.mktemp("cameras") / "cameras.csv", 5)


@pytest.fixture(scope="module")
def cameras(table):
    return list(sj.load_cameras(table).values())


@pytest.fixture(scope="module")
def batch(cameras):
    """Four patches, each taken by another camera."""
    spectra = np.random.default_rng(0).random((4, 12, 12, 31), "f4") + 0.1
    responses = np.array([camera.response for camera in cameras[:4]])
    rgb = np.einsum("nhwb,nbc->nhwc", spectra, responses)
    camera = cameras[0]._replace(response=responses)
    return losses.Batch(jax.numpy.asarray(rgb), jax.numpy.asarray(spectra), camera)


def network(method, backbone):
    options = {"width": 4, "blocks": 1} if backbone == "hscnn_r" else {}
    return methods.assemble(Config(backbone, method, options=options), 31)


def weights(folder):
    return np.concatenate([x.ravel() for x in jax.tree.leaves(Run.open(folder).restore().last)])


def test_each_patch_draws_a_camera_and_gets_its_image_and_brightness(cameras):
    responses = np.array([camera.response for camera in cameras])
    cubes = np.random.default_rng(0).random((2, 8, 8, 31), "f4")
    levels = np.tile(np.arange(5.0).reshape(1, 5, 1, 1, 1), (2, 1, 1, 1, 1))
    sample = Sampler(
        cameras[0], sj.Scenario("ideal"), TrainConfig(batch=500, patch=2), None, responses
    )
    drawn = jax.jit(sample)(jax.random.key(0), Pool(cubes, np.full((2, 2), 8), levels))
    chosen = np.asarray(drawn.level, int).ravel()
    np.testing.assert_array_equal(drawn.camera.response, responses[chosen])
    expected = np.einsum("nhwb,nbc->nhwc", drawn.spectra, responses[chosen])
    np.testing.assert_allclose(drawn.rgb, expected, rtol=1e-5)
    assert np.bincount(chosen).min() > 70


def test_mixed_cameras_are_new_but_keep_white_and_their_colours(cameras):
    responses, train = np.array([x.response for x in cameras]), TrainConfig(batch=200, patch=1)
    sample = Sampler(cameras[0], sj.Scenario("ideal"), train, None, responses, mix=True)
    drawn = jax.jit(sample)(jax.random.key(0), Pool(np.ones((1, 2, 2, 31)), np.full((1, 2), 2)))
    np.testing.assert_allclose(drawn.rgb, 1, atol=0.1)
    assert drawn.camera.response.min() >= 0
    assert len(np.unique(drawn.camera.response[:, 15, 1])) > 190
    assert (np.diff(cameras[0].wavelengths @ drawn.camera.response) < 0).all()


@pytest.mark.parametrize(
    ("method", "backbone"),
    [(name, "hscnn_r") for name in methods.WRAPPERS]
    + [("sissr", f"{MINE}:CameraInLinen"), ("sissr_any", f"{MINE}:CameraInNnx")],
)
def test_a_batch_of_cameras_equals_each_alone(batch, cameras, method, backbone):
    net = network(method, backbone)
    variables = jax.jit(net.init)(jax.random.key(0), batch.rgb, cameras[0])
    predict = jax.jit(lambda rgb, camera: net.predict(variables, rgb, camera)[0].spectra)
    alone = [predict(rgb, camera) for rgb, camera in zip(batch.rgb, cameras, strict=False)]
    np.testing.assert_allclose(predict(batch.rgb, batch.camera), alone, rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize("backbone", ["InLinen", "InNnx", "CameraInLinen", "CameraInNnx"])
def test_batch_statistics_and_gradients_are_those_of_the_whole_batch(batch, cameras, backbone):
    net, key = network("sissr", f"{MINE}:{backbone}"), jax.random.key(1)
    variables = net.init(key, batch.rgb, cameras[0])
    rgb = batch.rgb ** np.arange(1, 5, dtype="f4").reshape(4, 1, 1, 1)

    def loss(params, camera):
        prediction, after = net.predict(variables | {"params": params}, rgb, camera, None, key)
        return (prediction.spectra**2).mean(), after

    copies = cameras[0]._replace(response=np.tile(cameras[0].response, (4, 1, 1)))
    one, each = (
        jax.jit(jax.grad(loss, has_aux=True))(variables["params"], x) for x in (cameras[0], copies)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-2, atol=1e-4), one, each)


@pytest.mark.parametrize("spec", ["bpmrae", f"{MINE}:back(power=2)"])
def test_a_loss_gets_the_camera_of_each_patch(batch, cameras, spec):
    estimate = batch.spectra[..., ::-1]
    conditions = [sj.measures.Conditions(camera.response) for camera in cameras]
    (found,) = losses.for_training(spec, conditions[4])(sj.Prediction(estimate), batch).values()
    alone = [
        losses.get(spec, conditions[i])(
            batch.spectra[i], estimate[i], rgb=batch.rgb[i], camera=cameras[i]
        )
        for i in range(4)
    ]
    assert found == pytest.approx(np.mean(alone), rel=1e-5)


@pytest.fixture(scope="module")
def config(tiny, table):
    settings = {"method": "sissr_any", "scenario": "real", "backbone": "hscnn_r"}
    return lambda **more: tiny(**settings | {"camera__name": str(table)} | more)


@pytest.fixture(scope="module")
def run(config, tmp_path_factory):
    return sj.train(config(), tmp_path_factory.mktemp("several")).run


def test_validation_uses_a_camera_that_training_does_not(run, config, table, tmp_path):
    several = Run.open(run).several
    assert several.held_out == ("camera 02",) and len(several.train) == 4
    logged = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    scores = sj.evaluate(run, split="validation", checkpoint="last")
    assert scores.facts["cameras"] == {"camera 02": "validation"}
    assert scores["mrae"] == pytest.approx(logged["validation/mrae"], rel=1e-4)

    lines = table.read_text().splitlines()
    lines[7] = lines[7].replace(",0.01", ",0.21")
    (tmp_path / table.name).write_text("\n".join(lines))
    other = sj.train(config(camera__name=str(tmp_path / table.name)), tmp_path / "run")
    assert not np.allclose(other.camera.response, Run.open(run).camera.response)
    np.testing.assert_array_equal(weights(other.run), weights(run))


def test_it_compiles_once_and_resumes_exactly(run, config, table, tmp_path, monkeypatch, caplog):
    advance = trainer.Trainer._advance

    def interrupted(self, seeds, step, count):
        if step == 13:
            raise KeyboardInterrupt
        advance(self, seeds, step, count)

    with monkeypatch.context() as patch, jax.log_compiles(), pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer.Trainer, "_advance", interrupted)
        sj.train(config(), tmp_path / "run")
    assert caplog.text.count("Compiling jit(steps)") == 1
    assert Run.open(tmp_path / "run").saved_step() == 10

    moved = Path(shutil.copy(table, tmp_path))
    moved.write_text("\n".join(table.read_text().splitlines()[:-3]))
    with pytest.raises(sj.InputError, match="other spectral sensitivities"):
        sj.train(config(camera__name=str(moved)), tmp_path / "run")
    renamed = shutil.copy(table, tmp_path / "renamed.csv")
    sj.train(config(camera__name=str(renamed)), tmp_path / "run")
    np.testing.assert_array_equal(weights(tmp_path / "run"), weights(run))


@pytest.mark.slow
def test_micro_batches_and_seeds_together_give_the_same_weights(run, config, tmp_path):
    sj.train(config(train__micro_batch=3), tmp_path / "pieces")
    train_seeds(parse_config(config()), {tmp_path / "0": 0, tmp_path / "1": 1})
    for name in ("pieces", "0"):
        np.testing.assert_allclose(weights(tmp_path / name), weights(run), atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"method": "linear", "scenario": "ideal"},
        {"method": "sparse_coding", "scenario": "clean"},
        {"method": "ssr_min_max", "scenario": "photo", "train__loss": f"bpmrae+{MINE}:back"},
        {"method": "sissr", "backbone": f"{MINE}:CameraInNnx", "data__hold_out": False},
    ],
)
def test_other_methods_scenarios_and_losses(config, table, tmp_path, settings):
    scores = sj.evaluate(sj.train(config(**settings), tmp_path), camera=table)
    assert np.isfinite(scores.per_scene["mrae"]).all()
    trained = list(scores.facts["cameras"].values()).count("train")
    assert trained == (5 if "data__hold_out" in settings else 4)


@pytest.mark.slow
def test_the_model_for_tables_of_spectra_takes_several_cameras(table, tmp_path):
    model = sj.train(sj.load_config("photo:budget=tiny", {"camera.name": table}), tmp_path)
    assert sj.evaluate(model, split="train").facts["cameras"] == {"camera 02": "validation"}


def test_bad_cameras_are_refused_before_anything_is_written(config, table, write_cameras, tmp_path):
    (folder := tmp_path / "cameras").mkdir()
    for name in "ab":
        write_cameras(folder / f"{name}.csv", 1)
    with pytest.raises(sj.InputError, match="all the same"):
        sj.train(config(camera__name=str(folder)), tmp_path / "run")
    write_cameras(folder / "b.csv", 1, {"R": 600, "G": 535, "B": 460, "deep": 680})
    with pytest.raises(sj.InputError, match="channels"):
        sj.train(config(camera__name=str(folder), camera__channels="all"), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_folder_of_cameras_is_found_from_anywhere(config, write_cameras, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cameras").mkdir()
    for seed, name in enumerate("abc"):
        write_cameras(Path("cameras", f"{name}.csv"), 1, seed=seed)
    model = sj.train(config(camera__name="cameras", method="linear"), tmp_path / "run")
    monkeypatch.chdir("cameras")
    scores = sj.evaluate(model, channels="B,G,R")
    assert scores.facts["camera"] == str(tmp_path / "cameras")
    assert scores.facts["cameras"] == {"b": "validation"}
