import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest

import sissr_jax
from sissr_jax.runs.run import Run
from sissr_jax.studies.analysis import THRESHOLDS, break_even, snr
from sissr_jax.studies.result_files import (
    find_result,
    note_method,
    result_path,
    scored_methods,
    write_result,
)
from sissr_jax.studies.results import Scorer, collect
from sissr_jax.studies.trust import Trusted

STORED = Path(__file__).parents[1] / "stored"
MINE = """
import flax.linen as nn

class Net(nn.Module):
    bands: int

    @nn.compact
    def __call__(self, rgb):
        return nn.Dense(self.bands)(nn.relu(nn.Dense(4)(rgb)))

def ssr_n(apply, camera):
    return apply
"""


@pytest.fixture(scope="module")
def scorer():
    return Scorer()


@pytest.fixture
def run(trained, tmp_path):
    return Run.open(shutil.copytree(trained, tmp_path / "run"))


def test_a_result_is_of_the_method_that_was_asked_for(run, scorer):
    found = scorer.result(run, "ssr_n", measures=["psnr"])
    scores = sissr_jax.evaluate(run.folder, method="ssr_n", measures="mrae,rmse,sam,psnr")
    *usual, psnr = scores.per_scene.values()
    analysis = find_result(run, "ssr_n", "test").analysis
    np.testing.assert_allclose(analysis.over_gain, usual, rtol=1e-4)
    np.testing.assert_allclose(analysis.scores["psnr"], psnr[:, 2], rtol=1e-4)
    np.testing.assert_allclose(analysis.over_threshold[:, 0], analysis.scores["mrae"], 1e-4)
    assert np.nanmean(analysis.error_map) == pytest.approx(analysis.scores["mrae"][0], rel=1e-4)
    assert found.scenes == scores.scenes and found.cost.seconds > 0
    assert find_result(run, "ssr", "test") is find_result(run, "ssr_n", "validation") is None


@pytest.mark.parametrize(
    "other",
    [{"method": "ssr"}, {"step": 10}, {"protocol": "ntire2020"}, {"code": {"method": "ab"}}],
)
def test_a_stale_result_is_computed_anew(run, scorer, other):
    fresh, path = scorer.result(run, "ssr_n"), result_path(run, "ssr_n", "test")
    stale = dataclasses.replace(fresh, origin=fresh.origin._replace(**other))
    write_result(stale)
    result_path(run, stale.method, "test").replace(path)
    assert find_result(run, "ssr_n", "test") is None
    scorer.result(run, "ssr_n")
    assert find_result(run, "ssr_n", "test").origin == fresh.origin


def test_a_method_is_remembered_though_its_result_is_deleted(run):
    note_method(run, "ssr_n")
    assert scored_methods(run) == ["ssr", "ssr_n"]


def test_runs_without_a_result_are_named(run, tmp_path):
    dataclasses.replace(run, config=run.config.changed({"data.hold_out": False})).update()
    with pytest.raises(sissr_jax.InputError, match="run was trained on its validation scenes"):
        collect(tmp_path, "validation")
    shutil.rmtree(run.folder / "checkpoints/20")
    with pytest.raises(sissr_jax.InputError, match="run is unfinished, at step 10 of 20"):
        collect(tmp_path)


@pytest.mark.parametrize(("release", "stresses"), [("0.1.0", 0), ("0.2.0", 6)])
def test_old_results_open_whole_without_cubes_or_code(release, stresses):
    (found,), _ = collect(STORED / release / "finished")
    with np.load(next(found.run.folder.glob("results/*.npz"))) as file:
        for name in file.keys() - {"format_version", "stress"}:
            np.testing.assert_array_equal(getattr(found.analysis, name), file[name])
        assert len(found.analysis.stress) == stresses
        for column, scores in enumerate(found.analysis.stress.values()):
            np.testing.assert_array_equal(scores, file["stress"][..., column])
        np.testing.assert_array_equal(found.per_scene("sam"), file["over_gain"][2, :, 2])


def test_an_old_result_of_a_users_method_is_not_the_built_in_one(tmp_path):
    run = Run.open(shutil.copytree(STORED / "0.2.0/finished", tmp_path / "run"))
    dataclasses.replace(run, config=run.config.changed({"method": "m.py:sissr_plus"})).update()
    assert [result.method for result in collect(tmp_path)[0]] == ["m.py:sissr_plus"]


def test_only_vouched_and_unchanged_code_is_scored(tiny, tmp_path):
    (code := tmp_path / "mine.py").write_text(MINE)
    config = tiny(backbone=f"{code}:Net", method=f"{code}:ssr_n", train__steps=1)
    folder = sissr_jax.train(config, tmp_path / "run").run
    moved = code.rename(tmp_path / "moved.py")
    trusted = Trusted([f"{moved}:Other", f"{moved}:Net"], [f"{moved}:ssr_n"])
    with pytest.raises(sissr_jax.InputError, match="pass it as --method"):
        collect(folder, trusted=Trusted(trusted.backbone))
    moved.write_text(MINE.replace("relu", "tanh"))
    with pytest.raises(sissr_jax.InputError, match=r"code of the backbone .* has changed"):
        collect(folder, trusted=trusted)
    assert not (folder / "results").exists()

    moved.write_text(MINE)
    collect(folder, trusted=trusted)
    moved.unlink()
    (found,), _ = collect(folder)
    assert found.method == f"{code}:ssr_n" and not (folder / "results/ssr_n.npz").exists()
    assert (found.cost.parameters, found.cost.macs) == (4 * 4 + 5 * 31, 256**2 * (12 + 4 * 31))


@pytest.mark.slow
def test_a_challenges_crop_and_the_noise_are_those_of_evaluate(tiny, write_ntire, tmp_path):
    write_ntire(tmp_path / "cubes", train=(1, 2, 3), shape=(260, 262))
    settings = {"data__source": tmp_path / "cubes", "evaluate__protocol": "ntire2022"}
    model = sissr_jax.train(tiny(method="linear", scenario="real", **settings), tmp_path / "run")
    (found,), _ = collect(model.run)
    analysis, gains = found.analysis, [0.1, 0.5, 1, 2, 10]
    *usual, psnr = sissr_jax.evaluate(
        model, gains=gains, exposure=True, measures="mrae,rmse,sam,psnr"
    ).per_scene.values()
    np.testing.assert_allclose(analysis.over_exposure, usual, rtol=1e-4)
    np.testing.assert_allclose(analysis.scores["psnr"], psnr[:, 2], rtol=1e-4)
    stressed = sissr_jax.evaluate(model, stress=True).per_scene["mrae"]
    np.testing.assert_allclose([x[0] for x in analysis.stress.values()], stressed.T, rtol=1e-4)
    assert analysis.error_map.shape == (4, 6)


def test_break_even_is_where_the_invariant_method_stays_ahead():
    plain = np.full(len(THRESHOLDS), 5.0)
    invariant = np.where((THRESHOLDS == 3) | (THRESHOLDS >= 12), 4.0, 6.0)
    invariant[60:] = np.nan
    assert break_even(plain, invariant) == 12
    assert break_even(plain, plain + 1) is None
    assert snr(np.array(12)) == pytest.approx(27.96, abs=0.01)
