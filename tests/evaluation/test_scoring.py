"""The scoring engine, against the pure sweeps and against numpy."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.evaluation.reopening import reopen
from sissr_jax.physics.bands import VISIBLE
from sissr_jax.studies.results import collect

GAINS = [0.25, 1, 3, 1, 0.5]
SIZES = {"train/a": 12, "train/b": 12, "validation/c": 12}
SIZES |= {"test/d": 10, "test/e": 10, "test/f": 10, "test/g": 14, "test/h": 10}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A linear regression in the noisy scenario, with test scenes of two sizes."""
    folder = tmp_path_factory.mktemp("scoring")
    for seed, (name, side) in enumerate(SIZES.items()):
        spectra = np.random.default_rng(seed).uniform(0.05, 0.6, (side, side + 2, 31))
        sj.write_cube(folder / "cubes" / f"{name}.npz", sj.Cube(spectra, VISIBLE))
    spec = "folder:budget=tiny,method=linear,scenario=real"
    return sj.train(sj.load_config(spec, {"data.source": folder / "cubes"}), folder / "run")


@pytest.mark.parametrize("pixels_at_once", [1, 400, 2**19])
@pytest.mark.parametrize("exposure", [False, True])
def test_scores_are_those_of_the_pure_sweeps(model, exposure, pixels_at_once):
    settings = {"evaluate.pixels_at_once": pixels_at_once}
    found = sj.evaluate(model, gains=GAINS, exposure=exposure, settings=settings).per_scene
    data = reopen(model)
    options = {"conditions": sj.measures.Conditions(floor=data.floor)}
    for index in (2, 3):
        cube, key = data.split("test")[index].spectra, data.noise_key(index)
        if exposure:
            inputs = key, model.apply, model.variables, cube, model.camera, data.scenario
            expected = sj.exposure_sweep(*inputs, GAINS, **options)
        else:
            rgb = sj.simulate(key, cube, model.camera, data.scenario)
            expected = sj.gain_sweep(model.apply, model.variables, rgb, cube, GAINS, **options)
        for name, values in expected.items():
            np.testing.assert_allclose(found[name][index], values, rtol=1e-4)


def test_scenes_on_several_devices_get_the_same_analysis(model, tmp_path):
    one, two = (shutil.copytree(model.run, tmp_path / name) for name in ("one", "two"))
    flags = os.environ.get("XLA_FLAGS", "") + " --xla_force_host_platform_device_count=2"
    script = """if True:
        import sys, pathlib, jax
        from sissr_jax.studies.results import collect
        assert jax.device_count() == 2
        collect(pathlib.Path(sys.argv[1]))
    """
    subprocess.run(
        [sys.executable, "-c", script, two], env=os.environ | {"XLA_FLAGS": flags}, check=True
    )
    collect(one)
    expected, found = (np.load(run / "results/linear.npz") for run in (one, two))
    assert {"stress/lamp", "over_exposure", "over_threshold", "estimates"} < set(expected)
    assert found["closeup/scene"] == expected["closeup/scene"]
    for name in expected.keys() - {"header", "closeup/scene"}:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, err_msg=name)


def test_tables_of_any_length_are_scored_without_their_padding(tmp_path):
    shipped, tables = sj.load_model(), {}
    for name, count in {"a": 1, "b": 4097}.items():
        start, end = np.random.default_rng(count).uniform(0, 0.9, (2, count, 1))
        tables[name] = np.round(start + (end - start) * np.linspace(0, 1, 31) ** 3, 5)
        np.savetxt(tmp_path / f"{name}.csv", np.vstack([VISIBLE, tables[name]]), "%g", ",")
    found = sj.evaluate(shipped, source=tmp_path, split="all", measures="mrae,rmse").per_scene
    for index, truth in enumerate(tables.values()):
        spectra, low, high = map(np.asarray, shipped.predict(truth @ shipped.camera.response))
        counts = truth >= 1e-3
        expected = {
            "mrae": 100 * np.mean(np.abs(spectra - truth)[counts] / truth[counts]),
            "rmse": np.sqrt(np.mean((spectra - truth) ** 2)),
            "cover": np.mean(((low <= truth) & (truth <= high))[counts]),
            "width": np.mean(np.log((high + 0.003) / (low + 0.003))),
        }
        assert {name: x[index, 0] for name, x in found.items()} == pytest.approx(expected, 1e-3)
