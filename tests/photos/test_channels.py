"""Images with any number of channels, and any camera at reconstruction."""

import dataclasses
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.io
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import sissr_jax as sj
from sissr_jax import colour_tables
from sissr_jax.config import CameraConfig, Config
from sissr_jax.models.tiling import Tiled, Tiles
from sissr_jax.physics.bands import VISIBLE
from sissr_jax.runs.model_encodings import encoding_of

SPECTRA = np.float32(colour_tables.reflectances()[190:].reshape(9, 11, 31) * 0.6)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sj.write_cube("scene.npz", sj.Cube(SPECTRA, VISIBLE))


class LeastSpectrum(sj.methods.Method):
    """Needs no training: the least spectrum with the right signal."""

    reach = 0
    pads_once = True

    def predict(self, variables, rgb, camera, level=None, key=None):
        return sj.Prediction(rgb @ jnp.linalg.pinv(camera.response)), variables


class ForAnyCamera(LeastSpectrum):
    any_camera = True


def write_table(count, name="camera.csv", shift=0):
    """Writes Gaussian sensitivities with unequal peaks, and returns them."""
    centres = np.linspace(650, 450, count) + shift
    table = np.exp(-(((VISIBLE[:, None] - centres) / 60) ** 2)) / (1 + np.arange(count))
    header = ",".join(["wavelength", *(f"band{i}" for i in range(count))])
    np.savetxt(name, np.c_[VISIBLE, table], delimiter=",", header=header, comments="")
    return table


def model_for(count, method=LeastSpectrum, **facts):
    write_table(count)
    camera = sj.load_camera("camera.csv", channels="all")
    encoding = encoding_of(Config(camera=CameraConfig("camera.csv", "all")), camera)
    return sj.Model(method(), None, camera, encoding=encoding, **facts)


def assert_gives(model, photo, response, **options):
    """Checks the cube against the projection of the scene on the span of the sensitivities."""
    done = sj.reconstruct_photo(photo, "out.npz", model, force=True, **options)
    expected = SPECTRA @ response @ np.linalg.pinv(response)
    np.testing.assert_allclose(sj.read_cube("out.npz").data, expected, atol=5e-4)
    return done


def write_pages(path, image):
    with tifffile.TiffWriter(path) as file:
        for channel in np.moveaxis(image, -1, 0):
            file.write(channel)


def first(image):
    return np.moveaxis(image, -1, 0)


WRITERS = {
    "last.npy": np.save,
    "first.npy": lambda path, x: np.save(path, first(x)),
    "default.tif": tifffile.imwrite,
    "default_first.tif": lambda path, x: tifffile.imwrite(path, first(x)),
    "grey.tif": lambda path, x: tifffile.imwrite(path, x, photometric="minisblack"),
    "planar.tif": lambda path, x: tifffile.imwrite(
        path,
        first(x),
        photometric="minisblack",
        planarconfig="separate" if x[0, 0, 1:].size else None,
    ),
    "pages.tif": write_pages,
    "scipy.mat": lambda path, x: scipy.io.savemat(path, {"image": x}),
    **dict.fromkeys(
        ("cube.hdr", "cube.tif", "cube.mat", "cube.h5"),
        lambda path, x: sj.write_cube(path, sj.Cube(x)),
    ),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 10])
def test_every_layout_gives_the_same_channels(count, dtype):
    levels = np.random.default_rng(0).integers(1, 2**16, (12, 14, count))
    image = dtype(levels if dtype is np.uint16 else levels / 65535)
    for name, write in WRITERS.items():
        write(name, image)
        found = sj.read_photo(name, "camera8", count).rgb
        np.testing.assert_allclose(found, levels / 65535, rtol=1e-6, err_msg=name)
        with pytest.raises(sj.InputError, match=rf"shape \(12, 14, {count}\)"):
            sj.read_photo(name, "camera8", 7)


@pytest.mark.parametrize(
    ("count", "name"),
    [(1, "a.png"), (1, "a.tif"), (1, "a.npy"), (2, "a.tif"), (4, "a.tif"), (5, "a.npy")],
)
def test_a_simulated_image_comes_back_whatever_its_balance(sissr, count, name):
    model, table = model_for(count), write_table(count)
    command = "simulate", "scene.npz", "-o", name, "--camera=camera.csv", "--channels=all"
    assert sissr(*command)[0] == 0
    assert_gives(model, name, table)
    assert f"from {count} channel" in sj.read_cube("out.npz").notes["estimate"]
    if name != "a.png":  # It would be clipped.
        assert sissr(*command, "--no-balance", "--force")[0] == 0
        assert_gives(model, name, table)


def test_an_image_is_balanced_unless_the_user_says_otherwise(caplog, monkeypatch):
    monkeypatch.setattr("sissr_jax.photos.inputs.logger.handlers", [caplog.handler])
    model, table = model_for(5), write_table(5)
    np.save("balanced.npy", SPECTRA @ (table / table.sum(axis=0)))
    np.save("raw.npy", SPECTRA @ table)
    assert_gives(model, "balanced.npy", table)
    assert_gives(model, "raw.npy", table, unbalanced=True)
    assert not caplog.text
    sj.reconstruct_photo("raw.npy", "wrong.npz", model)
    assert "--unbalanced" in caplog.text


def test_a_white_patch_balances_any_channels():
    model, table = model_for(4), write_table(4)
    np.save("a.npy", np.concatenate([SPECTRA, np.full_like(SPECTRA, 0.5)]) @ table / 20)
    sj.reconstruct_photo("a.npy", "a.npz", model, white=(5, 13, 4, 0.5))
    np.testing.assert_allclose(sj.read_cube("a.npz").data[:9] @ table, SPECTRA @ table, rtol=1e-3)


def test_what_does_not_fit_the_channels_is_refused(sissr, refusal):
    four, image = model_for(4), np.full((6, 7, 4), 0.5, np.float32)
    simulate = "simulate", "scene.npz", "--camera=camera.csv", "--channels=all", "-o"
    assert "4 channels" in refusal(*simulate, "a.png") and ".tif" in refusal(*simulate, "a.jpg")
    assert sissr(*simulate, "simulated.tif")[0] == 0
    np.save("a.npy", image)
    tifffile.imwrite("a.tif", image, photometric="rgb", extrasamples=["unspecified"])
    for name in ("simulated.tif", "a.npy", "a.tif"):
        assert "model takes 3" in refusal("reconstruct", name, "-o", "out.npz")

    for name in ("opaque.png", "opaque.tif"):
        Image.new("RGBA", (7, 6), "teal").save(name)
    raw = Path(__file__).parents[1] / "cases" / "photos" / "raw_own_camera.dng"
    for photo, options, cause in [
        ("opaque.png", {}, "takes 4"),
        ("opaque.tif", {}, "takes 4"),
        (raw, {}, "raw"),
        ("a.npy", {"chart": "auto"}, "--chart"),
        ("a.npy", {"linear": False}, "--no-linear"),
        ("a.npy", {"channels": "all"}, "--camera"),
    ]:
        with pytest.raises(sj.InputError, match=cause):
            sj.reconstruct_photo(photo, "out.npz", four, **options)
    assert not Path("out.npz").exists() and not Path("a.png").exists()


def test_the_data_of_an_envi_image_is_never_replaced(sissr, refusal):
    sj.write_cube("a.hdr", sj.Cube(SPECTRA[..., :3]))
    assert "is the input" in refusal("reconstruct", "a.hdr", "-o", "a.img", "--force")
    assert sissr("reconstruct", "a.hdr", "-o", "b.npy")[0] == 0
    expected = sj.load_model().reconstruct(SPECTRA[..., :3])
    np.testing.assert_allclose(np.load("b.npy"), expected, atol=1e-5)


@pytest.mark.parametrize("method", [LeastSpectrum, ForAnyCamera])
@pytest.mark.parametrize("count", [3, 4])
def test_a_model_of_several_cameras_needs_the_one_that_took_the_image(sissr, count, method):
    model, table = model_for(count, method, several_cameras=True), write_table(count, "b.csv", 20)
    np.save("a.npy", SPECTRA @ table)
    with pytest.raises(sj.InputError, match="--camera srgb" if count == 3 else r"--camera\.$"):
        sj.reconstruct_photo("a.npy", "out.npz", model)
    done = assert_gives(model, "a.npy", table, camera="b.csv", channels="all", unbalanced=True)
    assert (done.notes["camera"], done.notes["light"]) == ("b.csv", "as the model was trained")

    sissr("simulate", "scene.npz", "-o", "a.tif", "--camera=b.csv", "--channels=all")
    assert assert_gives(model, "a.tif", table).notes["camera"] == "as the image records"


def test_an_illuminant_is_divided_out_only_if_it_is_given():
    model, table = model_for(4, ForAnyCamera), write_table(4)
    np.savetxt("lamp.csv", np.c_[VISIBLE, VISIBLE / 700], delimiter=",")
    lit = table * VISIBLE[:, None]
    np.save("a.npy", SPECTRA @ (lit / lit.sum(axis=0)))
    assert_gives(model, "a.npy", lit, light="lamp.csv")
    blind = dataclasses.replace(model, method=LeastSpectrum(), several_cameras=True)
    with pytest.raises(sj.InputError, match="Remove --light"):
        sj.reconstruct_photo("a.npy", "b.npz", blind, camera="camera.csv", light="A")


def test_a_passed_camera_is_checked_and_compiles_nothing(caplog):
    model, image = model_for(5, ForAnyCamera), np.random.default_rng(0).random((90, 170, 5))
    cameras = []
    for shift in (10, 20):
        write_table(5, "b.csv", shift)
        cameras.append(sj.load_camera("b.csv", channels="all"))
    whole = model.predict(image, cameras[0]).spectra
    np.testing.assert_allclose(model.cube(image, cameras[0]).data[:], whole, atol=1e-5)
    with jax.log_compiles():
        tiled = model.cube(image, cameras[1]).data[:]
    assert "Compiling" not in caplog.text
    np.testing.assert_allclose(tiled @ cameras[1].response, image, atol=1e-4)

    shifted = cameras[0]._replace(wavelengths=VISIBLE + 10)
    for method in (model.predict, model.reconstruct, model.cube):
        for arguments in ((image[..., :3],), (image[..., :3], sj.load_camera()), (image, shifted)):
            with pytest.raises(sj.InputError, match="camera"):
                method(*arguments)


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 6))
def test_padded_tiles_keep_any_channels(height, width, count):
    image = np.random.default_rng(0).random((height, width, count), np.float32)
    np.testing.assert_array_equal(Tiled(np.copy, image, count, Tiles((8, 7), 1, True))[:], image)


@pytest.mark.parametrize("count", [1, 5])
def test_a_camera_is_fitted_for_any_channels(sissr, refusal, count):
    table = write_table(count) / 20
    np.save("a.npy", SPECTRA @ table)
    pair = "fit-camera", "--pair", "scene.npz", "a.npy"
    assert sissr(*pair, "-o", "fit.csv")[0] == 0
    fitted = sj.load_camera("fit.csv", channels="all", balance=False)
    np.testing.assert_allclose(SPECTRA @ fitted.response, SPECTRA @ table, atol=2e-3)
    np.save("b.npy", SPECTRA[..., :3])
    assert "one camera" in refusal(*pair, "--pair", "scene.npz", "b.npy", "-o", "other.csv")
