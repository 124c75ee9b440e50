"""Which photos a model takes, and what `reconstruct`, `simulate` and `fit-camera` make of them."""

import shutil
from pathlib import Path

import h5py
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import sissr_jax as sj
from sissr_jax.config import Config
from sissr_jax.files.images.linear import write_image
from sissr_jax.models.loading import PRETRAINED
from sissr_jax.photos.inputs import read_shot
from sissr_jax.physics.bands import VISIBLE
from sissr_jax.runs.model_encodings import encoding_of, guarded
from sissr_jax.runs.run import Run

CASES = Path(__file__).parents[1] / "cases" / "photos"
RAW, CURVES = CASES / "raw_own_camera.dng", CASES / "raw_own_camera.csv"
WAVES = np.cos(np.outer([0, 1, 2], np.linspace(0, np.pi, 31)))
SPECTRA = 0.4 + np.random.default_rng(0).uniform(-0.1, 0.1, (6, 8, 3)) @ WAVES


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sj.write_cube("scene.npz", sj.Cube(SPECTRA, VISIBLE))


def config_of(name, data=None, **settings):
    camera = {"name": str(name), "balance": True, "fit_gains": False} | settings
    return Config.parse({"camera": camera, "data": data or {"name": "folder"}})


class LeastSpectrum(sj.methods.Method):
    """Needs no training: the least spectrum with the right RGB."""

    reach = 0

    def predict(self, variables, rgb, camera, level=None, key=None):
        return sj.Prediction(rgb @ jnp.linalg.pinv(camera.response)), variables


def model_for(name):
    camera = sj.load_camera(name)
    return sj.Model(LeastSpectrum(), None, camera, encoding=encoding_of(config_of(name), camera))


def read_for(model, path):
    return read_shot(model, path).photo


def test_raw_is_balanced_as_the_curves_are_whatever_the_photo_says():
    with np.load(CASES / "expected.npz") as stored:
        expected = stored["raw_own_camera/values"]
    tungsten = RAW.read_bytes().replace(
        (46298).to_bytes(4, "little"), (90000).to_bytes(4, "little")
    )
    assert tungsten != RAW.read_bytes()
    Path("warm.dng").write_bytes(tungsten)
    for path in (RAW, Path("warm.dng")):
        found = read_for(model_for(CURVES), path).rgb[8::16, 8::16]
        np.testing.assert_allclose(found * expected.sum() / found.sum(), expected, atol=2e-3)


def test_the_encoding_follows_the_training():
    camera = sj.load_camera(CURVES)
    assert encoding_of(config_of(CURVES, balance=False), camera) == "camera"
    assert encoding_of(config_of("fit"), camera) == "declared"
    assert encoding_of(config_of("fit", {"name": "arad_1k"}), camera) == "camera8"
    stated = {"name": "folder", "encoding": "linear"}
    assert encoding_of(config_of(CURVES, stated, fit_gains=True), camera) == "camera8"
    assert encoding_of(config_of("srgb:A"), camera) == "srgb"

    peaks_at_one = np.c_[VISIBLE, camera.response / camera.response.max(axis=0)]
    np.savetxt("peaks.csv", peaks_at_one, delimiter=",")
    for name in ("peaks.csv", "gone.csv", "cie1964", "sigma"):
        assert encoding_of(config_of(name), camera) == "camera:as-shot"
    assert guarded("linear", camera) == "camera:as-shot"


def test_a_run_keeps_its_gains_when_the_curves_are_gone():
    shutil.copy(CURVES, "curves.csv")
    Run(Path("run"), config_of("curves.csv"), sj.load_camera("curves.csv"), "").create()
    Path("curves.csv").unlink()
    gains = np.array(Run.open("run").encoding.removeprefix("camera:").split(","), float)
    sums = np.loadtxt(CURVES, delimiter=",", skiprows=1)[:, 1:].sum(axis=0)
    np.testing.assert_allclose(gains, sums[1] / sums, rtol=1e-4)


def test_an_ordinary_picture_is_never_taken_for_a_cameras_signal():
    model = model_for(CURVES)
    for name in ("a.jpg", "a.png"):
        Image.new("RGB", (4, 4), (51, 51, 51)).save(name)
        with pytest.raises(sj.InputError, match=rf"{name}.*--linear"):
            read_for(model, Path(name))
        np.testing.assert_allclose(sj.read_photo(name, "camera8").rgb, 0.2)
    write_image(Path("shown.png"), np.full((4, 4, 3), 0.2), linear=False)
    for path in ("shown.png", CASES / "heic_p3.heic", CASES / "jpeg_adobe_rgb_in_exif.jpg"):
        for encoding in (model.encoding, "camera8"):
            with pytest.raises(sj.InputError, match="processed image"):
                sj.read_photo(path, encoding)
    write_image(Path("linear.png"), np.full((4, 4, 3), 0.2), 8)
    np.testing.assert_allclose(read_for(model, Path("linear.png")).rgb, 0.2)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.npy"])
def test_a_simulated_image_suits_any_model(sissr, name):
    models = [sj.load_model(), model_for("cie1964")]
    for options, exact in (((), models[0]), (("--camera=cie1964",), models[1])):
        assert sissr("simulate", "scene.npz", "-o", name, "--force", *options)[0] == 0
        for model in models:
            shot = read_shot(model, Path(name))
            photo, setup = shot.photo, shot.setup
            expected = SPECTRA @ setup.camera.response
            np.testing.assert_allclose(photo.rgb, expected, atol=2e-5 if model is exact else 3e-3)
            assert (photo.decoding == "linear") == (model is exact or model.method.any_camera)


def test_simulate_fills_a_few_unknown_bands_and_tells_of_many(sissr, refusal):
    holed = SPECTRA.copy()
    holed[..., [0, 14]] = np.nan
    holed[2, 3, :20] = np.nan
    sj.write_cube("holed.npz", sj.Cube(holed, VISIBLE))
    status, _, err = sissr("simulate", "holed.npz", "-o", "a.npy")
    assert status == 0 and "In 47 pixels" in err and "1 pixels are black" in err
    expected = SPECTRA @ sj.load_camera("srgb").response
    expected[2, 3] = 0
    np.testing.assert_allclose(np.load("a.npy"), expected, atol=1e-3)

    holed[..., :12] = np.nan
    sj.write_cube("lost.npz", sj.Cube(holed, VISIBLE))
    assert "NaN" in refusal("simulate", "lost.npz", "-o", "b.npy")


def test_a_nan_pixel_is_left_out_of_the_residual_and_of_a_fit(sissr):
    model = model_for("cie1964")
    rgb = np.float32(SPECTRA @ model.camera.response)
    rgb[1, 2] = np.nan
    np.save("a.npy", rgb)
    fit = sj.reconstruct_photo("a.npy", "cube.npy", model).misfit
    assert fit.residual < 1e-5 and (fit.unmatched, fit.unknown) == (0, 1)
    assert "47 colours" in sissr("fit-camera", "--pair", "scene.npz", "a.npy", "-o", "a.csv")[1]


def test_the_matlab_version_can_be_chosen(sissr):
    Image.new("RGB", (5, 4), "teal").save("a.png")
    assert sissr("reconstruct", "a.png", "-o", "a.mat", "--mat-version", "7.3")[0] == 0
    with h5py.File("a.mat") as file:
        assert file["cube"].shape == (31, 5, 4)


@pytest.mark.parametrize(
    "command",
    [
        "reconstruct a.png --model model.npz -o model.npz",
        "reconstruct a.png --model model.npz -o link.npz",
        "reconstruct photo.img -o photo.hdr",
        "simulate cube.npy -o cube.npy",
        "simulate scene.npz --camera curves.csv -o curves.png",
        "fit-camera --pair scene.npz a.png -o a.png",
        "fit-camera --pair envi.hdr a.png -o envi.img",
        "fit-camera --chart curves.csv rgb.csv -o curves.csv",
        "fit-camera --chart curves.csv:1 rgb.csv -o curves.csv",
        "simulate scene.npz --camera curves.csv:1 -o curves.png",
        "simulate scene.npz --camera srgb:curves.csv:R -o curves.png",
        "compare scene.npz scene.npz --illuminant bands.csv:2 -o .",
    ],
)
def test_no_output_replaces_an_input(refusal, command):
    Image.new("RGB", (8, 6), "teal").save("a.png")
    for source, name in (("a.png", "photo.img"), (PRETRAINED["photo"], "model.npz")):
        shutil.copyfile(source, name)
    shutil.copyfile(CURVES, "curves.csv")
    shutil.copyfile(CURVES, "bands.csv")
    Path("link.npz").symlink_to("model.npz")
    Path("curves.png").hardlink_to("curves.csv")
    for name in ("cube.npy", "envi.hdr"):
        sj.write_cube(name, sj.Cube(SPECTRA, VISIBLE))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "the input" in refusal(*command.split(), "--force")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
