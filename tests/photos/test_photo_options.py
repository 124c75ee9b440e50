"""`--camera`, `--light`, `--white` and `--interval`, and what the cube records."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import sissr_jax as sj
from sissr_jax import colour_tables
from sissr_jax.backbones.counting import multiply_accumulates
from sissr_jax.photos.inputs import read_shot
from sissr_jax.photos.intervals import find_interval
from sissr_jax.physics.bands import VISIBLE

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
        assert "Remove --" in said
    status, _, err = sissr("reconstruct", "a.npy", "b.npy", "-o", "c", "--model", trained, option)
    assert status == 1 and err.count("Remove --") == 1 and "2 of 2" in err


def test_only_formats_that_can_be_written_are_offered(refusal):
    said = refusal("reconstruct", "a.png", "-o", "cubes", "--format", "nc")
    assert "hdr" in said and "nc" not in said.partition("Choose")[2]


@pytest.mark.parametrize("display", [(), ("--display",)])
def test_a_picture_under_a_lamp_comes_back(sissr, model, display):
    lamp, pale = model.camera.under("A"), 0.1 + SPECTRA  # These are inside sRGB.
    expected = model.reconstruct(pale @ lamp.response, lamp)
    sj.write_cube("scene.npz", sj.Cube(pale, VISIBLE))
    assert sissr("simulate", "scene.npz", "-o", "a.png", "--camera=srgb:A", *display)[0] == 0

    def comes_back(*options):
        assert sissr("reconstruct", "a.png", "-o", "a.h5", "--force", *options)[0] == 0
        return np.mean(np.abs(sj.read_cube("a.h5").data - expected) / expected) < 0.01

    assert comes_back("--light=A") and comes_back("--camera=srgb:A")
    assert not comes_back("--light=D65")
    assert comes_back() != bool(display)  # A picture for display does not record its light.


def test_a_linear_image_of_a_camera_gives_what_the_model_does(model):
    camera = sj.load_camera("nikon5100").under("FL11")
    rgb = np.float32(SPECTRA @ camera.response)
    np.save("a.npy", rgb)
    done = sj.reconstruct_photo("a.npy", "a.h5", camera="nikon5100", light="FL11")
    np.testing.assert_allclose(sj.read_cube("a.h5").data, model.reconstruct(rgb, camera), atol=1e-5)
    assert done.misfit.residual < 1e-4


def test_raw_is_balanced_as_shot_unless_the_light_is_known(model):
    plain = sj.read_photo(RAW, "linear").rgb
    as_shot = sj.read_photo(RAW, "camera:as-shot").rgb
    np.testing.assert_array_equal(read_shot(model, RAW, CURVES).photo.rgb, as_shot)

    curves = np.asarray(sj.load_camera(CURVES, balance=False).response)
    white = (560 / VISIBLE) ** 5 / np.expm1(1.4388e7 / (VISIBLE * 3000)) @ curves
    found = read_shot(model, RAW, CURVES, 3000).photo.rgb
    np.testing.assert_allclose(found, plain * white.max() / white, rtol=2e-3)

    np.savetxt("peaks.csv", np.c_[VISIBLE, curves / curves.max(axis=0)], delimiter=",")
    np.testing.assert_array_equal(read_shot(model, RAW, "peaks.csv", 3000).photo.rgb, as_shot)


def test_a_finished_picture_is_no_cameras_signal(sissr, refusal):
    Image.new("RGB", (4, 4), "teal").save("a.jpg")
    for photo in ("a.jpg", CASES / "heic_p3.heic"):
        assert "--camera is for raw" in refusal(
            "reconstruct", photo, "-o", "a.h5", "--camera=nikon5100"
        )
    assert "--light" in refusal(
        "reconstruct", "a.jpg", "-o", "a.h5", "--camera=srgb:A", "--light=A"
    )
    assert sissr("reconstruct", "a.jpg", "-o", "a.h5", "--camera=nikon5100", "--linear")[0] == 0


@pytest.mark.parametrize("name", ["cube.hdr", "cube.mat"])
def test_the_cube_and_its_bounds_record_what_was_assumed(sissr, tmp_path, name):
    np.savetxt("lamp.csv", np.c_[VISIBLE, np.sqrt(VISIBLE)], delimiter=",")
    options = ["--camera", CURVES, "--light", tmp_path / "lamp.csv", "--interval"]
    status, out, _ = sissr("reconstruct", RAW, "-o", name, *options)
    assert status == 0 and "cube_low" in out
    cube = sj.read_cube(name)
    low, high = (bound.loaded() for bound in find_interval(Path(name), cube))
    assert (low.data <= cube.data).all() and (cube.data <= high.data).all()
    assert (high.data > 1.05 * low.data).mean() > 0.5
    for notes in (cube.notes, low.notes, high.notes):
        assert set(notes) == {"estimate", "model", "camera", "light", "calibration", "photo"}
        assert (notes["camera"], notes["light"]) == (CURVES.name, "lamp.csv")
        assert notes["model"].startswith("photo ") and "/" not in str(notes)
    assert "lower" in low.notes["estimate"] and "upper" in high.notes["estimate"]


def test_bounds_are_guarded_like_any_output(refusal, trained):
    for name in ("a.npy", "a_low.npy"):
        np.save(name, np.full((4, 4, 3), 0.5))
    Path("b_high.h5").write_text("mine")
    shutil.copy(CURVES, "curves.csv")
    Path("c_low.h5").symlink_to("curves.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for cause, words in {
        "--force": "a.npy -o b.h5",
        "is the input a_low.npy": "a_low.npy -o a.npy --force",
        "is the input curves.csv": "a.npy -o c.h5 --force --camera curves.csv",
        "a_low.hdr": "a.npy a_low.npy -o .",
        "interval": f"a.npy -o d.h5 --model {trained}",
    }.items():
        assert cause in refusal("reconstruct", *words.split(), "--interval")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("name", ["c.hdr", "c.npy", "c.npz"])
def test_bounds_leave_with_their_cube_and_never_join_another(sissr, name):
    for photo, level in {"a.npy": 0.5, "b.npy": 0.51}.items():
        np.save(photo, np.full((4, 4, 3), level))
    assert sissr("reconstruct", "a.npy", "-o", name, "--interval")[0] == 0
    assert sissr("reconstruct", "b.npy", "-o", name, "--force")[0] == 0
    assert not list(Path().glob("c_*"))

    if name != "c.npy":  # That format has no notes.
        assert sissr("reconstruct", "a.npy", "-o", name, "--interval", "--force")[0] == 0
        for file in Path().glob("c.*"):
            file.unlink()
        assert sissr("reconstruct", "b.npy", "-o", name, "--force")[0] == 0
        assert list(Path().glob("c_low*")) and not find_interval(Path(name), sj.open_cube(name))


def test_cubes_that_only_have_the_names_of_bounds_are_kept(sissr):
    for photo, level in {"s.npy": 0.5, "s_low.npy": 0.1, "s_high.npy": 0.9}.items():
        np.save(photo, np.full((4, 4, 3), level))
    assert sissr("reconstruct", "s.npy", "s_low.npy", "s_high.npy", "-o", "out")[0] == 0
    assert sissr("reconstruct", "s.npy", "-o", "out", "--force")[0] == 0
    assert len(list(Path("out").glob("*.hdr"))) == 3


@pytest.mark.parametrize("level", [1e-4, 0.3])
def test_a_hot_pixel_does_not_make_the_white_patch_black(model, level):
    photo = np.full((20, 20, 3), level, np.float32)
    photo[15, 15] = 100
    np.save("a.npy", photo)
    sj.reconstruct_photo("a.npy", "a.h5", model, white=(5, 5, 6, 0.5))
    np.testing.assert_allclose(rgb_of("a.h5", model.camera)[0, 0], 0.5, atol=1e-4)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--light=", "--light is empty"),
        ("--camera=", "--camera is empty"),
        ("--format=tif", "--format tif"),
        ("--chart-reference=after2014", "--chart too"),
    ],
)
def test_empty_and_contradictory_options_are_refused(refusal, option, cause):
    np.save("a.npy", np.full((4, 4, 3), 0.5))
    assert cause in refusal("reconstruct", "a.npy", "-o", "o.npy", option)
    assert not Path("o.npy").exists()


def test_a_model_for_a_camera_takes_no_picture_for_its_signal(sissr, refusal, trained):
    model = sj.load_model(trained)
    assert model.encoding.startswith("camera8")  # Trained on a challenge's linear images.
    tifffile.imwrite("a.tif", np.full((4, 4, 3), 30000, np.uint16), photometric="rgb")
    with pytest.raises(sj.InputError, match="--linear"):
        sj.reconstruct_photo("a.tif", "a.h5", dataclasses.replace(model, encoding="camera"))
    assert sissr("reconstruct", "a.tif", "-o", "a.h5", "--camera=nikon5100")[0] == 0
    assert "linear" in refusal("simulate", "a.h5", "-o", "shown.npy", "--display")


def test_the_self_ensemble_of_single_pixels_computes_each_once(model):
    ensemble, rgb = sj.load_model(self_ensemble=True), np.full((4, 4, 3), 0.5, np.float32)
    counts = (multiply_accumulates(each.apply, each.variables, 8) for each in (model, ensemble))
    assert len(set(counts)) == 1
    np.testing.assert_array_equal(ensemble.reconstruct(rgb), model.reconstruct(rgb))


@pytest.mark.parametrize("option", ["--white=4,4,4,0.5", "--light=A"])
def test_a_raw_file_without_a_white_balance_opens_with_one_from_the_options(sissr, refusal, option):
    shutil.copy(RAW, "a.dng")
    Path("a.dng").chmod(0o644)
    with tifffile.TiffFile("a.dng", mode="r+") as file:
        file.pages.first.tags["AsShotNeutral"].overwrite((0, 1) * 3)
    assert "no white balance" in refusal("reconstruct", "a.dng", "-o", "a.h5")
    assert sissr("reconstruct", "a.dng", "-o", "a.h5", option)[0] == 0


@pytest.mark.parametrize(
    ("ceiling", "dtype"), [(1023, "u2"), (4095, "u2"), (65520, "u2"), (16383, "u2"), (4095, "f4")]
)
def test_clipping_is_found_in_fewer_bits_than_the_file_has(sissr, refusal, ceiling, dtype):
    levels = np.full((8, 16, 3), ceiling // 2, dtype)
    levels[:, :8, 1] = ceiling
    tifffile.imwrite("a.tif", levels, photometric="rgb")
    words = "reconstruct", "a.tif", "-o", "a.h5", "--linear", "--white"
    assert "clipped" in refusal(*words, "4,4,6")
    assert "50.00% of its pixels are clipped" in sissr(*words, "12,4,6")[1]


def test_a_white_square_must_lie_on_one_surface(sissr, refusal, model):
    rgb = np.full((40, 40, 3), 0.05)
    rgb[20:, 20:] = 0.4
    noisy = rgb * np.random.default_rng(0).normal(1, 0.2, rgb.shape)
    np.save("a.npy", np.float32(noisy))
    words = "reconstruct", "a.npy", "-o", "a.h5", "--white"
    assert "uneven" in refusal(*words, "20,20,16,0.5")  # The patch's corner.
    assert sissr(*words, "27,30,16,0.5")[0] == 0  # One column lies outside it.
    assert np.median(rgb_of("a.h5", model.camera)[20:, 20:]) == pytest.approx(0.5, rel=0.05)
