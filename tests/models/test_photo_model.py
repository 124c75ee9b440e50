"""The shipped model: any camera, any shape, and its intervals."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sissr_jax as sj
from sissr_jax.colour_tables import colour_science
from sissr_jax.data.spectrum_fingerprints import are_recorded
from sissr_jax.physics.bands import VISIBLE

COLOURS = np.random.default_rng(0).random((24, 3), np.float32)


@pytest.fixture(scope="module")
def model():
    return sj.load_model()


@pytest.fixture(scope="module")
def plain():
    """It compiles faster, and differs only at the edge of the gamut."""
    return sj.load_model(consistent=False)


@given(st.integers(0, 2**31))
def test_each_pixel_follows_its_own_gain_and_projects_back(model, seed):
    random = np.random.default_rng(seed)
    rgb = random.random((24, 3), np.float32) ** 3 * (random.random((24, 3)) > 0.2)
    gains = np.float32(10 ** random.uniform(-12, 12, (24, 1)))
    spectra, low, high = found = np.array(model.predict(rgb))
    np.testing.assert_allclose(model.predict(gains * rgb) / gains, found, rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(spectra @ model.camera.response, rgb, atol=2e-5)
    assert (low >= 0).all() and (low <= spectra).all() and (spectra <= high).all()


def test_colours_that_no_surface_has_give_ordered_finite_bounds(model):
    spectra, low, high = np.array(model.predict(4 * COLOURS - 2))
    assert np.isfinite(high).all() and (low >= 0).all()
    assert (low <= spectra).all() and (spectra <= high).all()


def test_a_colour_a_list_an_image_and_a_batch_agree(model, plain):
    assert model.consistent and model.method.any_camera and not plain.consistent
    listed = np.array(model.predict(COLOURS))
    np.testing.assert_allclose(plain.predict(list(COLOURS[0])), listed[:, 0], atol=1e-5)
    batch = plain.reconstruct(COLOURS.reshape(2, 3, 4, 3))
    np.testing.assert_allclose(batch, listed[0].reshape(2, 3, 4, 31), atol=1e-5)
    for part, expected in zip(sj.Prediction._fields, listed, strict=True):
        cube = model.cube(COLOURS.reshape(4, 6, 3), part=part)
        np.testing.assert_allclose(cube.data[:], expected.reshape(4, 6, 31), atol=1e-5)


def test_an_unknown_colour_in_a_list_stays_one_colour(model):
    holed, expected = COLOURS.copy(), np.array(model.predict(COLOURS))
    holed[3, 1], expected[:, 3] = np.inf, np.nan
    np.testing.assert_array_equal(model.predict(holed), expected)


def test_any_camera_on_any_bands_is_projected_back_whatever_its_mixing(plain):
    camera = sj.load_camera("nikon5100", np.arange(780.0, 379, -5), balance=False)
    truth = 0.4 + 0.3 * np.sin(camera.wavelengths / 60 + 6 * COLOURS[:, :1])
    mixing = np.float32([[1.5, -0.2, 0], [-0.3, 1.1, -0.4], [0.1, 0.2, 2]])
    responses = np.stack([camera.response, camera.response @ mixing])

    def reconstruct(response):
        return plain.reconstruct(truth @ response, camera._replace(response=response))

    first, second = jax.vmap(reconstruct)(responses)
    np.testing.assert_allclose(first @ camera.response, truth @ camera.response, rtol=1e-4)
    np.testing.assert_allclose(first, second, atol=2e-3)


def test_the_gradient_is_finite_at_black_and_obeys_eulers_theorem(plain):
    rgb = jnp.asarray(COLOURS).at[0].set(0)
    value, gradient = jax.jit(jax.value_and_grad(lambda x: plain.reconstruct(x).sum()))(rgb)
    assert np.sum(gradient * rgb) == pytest.approx(float(value), rel=1e-4)


def test_it_keeps_its_accuracy_on_samples_that_it_was_not_trained_on(model):
    """NIST's saturated samples each differ by 2.7% or more from every training spectrum."""
    samples = colour_science().quality.datasets.SDS_VS["NIST CQS 9.0"].values()
    truth = np.array([np.interp(VISIBLE, sd.wavelengths, sd.values) for sd in samples])
    assert not are_recorded(truth, model.provenance.spectra).any()
    truth = np.resize(truth, (24, 31))
    spectra, low, high = np.array(model.predict(np.float32(truth @ model.camera.response)))[:, :15]
    truth = truth[:15]
    assert np.mean(np.abs(spectra / truth - 1)) < 0.07
    assert np.mean((low <= truth) & (truth <= high)) > 0.9
    assert np.mean(np.log(high / low)) < 0.6


def test_it_keeps_the_scores_of_its_card(model, shared):
    scores = sj.evaluate(model, source=shared / "data")
    assert sum(scores.facts["spectra"].values()) == 4314
    assert scores["mrae"] < 11.3 and scores["width"] < 0.43
    assert 0.88 < scores["cover"] < 0.93 and scores.per_scene["cover"].min() > 0.8


def test_a_model_without_intervals_says_so(model, request):
    old = sj.load_model(request.config.rootpath / "tests/stored/0.2.0/photo.npz")
    with pytest.raises(sj.InputError, match="no intervals"):
        old.cube(np.ones((2, 2, 3)), part="low")
    with pytest.raises(sj.InputError, match="needs images"):
        old.reconstruct(COLOURS)
    with pytest.raises(sj.InputError, match="Did you mean 'high'"):
        model.cube(np.ones((2, 2, 3)), part="hihg")
