"""All that earlier releases stored must open, give the same spectra, and resume.

Another version of JAX draws a few noisy pixels otherwise, hence the looser tolerances.
"""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.files.runs import Run
from sissr_jax.studies.results import collect

STORED = Path(__file__).parent / "stored"
METHOD_OF = {"0.1.0": "sissr", "0.2.0": "sissr_plus"}
MODELS = sorted(path.stem for path in STORED.glob("0.2.0/models/*.npz"))
each_release = pytest.mark.parametrize("release", METHOD_OF)


def stored_config(method, **settings):
    spec = f"demo:budget=tiny,scenario=real,train.patch=8,method={method}"
    return sj.load_config(spec, {"data.name": "waves.py:Waves"} | settings)


def assert_same_spectra(model, release, name):
    with np.load(STORED / release / "spectra.npz") as file:
        np.testing.assert_allclose(model.reconstruct(file["rgb"]), file[name], atol=1e-5)


@pytest.fixture
def copy_of(tmp_path, monkeypatch):
    """Copies a release's folder, and takes its prepared data set for the user's."""

    def copy(release):
        folder = shutil.copytree(STORED / release, tmp_path / release)
        monkeypatch.setenv("TFDS_DATA_DIR", str(folder / "prepared"))
        monkeypatch.chdir(STORED)
        return folder

    return copy


@each_release
@pytest.mark.parametrize("name", ["finished", "unfinished"])
def test_a_run_gives_the_same_spectra(release, name):
    assert_same_spectra(sj.load_model(STORED / release / name), release, name)


@pytest.mark.parametrize("method", MODELS)
def test_a_model_file_gives_the_same_spectra(method):
    assert_same_spectra(sj.load_model(STORED / f"0.2.0/models/{method}.npz"), "0.2.0", method)


def test_the_model_that_shipped_with_the_second_release_gives_the_same_spectra():
    folder = STORED / "0.2.0"
    spectra = sj.load_model(folder / "photo.npz").reconstruct(
        np.load(folder / "spectra.npz")["rgb"]
    )
    np.testing.assert_allclose(spectra, np.load(folder / "photo_spectra.npy"), atol=1e-5)


@each_release
def test_results_open_and_are_those_of_the_prepared_set(release, copy_of):
    folder = copy_of(release)
    before = sorted(folder.rglob("*.array_record*"))
    (found,), _ = collect(folder / "finished")
    scores = sj.evaluate(folder / "finished", data="waves.py:Waves", gains=[1])
    assert found.method == METHOD_OF[release]
    assert scores.per_scene["mrae"][0, 0] == pytest.approx(found.analysis.over_gain[0, 0, 2], 1e-2)
    assert sorted(folder.rglob("*.array_record*")) == before


@pytest.mark.parametrize("release", [pytest.param("0.1.0", marks=pytest.mark.slow), "0.2.0"])
def test_an_unfinished_run_resumes_to_the_weights_that_its_release_reached(release, copy_of):
    folder = copy_of(release)
    sj.train(stored_config(METHOD_OF[release]), folder / "unfinished")
    resumed, finished = (Run.open(folder / name).restore() for name in ("unfinished", "finished"))
    assert resumed.step == 20
    jax.tree.map(
        lambda *pair: np.testing.assert_allclose(*pair, atol=2e-3), resumed.last, finished.last
    )


@pytest.mark.slow
@pytest.mark.skipif(
    jax.__version_info__[:2] != (0, 10),
    reason="JAX 0.10 trained the stored models; with 0.12, their own release does not repeat them",
)
@pytest.mark.parametrize("method", MODELS)
def test_a_tiny_training_gives_the_model_that_it_gave_in_the_last_release(method, copy_of):
    folder = copy_of("0.2.0")
    sj.train(stored_config({"sissr_plus": "sissr_plus_even"}.get(method, method)), folder / "new")
    model = sj.load_model(folder / "new", checkpoint="last")
    with np.load(STORED / "0.2.0/spectra.npz") as file:
        same = np.abs(model.reconstruct(file["rgb"]) - file[method]).max(axis=(0, 1)) < 5e-3
    # A regression picks a ridge for each band, and rounding decides between those that tie.
    assert same.mean() >= (0.7 if method in ("linear", "root_polynomial") else 1)
