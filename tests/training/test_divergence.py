"""A non-finite step is named, kept and replayed."""

import json
import shlex
import shutil
import traceback

import jax
import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.runs.divergence import read_inputs

CODE = """
import flax.linen as nn
import jax.numpy as jnp

class Clock(nn.Module):
    '''Its first band falls below -100 in the 37th step of a training.'''

    bands: int
    broken: str = ""

    @nn.compact
    def __call__(self, rgb, train):
        steps = self.variable("clock", "steps", lambda: jnp.zeros(()))
        steps.value += train
        spectra = nn.Dense(self.bands)(rgb)
        if self.broken == "output":
            spectra = jnp.log(spectra - 1000)
        if self.broken == "gradient":
            spectra += jnp.sqrt(0 * spectra)
        return spectra.at[..., 0].add(jnp.where(train & (steps.value == 37), -1000, 0))

def logarithm(reference, estimate):
    return jnp.log(estimate + 100)  # The culprit.

def root(reference, estimate):
    return jnp.sqrt(0 * estimate)  # The steep one.

def pole(reference, estimate):
    return 1 / (0 * jnp.abs(estimate))  # The pole.
"""


@pytest.fixture
def code(tmp_path):
    (tmp_path / "mine.py").write_text(CODE)
    return tmp_path / "mine.py"


@pytest.fixture
def diverge(tiny, code, tmp_path):
    def train(loss="mrae", **settings):
        periods = {f"train__{x}_every": 50 for x in ("log", "validate", "checkpoint")}
        settings = periods | {"method": "ssr", "train__steps": 100} | settings
        config = tiny(backbone=f"{code}:Clock", train__loss=loss, **settings)
        with pytest.raises(FloatingPointError) as caught:
            sj.train(config, tmp_path / "run")
        return str(caught.value)

    return train


def traceback_of(call, *arguments, **options):
    with pytest.raises(FloatingPointError) as caught:
        call(*arguments, **options)
    return "".join(traceback.format_exception(caught.value))


def test_the_step_and_the_term_do_not_depend_on_the_dispatch(diverge, code, tmp_path, monkeypatch):
    kept = []
    for count in (1, 50):
        monkeypatch.setattr("sissr_jax.training.trainer.steps_at_once", lambda *_, n=count: n)
        message = diverge(f"mrae+0.1*{code}:logarithm")
        assert "at step 37, where the loss term logarithm is nan." in message
        kept.append(read_inputs(tmp_path / "run"))
    assert kept[0].variables["clock"]["steps"] == 36 and "checkpoint" not in message
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-4), *kept)


def test_the_printed_command_leads_to_the_line_and_tests_a_fix(diverge, code, sissr, tmp_path):
    message = diverge(f"mrae+0.1*{code}:logarithm", train__ema=0.9)
    _, *command = shlex.split(message.split("`")[1])
    assert "The culprit" in traceback_of(sissr, *command)
    assert "--stored-code" in sissr("replay", tmp_path / "run")[2]

    code.write_text(CODE.replace("estimate + 100", "estimate + 2000"))
    status, out, _ = sissr(*command)
    assert status == 0 and "are finite" in out
    assert "run_code" in traceback_of(sj.replay, tmp_path / "run", stored_code=True)


@pytest.mark.parametrize(
    ("loss", "broken", "cause", "line"),
    [
        ("root", "", "the gradient of the loss term root is not finite", "The steep one"),
        ("pole", "", "the loss term pole is inf", "The pole"),
        ("", "output", "the network's output is not finite", "jnp.log(spectra"),
        ("", "gradient", "the gradient inside the network", "jnp.sqrt(0 * spectra"),
    ],
)
def test_each_kind_of_cause_is_told_apart(diverge, code, tmp_path, loss, broken, cause, line):
    message = diverge(f"mrae+{code}:{loss}" if loss else "mrae", options__broken=broken)
    assert f"at step 1, where {cause}" in message
    assert line in traceback_of(sj.replay, tmp_path / "run", stored_code=True)


def test_a_sweep_and_its_report_call_the_run_diverged(sissr, code, ntire, tmp_path):
    config = f"--config=ntire2020:budget=tiny,method=ssr,backbone={code}:Clock"
    grid = f"--grid=train.loss=mrae,mrae+{code}:root", f"--config.data.source={ntire}"
    status, out, err = sissr("sweep", config, *grid, "--workdir", tmp_path / "runs")
    assert (status, out.count("DIVERGED"), out.count("done")) == (1, 1, 1)
    assert "Traceback" not in err
    status, out, _ = sissr("report", tmp_path / "runs")
    assert status == 0 and "diverged at step 1, where the gradient of the loss term root" in out


def test_a_run_that_gets_past_the_step_is_no_longer_diverged(trained, tiny, refusal, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    assert "none to replay" in refusal("replay", folder)
    shutil.rmtree(folder / "checkpoints/20")
    np.savez(folder / "diverged.npz", step=12, cause="the loss term mrae is nan")
    sj.train(tiny(method="ssr"), folder)
    last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    assert not (folder / "diverged.npz").exists() and "halted" not in last
