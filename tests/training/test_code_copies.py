"""A run keeps its custom code, and executes that copy only when asked to."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.config import Config
from sissr_jax.registry import lookup
from sissr_jax.runs.code_copies import keep_code, stored_text
from sissr_jax.user_code import code_digest

NET = """
import os
import flax.linen as nn

ran = open(os.environ["SISSR_TEST_TRACE"], "a").write(__file__ + "\\n")

class Net(nn.Module):
    bands: int

    @nn.compact
    def __call__(self, rgb):
        from sissr_test_blocks import activation

        return nn.Dense(self.bands)(activation(nn.Dense(4)(rgb)))
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_earlier_runs_get_new_measures_from_their_own_code(tiny, sissr, tmp_path, monkeypatch):
    monkeypatch.setenv("SISSR_TEST_TRACE", str(trace := tmp_path / "trace"))
    monkeypatch.setattr("sissr_jax.reports.page.pictures", lambda *_: [])
    net, expected = f"{tmp_path}/net.py:Net", {}
    for function in ("relu", "sigmoid"):
        blocks = f"from jax.nn import {function} as activation"
        write(tmp_path, {"net.py": NET, "sissr_test_blocks.py": blocks})
        model = sj.train(tiny(backbone=net), tmp_path / "runs" / function)
        expected[function] = sj.evaluate(model, measures="ergas", gains=[1])["ergas"]
    assert expected["relu"] != pytest.approx(expected["sigmoid"], rel=0.01)

    _, out, _ = sissr("report", tmp_path / "runs", "--measures=ergas", f"--backbone={net}")
    assert "Left out: relu" in out and "--stored-code" in out
    assert "--stored-code" in sissr("evaluate", tmp_path / "runs/relu")[2]
    assert "run_code" not in trace.read_text()

    rows = sj.report(tmp_path / "runs", measures="ergas", stored_code=True).rows
    assert {x.runs[0].name: x.scores["ergas"].mean for x in rows} == pytest.approx(expected, 1e-4)
    (tmp_path / "net.py").unlink()
    for function, score in expected.items():
        run = shutil.move(tmp_path / "runs" / function, tmp_path / f"{function}+moved")
        out = json.loads(sissr("evaluate", run, "--stored-code", "--measures=ergas", "--json")[1])
        assert out["results"][2]["ergas"] == pytest.approx(score, 1e-4) and not out["caveats"]

    sj.export_model(run, tmp_path / "model.npz")
    assert b"nn.Dense" not in (tmp_path / "model.npz").read_bytes()
    with pytest.raises(sj.InputError, match="A model file has no copy"):
        sj.load_model(tmp_path / "model.npz", stored_code=True)


def test_a_copy_has_the_package_and_every_term_but_nothing_else(tmp_path):
    files = {"nets/net.py": "from ..layers import f", "layers.py": "f = 1", "secret.py": ""}
    write(tmp_path / "sissr_test_kept", files | {"__init__.py": "", "nets/__init__.py": ""})
    write(tmp_path, {f"{x}/loss.py": f"def f(a, b, c=0): return {x} * a + c" for x in "12"})
    loss = f"mrae+2*{tmp_path}/1/loss.py:f(c=1)+1e-7*{tmp_path}/2/loss.py:f"
    config = Config().changed({"backbone": f"{tmp_path}/sissr_test_kept/nets/net.py:f"})
    config = config.changed({"train.loss": loss})
    keep_code(run := tmp_path / "run", config)
    digest = code_digest(config.backbone)
    for folder in ("sissr_test_kept", "1", "2"):
        shutil.rmtree(tmp_path / folder)
    copy = stored_text(run, config, "backbone")
    assert (lookup("backbone", copy, {}), code_digest(copy)) == (1, digest)
    assert sj.losses.get(stored_text(run, config, "train.loss"))(1.0 * np.ones(3), np.ones(3)) == (
        pytest.approx(4)
    )
    assert not list(run.rglob("secret.py"))


@pytest.mark.parametrize(
    ("file", "text"),
    [("blocks.py", "f = 2"), ("blocks.py", None), ("net.py", "def"), ("entry.txt", "")],
)
def test_a_damaged_copy_is_refused_before_it_runs(tmp_path, file, text):
    write(tmp_path, {"net.py": "from blocks import f", "blocks.py": "f = 1"})
    config = Config().changed({"backbone": f"{tmp_path}/net.py:f"})
    keep_code(run := tmp_path / "run", config)
    (path := run / "run_code/backbone" / file).unlink()
    if text is not None:
        path.write_text(text)
    with pytest.raises(sj.InputError, match="damaged or has been edited"):
        stored_text(run, config, "backbone")


def test_a_run_of_an_earlier_release_gets_its_copy_when_it_is_repeated(tmp_path, monkeypatch):
    stored = Path(__file__).parents[1] / "stored"
    shutil.copytree(stored / "0.3.0", tmp_path / "old")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "old/prepared"))
    monkeypatch.chdir(stored)
    run = tmp_path / "old/finished"
    with pytest.raises(sj.InputError, match="has no copy of its data"):
        sj.evaluate(run, stored_code=True)
    settings = {"data.name": "waves.py:Waves"}
    sj.train(sj.load_config("demo:budget=tiny,train.patch=8,method=sissr_plus", settings), run)
    expected = sj.evaluate(run, data="waves.py:Waves", gains=[1])["mrae"]
    monkeypatch.chdir(tmp_path)
    assert sj.evaluate(run, stored_code=True, gains=[1])["mrae"] == expected
