"""All that earlier releases stored must open, give the same spectra, and resume.

Versions of JAX draw the sensor's noise slightly differently. Training and scores are therefore
compared closely on the noise-free runs, and only roughly on the noisy ones.
"""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import sissr_jax as sj
from sissr_jax.runs.run import Run
from sissr_jax.studies.results import collect

pytestmark = pytest.mark.usefixtures("full_precision")
STORED = Path(__file__).parent / "stored"
METHOD_OF = {"0.1.0": "sissr", "0.2.0": "sissr_plus"}
BACKBONES = ("mst_plus_plus", "fmnet")
NOISY = {release: {"scenario": "real", "method": method} for release, method in METHOD_OF.items()}
NOISE_FREE = {f"{release}/noise_free": {"method": method} for release, method in METHOD_OF.items()}
NOISE_FREE |= {release: {"method": "sissr_plus"} for release in ("0.3.0", "0.4.0")}
OF_BACKBONES = {f"0.3.0/{name}": {"backbone": name} for name in BACKBONES}
RUNS = NOISY | NOISE_FREE | OF_BACKBONES
MODELS = sorted(path.relative_to(STORED).as_posix() for path in STORED.glob("**/models/*.npz"))
QUICK_TO_RESUME = ("0.2.0", "0.3.0", "0.4.0")


def stored_config(**choices):
    spec = ",".join(f"{name}={value}" for name, value in choices.items())
    return sj.load_config(f"demo:budget=tiny,train.patch=8,{spec}", {"data.name": "waves.py:Waves"})


def assert_same_spectra(model, folder, name, tolerance=1e-5):
    with np.load(folder / "spectra.npz") as file:
        np.testing.assert_allclose(model.reconstruct(file["rgb"]), file[name], atol=tolerance)


@pytest.fixture
def copy_of(tmp_path, monkeypatch):
    """Copies a folder's whole release, and takes its prepared data set for the user's."""

    def copy(folder):
        release = Path(folder).parts[0]
        shutil.copytree(STORED / release, tmp_path / release)
        monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / release / "prepared"))
        monkeypatch.chdir(STORED)
        return tmp_path / folder

    return copy


@pytest.mark.parametrize("folder", RUNS)
@pytest.mark.parametrize("name", ["finished", "unfinished"])
def test_a_run_gives_the_same_spectra(folder, name):
    assert_same_spectra(sj.load_model(STORED / folder / name), STORED / folder, name)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_file_gives_the_same_spectra(name):
    path = STORED / name
    assert_same_spectra(sj.load_model(path), path.parents[1], path.stem)


def test_a_run_on_several_cameras_gives_the_same_spectra():
    model = sj.load_model(STORED / "0.4.0/cameras/finished")
    assert model.several_cameras
    assert_same_spectra(model, STORED / "0.4.0/cameras", "finished")


def test_a_runs_copy_of_its_code_gives_the_same_spectra_and_replays_a_divergence():
    folder = STORED / "0.4.0/custom"
    assert_same_spectra(sj.load_model(folder / "finished", stored_code=True), folder, "finished")
    with pytest.raises(FloatingPointError, match="log"):
        sj.replay(folder / "diverged", stored_code=True)


@pytest.mark.parametrize(("photo", "shrink"), [("chart.png", 1), ("white.dng", 10)])
def test_a_calibration_gives_the_same_spectra(photo, shrink):
    path = STORED / "0.4.0/calibrations" / photo
    points = np.array([(20, 20), (160, 20), (300, 20), (20, 220), (300, 220), (240, 120)]) // shrink
    table = sj.extract_photos(path, points=points, calibration=path.with_suffix(".json"))
    with np.load(path.with_name("spectra.npz")) as stored:
        np.testing.assert_allclose(table.mean, stored[path.stem], atol=1e-4)


def test_the_model_that_shipped_with_the_second_release_gives_the_same_spectra():
    folder = STORED / "0.2.0"
    spectra = sj.load_model(folder / "photo.npz").reconstruct(
        np.load(folder / "spectra.npz")["rgb"]
    )
    np.testing.assert_allclose(spectra, np.load(folder / "photo_spectra.npy"), atol=1e-5)


@pytest.mark.parametrize("folder", OF_BACKBONES)
def test_a_backbone_has_the_gradient_that_it_had(folder):
    model = sj.load_model(STORED / folder / "finished")
    rgb = np.load(STORED / folder / "spectra.npz")["rgb"]
    gradient = jax.grad(lambda variables: (model.apply(variables, rgb) ** 2).mean())
    found = flatten_dict(jax.jit(gradient)(model.variables), sep="/")
    expected = dict(np.load(STORED / folder / "gradient.npz"))
    assert found.keys() == expected.keys()
    for path, values in expected.items():
        assert np.abs(found[path] - values).max() <= 1e-4 * np.abs(values).max(), path


@pytest.mark.parametrize("name", [*NOISY, *NOISE_FREE])
def test_results_open_and_are_those_of_the_prepared_set(name, copy_of, tmp_path):
    folder = copy_of(name)
    before = sorted(tmp_path.rglob("*.array_record*"))
    (found,), _ = collect(folder / "finished")
    scores = sj.evaluate(folder / "finished", data="waves.py:Waves", gains=[1])
    assert found.method == RUNS[name]["method"]
    stored = pytest.approx(found.analysis.over_gain[0, 0, 2], 1e-2 if name in NOISY else 1e-3)
    assert scores.per_scene["mrae"][0, 0] == stored
    assert sorted(tmp_path.rglob("*.array_record*")) == before


@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=() if x in QUICK_TO_RESUME else pytest.mark.slow) for x in RUNS],
)
def test_an_unfinished_run_resumes_to_the_weights_that_its_release_reached(name, copy_of):
    folder, tolerance = copy_of(name), 2e-3 if name in NOISY else 5e-4
    sj.train(stored_config(**RUNS[name]), folder / "unfinished")
    resumed, finished = (Run.open(folder / run).restore() for run in ("unfinished", "finished"))
    assert resumed.step == 20
    jax.tree.map(
        lambda *pair: np.testing.assert_allclose(*pair, atol=tolerance), resumed.last, finished.last
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in MODELS if "0.3.0" in name])
def test_a_tiny_training_gives_the_model_that_it_gave_in_the_third_release(name, copy_of):
    path = copy_of(name)
    sj.train(stored_config(method=path.stem), path.with_name("new"))
    model = sj.load_model(path.with_name("new"), checkpoint="last")
    assert_same_spectra(model, path.parents[1], path.stem, tolerance=1e-3)
