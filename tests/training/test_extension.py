"""Changing `train.steps` loses nothing, wherever the process is stopped."""

import itertools
import json
import os
import shutil
import signal

import jax
import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.data.pool import PoolStream
from sissr_jax.runs.run import Run
from sissr_jax.studies.results import collect
from sissr_jax.training.starting import create_or_resume


def contents(folder):
    """Returns the bytes of all that a training and its scoring have made."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    files = {path.relative_to(folder): path.read_bytes() for path in paths}
    skipped = ("run_backups", "run.json", "run_backup.json", ".lock")
    return {path: data for path, data in files.items() if path.parts[0] not in skipped}


def assert_same_checkpoint(folder, other):
    jax.tree.map(np.testing.assert_array_equal, *(Run.open(f).restore() for f in (folder, other)))


def stop_at(last, patch):
    """Sends SIGTERM to a training during its step number `last`."""

    def at(stream, step, at=PoolStream.at):
        if step == last - 1:
            signal.raise_signal(signal.SIGTERM)
        return at(stream, step)

    patch.setattr(PoolStream, "at", at)
    patch.setattr("sissr_jax.training.trainer.steps_at_once", lambda *_: 1)


@pytest.fixture(scope="module")
def scored(trained, tmp_path_factory):
    """A finished run of 20 steps, with its results."""
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("scored") / "run")
    collect(folder)
    return folder


@pytest.fixture(scope="module")
def mistyped(scored, tiny, tmp_path_factory):
    """That run after an extension to 200,000 steps, stopped three checkpoints later."""
    folder = shutil.copytree(scored, tmp_path_factory.mktemp("mistyped") / "run")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        stop_at(43, patch)
        sj.train(tiny(method="ssr", train__steps=200_000), folder)
    return folder


@pytest.fixture
def train(sissr, ntire):
    def run(folder, *options):
        config = "--config=ntire2020:budget=tiny,method=ssr", f"--config.data.source={ntire}"
        return sissr("train", *config, "--workdir", folder, *options)

    return run


def test_the_first_command_brings_back_the_finished_run(scored, mistyped, train, tmp_path):
    folder = shutil.copytree(mistyped, tmp_path / "run")
    assert Run.open(folder).saved_step() == 43
    assert contents(folder / "run_backups/20") == contents(scored)
    assert not sj.load_model(folder / "run_backups/20").caveats

    status, _, err = train(folder)
    assert status == 0 and "run_backups/200000" in err
    assert contents(folder) == contents(scored)
    assert (Run.open(folder).extended_at, sj.load_model(folder).caveats) == ([], ())
    assert contents(folder / "run_backups/200000") == contents(mistyped)
    results, left_out = collect(folder)
    assert ([result.origin.step for result in results], left_out) == ([20], {})


def test_a_corrected_extension_is_the_one_without_the_typo(scored, mistyped, train, tmp_path):
    direct, corrected = (shutil.copytree(x, tmp_path / x.parent.name) for x in (scored, mistyped))
    for folder in (direct, corrected):
        assert train(folder, "--config.train.steps=25")[0] == 0
        assert (Run.open(folder).saved_step(), Run.open(folder).extended_at) == (25, [20])
    assert_same_checkpoint(direct, corrected)
    lines = (corrected / "metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in lines] == [5, 10, 15, 20, 25]

    assert [result.origin.step for result in collect(direct)[0]] == [25]
    extended = contents(direct)
    assert train(direct)[0] == 0 and contents(direct) == contents(scored)
    assert train(direct, "--config.train.steps=25")[0] == 0 and contents(direct) == extended


def test_an_extension_without_a_backup_can_be_shortened(mistyped, train, tmp_path):
    folder = shutil.copytree(mistyped, tmp_path / "run")
    shutil.rmtree(folder / "run_backups")
    assert "train.steps was 200000" in train(folder, "--config.train.steps=43")[2]
    assert train(folder, "--config.train.steps=45")[0] == 0
    assert (Run.open(folder).saved_step(), Run.open(folder).extended_at) == (45, [20, 43])


def test_a_sweep_gets_its_runs_and_results_back(scored, ntire, tmp_path, monkeypatch):
    folder = shutil.copytree(scored, tmp_path / "unet-ssr-ideal-seed0")
    settings = {"budget": "tiny", "method": "ssr", "data.source": ntire}
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        stop_at(22, patch)
        sj.sweep("ntire2020", tmp_path, settings | {"train.steps": 200_000}, grid=[{}])
    (outcome,) = sj.sweep("ntire2020", tmp_path, settings, grid=[{}])
    assert outcome.error is None and contents(folder) == contents(scored)


class Killed(BaseException):
    pass


def with_steps(folder, steps):
    run = Run.open(folder)
    return Run(folder, run.config.changed({"train.steps": steps}), run.camera, run.data_digest)


def claim_until_killed(folder, steps, operations):
    """Tells whether the claim ended within so many changes to the file system. No more happen."""
    left = itertools.count(operations, -1)

    def mortal(function):
        def call(*args, **kwargs):
            if next(left) <= 0:
                raise Killed
            return function(*args, **kwargs)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("mkdir", "rename", "replace", "rmdir", "unlink"):
            patch.setattr(os, name, mortal(getattr(os, name)))
        patch.setattr(shutil, "copyfile", mortal(shutil.copyfile))
        try:
            create_or_resume(with_steps(folder, steps))
        except Killed:
            return False
    return True


@pytest.mark.parametrize(("history", "steps"), [([], 40), ([40], 20), ([40], 30), ([40, 20], 40)])
def test_a_kill_at_any_point_of_a_change_loses_nothing(trained, tmp_path, history, steps):
    def finish(folder, steps):
        for name in (f"checkpoints/{steps}/weights", "results/ssr.npz", "metrics.jsonl"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(str(steps))
        return contents(folder)

    start = tmp_path / "start"
    finished = {20: finish(start, 20)}
    shutil.copy(trained / "run.json", start)
    for earlier in history:
        create_or_resume(with_steps(start, earlier))
        finished[earlier] = finish(start, earlier)

    for operations in itertools.count():
        folder = shutil.copytree(start, tmp_path / str(operations))
        has_ended = claim_until_killed(folder, steps, operations)
        run = Run.open(folder)
        assert run.saved_step() == run.final_step or run.final_step not in finished
        for own, files in finished.items():
            create_or_resume(with_steps(folder, own))
            assert contents(folder) == files
        if has_ended:
            break
