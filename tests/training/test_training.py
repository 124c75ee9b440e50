import json
import shutil
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.data.pool import PoolStream
from sissr_jax.runs.run import Run
from sissr_jax.training.loop import train
from sissr_jax.training.validation import Validation


def metrics(folder):
    lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return [{k: v for k, v in line.items() if k != "steps_per_second"} for line in lines]


def assert_identical(folder, other):
    jax.tree.map(np.testing.assert_array_equal, *(Run.open(f).restore() for f in (folder, other)))
    assert metrics(folder) == metrics(other)


def test_a_run_folder_tells_its_story(trained, tiny, tmp_path):
    record = json.loads((trained / "run.json").read_text())
    assert record["format_version"] == 3
    assert (record["config"]["seed"], record["versions"]["jax"]) == (0, jax.__version__)
    assert [line["step"] for line in metrics(trained)] == [5, 10, 15, 20]
    events = next((trained / "tensorboard").iterdir()).read_bytes()
    assert b"validation/mrae" in events and b"train.learning_rate" in events
    assert events.count(b"validation/error_map") == events.count(b"validation/scene") == 2

    folder = shutil.copytree(trained, tmp_path / "run")
    train(tiny(method="ssr"), folder)
    assert (folder / "metrics.jsonl").read_bytes() == (trained / "metrics.jsonl").read_bytes()


def test_a_run_stops_at_its_budget_and_keeps_the_best_weights(tiny, tmp_path, monkeypatch):
    scores, seen = iter([5.0, 3.0, 4.0]), []

    def validate(self, variables):
        seen.append(jax.tree.map(np.array, variables))
        return {"validation/mrae": next(scores)}, {}

    monkeypatch.setattr(Validation, "__call__", validate)
    saved = Run.open(train(tiny(train__steps=23), tmp_path).run).restore()
    assert (saved.step, saved.best_step, saved.best_score, saved.optimizer[0]) == (23, 20, 3, 23)
    for checkpoint, expected in (("best", seen[1]), ("last", seen[2])):
        found = sj.load_model(tmp_path, checkpoint=checkpoint).variables
        jax.tree.map(np.testing.assert_array_equal, found, expected)


def test_weights_follow_from_the_seed_and_ssr_n_trains_as_ssr(trained, tiny, tmp_path):
    train(tiny(method="ssr_n"), tmp_path / "same")
    assert_identical(trained, tmp_path / "same")
    train(tiny(method="ssr", seed=1), tmp_path / "other")
    assert metrics(trained)[0]["loss"] != metrics(tmp_path / "other")[0]["loss"]


@pytest.mark.slow
def test_sigkill_at_any_moment_changes_nothing(ntire, tmp_path):
    settings = (
        "scenario=real,data.pool=2,data.refresh_every=7,train.steps=90,train.checkpoint_every=6"
    )
    command = [sys.executable, "-m", "sissr_jax", "train", f"--config.data.source={ntire}"]
    command += [f"--config=ntire2020:budget=tiny,{settings}", "--workdir"]
    subprocess.run([*command, tmp_path / "calm"], check=True)

    folder = tmp_path / "killed"

    def saving(after):
        names = [path.name for path in folder.glob("checkpoints/*tmp*")]
        return any(int(name.split(".")[0]) > after for name in names)

    def logged(step):
        return f'"step": {step},' in (folder / "metrics.jsonl").read_text()

    moments = [
        (folder / "run.json").exists,
        lambda: saving(0),
        lambda: saving(20),
        lambda: logged(55),
    ]
    for moment in moments:
        process, deadline = subprocess.Popen([*command, folder]), time.monotonic() + 300
        while not moment() and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.001)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert 0 < Run.open(folder).saved_step() < 90
    subprocess.run([*command, folder], check=True)
    assert_identical(tmp_path / "calm", folder)


def test_resuming_drops_what_came_after_the_checkpoint(trained, tiny, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    (folder / "checkpoints/20").rename(folder / "checkpoints/20.orbax-checkpoint-tmp")
    with (folder / "metrics.jsonl").open("a") as file:
        file.write('{"step": 2')
    train(tiny(method="ssr"), folder)
    assert_identical(trained, folder)


@pytest.mark.parametrize("change", [{"seed": 1}, {"train__loss": "sam"}, {"train__steps": 10}])
def test_a_changed_config_is_refused_by_field(trained, tiny, tmp_path, change):
    folder = shutil.copytree(trained, tmp_path / "run")
    with pytest.raises(sj.InputError, match=f"{next(iter(change)).replace('__', '.')} was"):
        train(tiny(method="ssr", **change), folder)


def test_cubes_may_move_but_not_change(trained, ntire, tiny, tmp_path, write_ntire):
    folder, moved = (shutil.copytree(x, tmp_path / x.name) for x in (trained, ntire))
    config = tiny(method="ssr", data__source=str(moved))
    train(config, folder)
    assert Run.open(folder).config.data.source == str(moved)
    write_ntire(moved, seed=1)
    with pytest.raises(sj.InputError, match=r"data\.source has other cubes"):
        train(config, folder)
    with pytest.raises(sj.InputError, match="not those"):
        sj.evaluate(folder)


def test_a_second_process_is_refused(tiny, tmp_path):
    holder = (
        "import sys, pathlib, sissr_jax.runs.run as r\nwith r.locked(pathlib.Path(sys.argv[1])):"
    )
    command = [sys.executable, "-uc", f"{holder} print(); input()", tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        with pytest.raises(sj.InputError, match="Another process"):
            train(tiny(), tmp_path)
        process.kill()


def test_another_programs_checkpoints_are_left_alone(tiny, tmp_path):
    (tmp_path / "checkpoints/5").mkdir(parents=True)
    with pytest.raises(sj.InputError, match="already has checkpoints"):
        train(tiny(), tmp_path)
    assert (tmp_path / "checkpoints/5").exists()


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_checkpoint(tiny, tmp_path, monkeypatch):
    def poisoned(stream, step, at=PoolStream.at):
        pool = at(stream, step)
        return pool._replace(cubes=pool.cubes * 1e38) if step == 17 else pool

    monkeypatch.setattr(PoolStream, "at", poisoned)
    monkeypatch.setattr("sissr_jax.training.trainer.steps_at_once", lambda *_: 1)
    with pytest.raises(FloatingPointError, match="diverged at step 18, where"):
        train(tiny(method="ssr", train__loss="mse"), tmp_path)
    model = sj.load_model(tmp_path, checkpoint="last")
    assert model.step == 10
    assert np.isfinite(model.reconstruct(np.ones((4, 4, 3)))).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": "unnet"}, "Did you mean 'unet'"),
        ({"method": "sisr"}, "Did you mean 'sissr'"),
        ({"scenario": "noisy"}, "ideal, clean, real"),
        ({"options__width": 3}, "Did you mean 'widths'"),
        ({"options__widths": (4, 0)}, "1 or more"),
        ({"budget": "paper", "options__widths": 32}, r"a value like \(32, 64"),
        ({"train__loss": "mare"}, "Did you mean 'mrae'"),
        ({"train__loss": "mssim", "train__patch": 4}, "7x7"),
        ({"train__patch": 64}, r"Lower train\.patch"),
    ],
)
def test_a_mistake_does_not_bind_the_folder(tiny, tmp_path, settings, message):
    with pytest.raises(sj.InputError, match=message):
        train(tiny(**settings), tmp_path)
    assert not (tmp_path / "run.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", sj.losses.LOSSES)
def test_training_with_each_loss_lowers_it(tiny, tmp_path, name):
    settings = {"train__steps": 100, "train__log_every": 10, "train__learning_rate": 0.01}
    settings |= {"train__validate_every": 100, "train__checkpoint_every": 100}
    train(tiny(backbone="hscnn_r", method="ssr", train__loss=name, **settings), tmp_path)
    first, *_, last = metrics(tmp_path)
    assert last["loss"] < 0.95 * first["loss"]


def test_a_model_reconstructs_any_size(trained):
    model = sj.load_model(trained, method="ssr_n_input")
    assert model.camera.response.shape == (31, 3)
    np.testing.assert_array_equal(model.camera.wavelengths, np.arange(400, 701, 10))
    for shape in ((1, 1), (37, 53)):
        rgb = np.random.default_rng(0).random((*shape, 3))
        assert model.reconstruct(rgb).shape == (*shape, 31)
        np.testing.assert_allclose(
            model.reconstruct(rgb / 4), model.reconstruct(rgb) / 4, rtol=1e-5
        )
    with pytest.raises(sj.InputError, match="white level"):
        model.reconstruct(np.ones((4, 4, 3), np.uint8))
    with pytest.raises(sj.InputError, match="height, width, 3"):
        model.reconstruct(np.ones((3, 4, 4)))


def test_opening_a_model_never_runs_code_that_it_names(tiny, tmp_path):
    source = (
        "import flax.linen as nn\n"
        "class Mine(nn.Module):\n"
        "    bands: int\n"
        "    @nn.compact\n"
        "    def __call__(self, rgb):\n"
        "        return nn.Dense(self.bands)(rgb)\n"
    )
    (tmp_path / "mine.py").write_text(source)
    name = f"{tmp_path}/mine.py:Mine"
    train(tiny(backbone=name), tmp_path / "run")
    with pytest.raises(sj.InputError, match="never runs code"):
        sj.load_model(tmp_path / "run")
    model = sj.load_model(tmp_path / "run", backbone=name)
    assert model.reconstruct(np.ones((2, 2, 3))).shape == (2, 2, 31)


def test_damaged_and_newer_runs_are_explained(trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    shutil.rmtree(folder / "checkpoints/20/default/ocdbt.process_0")
    with pytest.raises(sj.InputError, match="20 is damaged"):
        sj.load_model(folder)
    (folder / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(sj.InputError, match="newer sissr"):
        sj.load_model(folder)


def test_a_run_of_format_1_still_opens(request):
    folder = request.config.rootpath / "tests/vectors/run_format_1"
    spectrum = sj.load_model(folder).reconstruct(np.full((6, 6, 3), 0.5))[2, 2]
    np.testing.assert_allclose(spectrum, np.load(folder / "grey.npy"), atol=1e-4)
