import json
import os
import shutil
import subprocess
import sys
import warnings

import numpy as np
import pytest

import sissr_jax
from sissr_jax.cli.compile_cache import keeping_compiled_programs
from sissr_jax.files.owned import LEDGER
from sissr_jax.runs.run import Run
from sissr_jax.studies.results import Scorer

CUBE = np.random.default_rng(0).uniform(0.1, 0.9, (8, 9, 31))


def test_version(sissr, capsys):
    with pytest.raises(SystemExit, match="0"):
        sissr("--version")
    assert capsys.readouterr().out == f"sissr {sissr_jax.__version__}\n"


@pytest.mark.parametrize("command", ["train --config=demo --workdir", "demo --workdir", "study -o"])
def test_a_url_does_not_become_a_folder(refusal, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    assert "gs://bucket/run is a URL" in refusal(*command.split(), "gs://bucket/run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command",
    [
        "compare maps.npz maps.npz -o .",
        "view maps.npz -o link.html",
        "study --spectra study.csv -o .",
        "export . --notice study.csv -o study.csv",
    ],
)
def test_force_does_not_replace_an_input(refusal, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    np.savez("maps.npz", cube=CUBE)
    (tmp_path / "link.html").symlink_to("maps.npz")
    (tmp_path / "study.csv").touch()
    assert "is the input" in refusal(*command.split(), "--force")


@pytest.mark.parametrize("name", ["demo.png", "grace_hopper.img"])
def test_the_demo_keeps_a_users_file(refusal, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert name in refusal("demo", "--workdir", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_compare_tells_of_scale_and_leaves_out_what_the_reference_lacks(sissr, tmp_path):
    holed = CUBE.copy()
    holed[0, 0], holed[1, 8, 4] = np.nan, np.inf
    np.save(floats := tmp_path / "floats.npy", holed)
    np.save(counts := tmp_path / "counts.npy", (65535 * CUBE).astype(np.uint16))
    assert "6.55e+04 times" in sissr("compare", floats, counts)[2]
    _, out, err = sissr("compare", floats, floats, "--json")
    scores = json.loads(out)
    assert scores["mrae"] == {"value": 0, "unit": "%", "left_out": 32}
    assert None not in [score["value"] for score in scores.values()]
    assert scores["sam"]["value"] < 1e-3 and "scale" not in err


@pytest.mark.slow
def test_a_report_replaces_only_its_own_files_and_mends_results(sissr, refusal, trained, tmp_path):
    run = Run.open(shutil.copytree(trained, tmp_path / "run"))
    report, stored = run.folder / "report", run.folder / "results/ssr.npz"
    assert sissr("report", run.folder)[0] == 0
    ledger, whole = (report / LEDGER).read_bytes(), Scorer().result(run, "ssr").analysis.over_gain
    for name in ("gain.png", "scores.csv", "table_2.csv", "table_2.tex", "report.html"):
        own = (report / name).read_bytes()
        (report / name).write_bytes(own + b"mine")
        assert name in refusal("report", run.folder)
        (report / name).write_bytes(own)
    stored.write_bytes(stored.read_bytes()[:999])
    assert sissr("report", run.folder)[0] == 0
    (report / LEDGER).unlink()  # As 0.2.0 left it.
    assert "--force" in refusal("report", run.folder)
    assert sissr("report", run.folder, "--force")[0] == 0
    assert json.loads((report / LEDGER).read_bytes()).keys() == json.loads(ledger).keys()
    np.testing.assert_array_equal(Scorer().result(run, "ssr").analysis.over_gain, whole)


@pytest.mark.slow
@pytest.mark.parametrize("place", ["prepared", "run/checkpoints"])
def test_a_training_on_a_full_disk_ends_with_one_line(ntire, trained, tmp_path, place):
    command = [sys.executable, "-m", "sissr_jax", "train", "--config=ntire2020:budget=tiny"]
    command += [f"--config.data.source={ntire}", "--workdir", tmp_path / "run"]
    # Under the limit, Python would leave truncated bytecode for all later processes.
    env = {"JAX_ENABLE_COMPILATION_CACHE": "false", "PYTHONDONTWRITEBYTECODE": "1"}
    if place == "prepared":
        env["TFDS_DATA_DIR"] = str(tmp_path / place)
    limited = ["bash", "-c", 'ulimit -f 8 && exec "$@"', "bash", *command]
    done = subprocess.run(limited, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert done.stderr.splitlines()[-1].startswith(f"sissr: Cannot write {tmp_path / place}")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path)})
    return tmp_path / "sissr/compiled"


def test_the_cache_is_private_and_drops_cut_entries(cache):
    with keeping_compiled_programs():
        for name in ("jit_f-1-cache", "jit_f-1-atime", "g-2-cache", "h-3-cache", "h-3-atime"):
            (cache / name).touch()
        warnings.warn(
            "Error reading persistent compilation cache entry for 'jit_f': x", stacklevel=1
        )
    assert cache.stat().st_mode & 0o777 == 0o700
    assert sorted(path.name for path in cache.iterdir()) == ["h-3-atime", "h-3-cache"]


def test_a_cache_that_others_can_write_is_not_used(cache):
    cache.mkdir(parents=True)
    cache.chmod(0o775)
    with keeping_compiled_programs():
        assert "JAX_COMPILATION_CACHE_DIR" not in os.environ
