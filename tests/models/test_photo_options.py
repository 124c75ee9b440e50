"""`--camera`, `--light`, `--white` and `--interval`, and what the cube records."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sissr_jax as sj
from sissr_jax.files import colour_tables

CASES = Path(__file__).parents[1] / "cases" / "photos"
RAW, CURVES = CASES / "raw_own_camera.dng", CASES / "raw_own_camera.csv"
SPECTRA = colour_tables.reflectances()[190:].reshape(9, 11, 31) * 0.6


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    return sj.load_model()


def rgb_of(path, camera):
    return sj.read_cube(path).data @ np.asarray(camera.response)


def test_white_takes_out_the_cast_and_the_exposure(sissr, model):
    rgb = np.full((12, 20, 3), 0.18)
    rgb[:, 10:] = 0.5, 0.3, 0.1
    photo = np.float32(rgb * [0.9, 0.5, 0.2])
    photo[5, 5], photo[6, 6] = 0.99, np.nan
    np.save("a.npy", photo)
    status, out, _ = sissr("reconstruct", "a.npy", "-o", "a.h5", "--white", "5,6,8,0.18")
    assert status == 0 and "absolute reflectance" in out
    np.testing.assert_allclose(rgb_of("a.h5", model.camera)[:4], rgb[:4], atol=1e-4)
    done = sj.reconstruct_photo("a.npy", "b.h5", model, white=(4, 4, 8))
    np.testing.assert_allclose(rgb_of("b.h5", model.camera)[0, 0], 1, atol=1e-4)
    assert done.notes["calibration"].startswith("absolute") and done.misfit.unknown == 1


@pytest.mark.parametrize(
    ("white", "cause"),
    [
        ("5,5,6", "clipped"),
        ("15,5,6", "black"),
        ("25,5,6", "black"),
        ("38,5,6", "inside"),
        ("35,-1,1", "inside"),
        ("35,5", "SIZE"),
        ("35,5,0", "SIZE"),
        ("35,nan,4", "SIZE"),
        ("35,5,4,18", "0.18"),
    ],
)
def test_a_patch_that_cannot_be_a_white_is_refused(refusal, white, cause):
    levels = np.uint8([[[255, 240, 240], [3, 2, 3], [200, 150, 0], [200, 200, 200]]])
    Image.fromarray(levels.repeat(10, 0).repeat(10, 1)).save("a.png")
    assert cause in refusal("reconstruct", "a.png", "-o", "a.hdr", f"--white={white}")
    assert list(Path().iterdir()) == [Path("a.png")]


def test_a_model_for_one_camera_takes_no_other_and_has_no_interval(refusal, sissr, trained):
    for name in ("a.npy", "b.npy"):
        np.save(name, np.full((4, 4, 3), 0.5))
    for option in ("--camera=nikon5100", "--light=A"):
        said = refusal("reconstruct", "a.npy", "-o", "a.h5", "--model", trained, option)
        assert "Leave out" in said
    status, _, err = sissr("reconstruct", "a.npy", "b.npy", "-o", "c", "--model", trained, option)
    assert status == 1 and err.count("Leave out") == 1 and "2 of 2" in err


def test_only_formats_that_can_be_written_are_offered(refusal):
    said = refusal("reconstruct", "a.png", "-o", "cubes", "--format", "nc")
    assert "hdr" in said and "nc" not in said.partition("Choose")[2]
