"""Large images go through a table, which must stand for the network."""

import jax
import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.cube import Rows


@pytest.fixture(scope="module")
def model():
    return sj.load_model()


def large(colours):
    return np.resize(np.float32(colours), (512, 1024, 3))


def test_every_srgb_colour_is_close_and_projects_back_with_nothing_compiled(caplog):
    model, levels = sj.load_model(), np.linspace(0, 1, 20, dtype="f4") ** 2.2
    colours = np.resize(np.stack(np.meshgrid(levels, levels, levels), axis=-1), (8192, 3))
    image = large(colours)
    with jax.log_compiles():
        found = [model.cube(image, part=p).data[:8].reshape(-1, 31) for p in ("low", "high")]
        found.insert(0, model.cube(image * 1e-9).data[:8].reshape(-1, 31) * 1e9)
        assert "Compiling jit(predict)" not in caplog.text
        model.predict(colours)
        assert "Compiling jit(predict)" in caplog.text
    np.testing.assert_allclose(found[0] @ model.camera.response, colours, atol=5e-6)
    assert (found[1] >= 0).all() and (found[1] <= found[2]).all()
    for own, exact in zip(found, np.array(model.predict(colours)), strict=True):
        assert (np.abs(own - exact) <= 0.02 * exact.max(axis=-1, keepdims=True)).all()


def test_colours_outside_the_table_or_the_gamut_take_the_exact_path(model):
    colours = np.random.default_rng(0).normal(0.3, 0.5, (8192, 3)).astype("f4")
    colours[:4] = [[np.nan, 1, 1], [1, np.inf, 1], [0, 0, 0], [1, -1, 0]]
    found = model.cube(large(colours)).data[:8].reshape(-1, 31)
    exact = np.asarray(model.reconstruct(colours))
    assert np.isnan(found[:2]).all() and not found[2].any()
    assert (np.abs(found - exact)[2:] <= 0.03 * exact[2:].max(axis=-1, keepdims=True)).all()
    back = model.camera.response
    np.testing.assert_allclose(found[2:] @ back, exact[2:] @ back, atol=3e-4)


def test_a_long_list_is_tabulated_for_its_own_camera_and_bands(model):
    camera = sj.load_camera("nikon5100", np.arange(400.0, 701, 50), balance=False)
    spectra = 0.4 + 0.3 * np.sin(camera.wavelengths / 60 + np.arange(7)[:, None])
    colours = large(spectra @ camera.response).reshape(-1, 3)
    found = np.asarray(model.reconstruct(colours, camera))
    np.testing.assert_allclose(found @ camera.response, colours, rtol=2e-5)


@pytest.mark.parametrize("name", ["a.hdr", "a.bip", "a.tif", "a.h5", "a.npy", "a.mat", "a.exr"])
def test_rows_that_are_stored_band_after_band_are_written_as_they_read(tmp_path, name):
    values = np.random.default_rng(0).random((5, 3, 4), np.float32).transpose(1, 2, 0)
    cube = sj.Cube(Rows(values.shape, values.dtype, values.__getitem__), np.arange(400, 650, 50))
    sj.write_cube(tmp_path / name, cube)
    np.testing.assert_array_equal(sj.read_cube(tmp_path / name).data, values)
