"""Archives for the NTIRE challenges."""

import io
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from PIL import Image

import sissr_jax as sj
from sissr_jax.physics.bands import VISIBLE

LEVELS = np.random.default_rng(0).integers(0, 256, (259, 262, 3), np.uint8)
MIXING = np.random.default_rng(1).uniform(-0.5, 1.5, (3, 31)).astype("f4")
EXPECTED = LEVELS / 255 @ MIXING


class Mixing(sj.methods.Method):
    def predict(self, variables, rgb, camera, level=None, key=None):
        return sj.Prediction(rgb @ MIXING), variables


@pytest.fixture
def model(camera, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("ARAD_1K_0951.png", "ARAD_HS_0451_clean.png", "ARAD_HS_0451_RealWorld.jpg"):
        Image.fromarray(LEVELS).save(name)
    return sj.Model(Mixing(), None, camera)


def only_file(archive, name):
    with zipfile.ZipFile(archive) as entry:
        assert entry.namelist() == [name]
        return entry.read(name)


def test_2022_takes_the_clipped_centre_as_hdf5(model):
    sj.write_submission(["ARAD_1K_0951.png"], "entry.zip", model, "ntire2022")
    content = only_file("entry.zip", "ARAD_1K_0951_crop.mat")
    assert content.startswith(b"MATLAB 7.3")
    with h5py.File(io.BytesIO(content)) as file:
        assert set(file) == {"cube", "bands", "norm_factor"} and file["cube"].shape == (31, 6, 3)
        centre = EXPECTED[128:-128, 128:-128]
        assert centre.min() < 0 and centre.max() > 1
        np.testing.assert_allclose(file["cube"][:].T, centre.clip(0, 1), atol=1e-6)
        np.testing.assert_array_equal(file["bands"][:].ravel(), VISIBLE)


def test_2020_takes_whole_cubes_under_the_scenes_name(model):
    sj.write_submission(["ARAD_HS_0451_clean.png"], "entry.zip", model, "ntire2020")
    content = only_file("entry.zip", "ARAD_HS_0451.mat")
    np.testing.assert_allclose(scipy.io.loadmat(io.BytesIO(content))["cube"], EXPECTED, atol=1e-6)


def test_a_failure_leaves_the_old_archive(model, monkeypatch):
    Path("entry.zip").write_text("old")
    Path("bad.jpg").write_text("")
    Image.new("RGB", (256, 300)).save("small.png")
    before = {path: path.read_bytes() for path in Path().iterdir()}

    def refuses(cause, images, challenge="ntire2022", output="entry.zip", force=True):
        with pytest.raises(sj.InputError, match=cause):
            sj.write_submission(images, output, model, challenge, force=force)

    refuses("bad.jpg", ["ARAD_1K_0951.png", "bad.jpg"])
    refuses("too small", ["small.png"])
    refuses("once", sorted(Path().glob("ARAD_HS*")), "ntire2020")
    refuses("--force", ["ARAD_1K_0951.png"], force=False)
    refuses("zip", ["ARAD_1K_0951.png"], output="entry.mat")
    monkeypatch.setattr("sissr_jax.photos.submission.MAX_BYTES", 1000)
    refuses("limit", ["ARAD_1K_0951.png"])
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.usefixtures("model")
def test_the_command_writes_an_entry_of_a_runs_ensemble(sissr, refusal, trained):
    Image.fromarray(LEVELS[:8, :8]).save("a_clean.png")
    command = ("reconstruct", "a_clean.png", "--model", trained, "--submission=ntire2020", "-o")
    assert sissr(*command, "entry.zip", "--self-ensemble")[0] == 0
    cube = scipy.io.loadmat(io.BytesIO(only_file("entry.zip", "a.mat")))["cube"]
    expected = sj.load_model(trained, self_ensemble=True).reconstruct(LEVELS[:8, :8] / 255)
    np.testing.assert_allclose(cube, expected, atol=1e-6)
    assert "--white" in refusal(*command, "other.zip", "--white=1,1,1")
