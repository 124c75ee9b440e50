"""The same run on any number of devices, hosts, seeds and steps at a time."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.config_files import load_config, parse_config
from sissr_jax.data.pool import PoolStream
from sissr_jax.runs.run import Run
from sissr_jax.training import trainer
from sissr_jax.training.loop import train, train_seeds

# A batch that four does not divide, a pool that streams, and a loss that is no plain mean.
CONFIG = (
    "ntire2020:budget=tiny,backbone=hscnn_r,method=sissr_plus,scenario=real,train.batch=10,"
    "train.loss=mrae+100*rmse,data.pool=3,data.refresh_every=5"
)


@pytest.fixture(scope="module")
def source(tmp_path_factory, write_ntire):
    folder = tmp_path_factory.mktemp("cubes")
    write_ntire(folder, train=range(1, 9))
    return folder


@pytest.fixture(scope="module")
def config(source):
    return lambda **settings: load_config(CONFIG, {"data.source": str(source)} | settings)


@pytest.fixture(scope="module")
def alone(config, tmp_path_factory):
    return train(config(), tmp_path_factory.mktemp("alone")).run


@pytest.fixture
def launch(source):
    """Starts a training on some simulated devices. It is killed when the test ends."""
    started = []

    def start(folder, devices, *options, **environment):
        command = [sys.executable, "-m", "sissr_jax", "train", f"--config={CONFIG}", *options]
        command += [f"--config.data.source={source}", f"--workdir={folder}"]
        environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        started.append(subprocess.Popen(command, env=os.environ | environment))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def on_two_hosts(launch, folder, *options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    options += (f"--coordinator={address}", "--count=2")
    return [launch(folder, 1, *options, f"--index={i}") for i in range(2)]


def assert_same_run(folder, other, tolerance=1e-4):
    def numbers(folder):
        lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
        return [{k: v for k, v in line.items() if k != "steps_per_second"} for line in lines]

    assert numbers(folder) == [pytest.approx(line, rel=tolerance) for line in numbers(other)]


def wait_for_a_log(folder, process):
    log, deadline = folder / "metrics.jsonl", time.monotonic() + 300
    while not (log.exists() and log.stat().st_size):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.slow
def test_four_devices_give_the_losses_of_one(alone, launch, config, tmp_path):
    assert launch(tmp_path, 4).wait(600) == 0
    assert_same_run(tmp_path, alone)

    shutil.rmtree(tmp_path / "checkpoints/20")  # One device takes over from step 10.
    train(config(), tmp_path)
    assert_same_run(tmp_path, alone)


@pytest.mark.slow
def test_two_processes_give_the_losses_of_one(alone, launch, tmp_path):
    assert [process.wait(600) for process in on_two_hosts(launch, tmp_path)] == [0, 0]
    assert_same_run(tmp_path, alone)


@pytest.mark.slow
def test_several_cameras_on_four_devices_and_on_two_hosts(launch, config, write_cameras, tmp_path):
    table = write_cameras(tmp_path / "cameras.csv", 20)
    settings = {"camera.name": str(table), "method": "sissr_any"}
    options = [f"--config.{key}={value}" for key, value in settings.items()]
    alone = train(config(**settings), tmp_path / "alone").run
    assert launch(tmp_path / "four", 4, *options).wait(600) == 0
    assert_same_run(tmp_path / "four", alone)
    assert [x.wait(600) for x in on_two_hosts(launch, tmp_path / "two", *options)] == [0, 0]
    assert_same_run(tmp_path / "two", alone)


@pytest.mark.slow
def test_two_processes_extend_a_run_and_go_back(alone, launch, tmp_path):
    folder = shutil.copytree(alone, tmp_path / "run")
    for steps in (25, 20):
        processes = on_two_hosts(launch, folder, f"--config.train.steps={steps}")
        assert [process.wait(600) for process in processes] == [0, 0]
        assert Run.open(folder).saved_step() == steps
    jax.tree.map(np.testing.assert_array_equal, *(Run.open(f).restore() for f in (folder, alone)))


@pytest.mark.slow
@pytest.mark.parametrize("hosts", [1, 2])
def test_sigterm_saves_and_exits(launch, tmp_path, hosts):
    never = [f"--config.train.{name}=1000000" for name in ("steps", "checkpoint_every")]
    two = hosts == 2
    processes = on_two_hosts(launch, tmp_path, *never) if two else [launch(tmp_path, 1, *never)]
    wait_for_a_log(tmp_path, processes[0])
    processes[-1].terminate()
    assert [process.wait(300) for process in processes] == [128 + signal.SIGTERM] * hosts
    last = json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])
    assert Run.open(tmp_path).saved_step() == last["step"] >= 5


def test_a_terminated_run_resumes_to_the_same_weights(alone, config, tmp_path, monkeypatch):
    def at(stream, step, at=PoolStream.at):
        if step == 6:
            signal.raise_signal(signal.SIGTERM)
        return at(stream, step)

    monkeypatch.setattr(PoolStream, "at", at)
    monkeypatch.setattr(trainer, "steps_at_once", lambda *_: 1)
    with pytest.raises(SystemExit):
        train(config(), tmp_path)
    assert Run.open(tmp_path).saved_step() == 7
    resumed = Run.open(train(config(), tmp_path).run).restore()
    jax.tree.map(np.testing.assert_array_equal, resumed, Run.open(alone).restore())


def test_a_scan_over_micro_batches_of_seeds_changes_nothing(alone, config, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "steps_at_once", lambda *_: 50)
    train_seeds(
        parse_config(config(**{"train.micro_batch": 4})), {tmp_path / "1": 1, tmp_path / "0": 0}
    )
    assert_same_run(tmp_path / "0", alone)
    with pytest.raises(AssertionError):
        assert_same_run(tmp_path / "1", alone)


def test_bfloat16_trains_float32_weights(alone, config, tmp_path):
    train(config(**{"train.precision": "bfloat16"}), tmp_path)
    saved = Run.open(tmp_path).restore()
    assert {leaf.dtype for leaf in jax.tree.leaves(saved.last)} == {np.dtype("float32")}
    assert_same_run(tmp_path, alone, 0.1)
    assert saved.best_score != Run.open(alone).restore().best_score
    with pytest.raises(sj.InputError, match="bfloat16"):
        train(config(**{"train.precision": "float16"}), tmp_path / "other")


def test_a_run_without_the_newer_fields_resumes(alone, config, tmp_path):
    folder = shutil.copytree(alone, tmp_path / "run")
    record = json.loads((folder / "run.json").read_text())
    del record["config"]["train"]["precision"], record["config"]["train"]["micro_batch"]
    (folder / "run.json").write_text(json.dumps(record))
    train(config(), folder)
    assert Run.open(folder).saved_step() == 20


def test_a_coordinator_needs_its_numbers(refusal, tmp_path):
    options = ("--config=demo", "--workdir", tmp_path, "--coordinator=127.0.0.1:1")
    assert "--count" in refusal("train", *options)


@pytest.mark.slow
def test_no_device_gathers_the_pool():
    script = """if True:
        import jax, numpy as np, sissr_jax as sj
        from sissr_jax import config, devices
        from sissr_jax.data import patches
        spread = devices.sharded(devices.make_mesh())
        pool = jax.device_put(patches.Pool(np.ones((8, 50, 50, 5)), np.full((8, 2), 50)), spread)
        camera = sj.Camera(np.arange(5), np.ones((5, 3)))
        sample = patches.Sampler(camera, sj.Scenario("ideal"), config.TrainConfig(1, 3, 4))
        program = jax.jit(sample).lower(jax.random.key(0), pool).compile().as_text()
        assert "[2,50,50,5]" in program and "[8,50,50,5]" not in program
    """
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0
