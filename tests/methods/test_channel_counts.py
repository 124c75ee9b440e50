"""The methods, with cameras of other than three channels."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

from sissr_jax import Camera, InputError
from sissr_jax.backbones import HSCNNR
from sissr_jax.methods import WRAPPERS, Pixels
from sissr_jax.methods.consistency import match_rgb, residual
from sissr_jax.methods.ensemble import SelfEnsemble
from sissr_jax.methods.least_change import freedom_of, nonnegative_match
from sissr_jax.methods.network import Network
from sissr_jax.methods.plus import interpolation_basis
from sissr_jax.methods.regression import Linear, RootPolynomial, root_polynomial_features
from sissr_jax.methods.sparse_coding import SparseCoding
from sissr_jax.methods.surface import Surface

KEY = jax.random.key(0)
VISIBLE = np.linspace(400, 700, 31)
WITH_NIR = np.linspace(400, 1000, 31)


def bells(centres, widths, wavelengths=VISIBLE, leak=0.0):
    curves = np.exp(-(((wavelengths[:, None] - np.array(centres)) / np.array(widths)) ** 2))
    curves += leak * np.exp(-(((wavelengths[:, None] - 850) / 80) ** 2))
    return Camera(wavelengths, (curves / curves.sum(axis=0)).astype(np.float32))


CAMERAS = {
    "monochrome": bells([550], 80),
    "two": bells([480, 620], 60),
    "leaking_rgb_and_nir": bells([600, 540, 450, 860], 45, WITH_NIR, leak=0.6),
    "panchromatic_beside_green": bells([610, 550, 450, 550, 680], [35, 35, 35, 150, 20]),
    "one_for_each_band": Camera(VISIBLE, np.eye(31, dtype=np.float32)),
    "many_overlapping": bells(VISIBLE, 40),
}
FIVE = CAMERAS["panchromatic_beside_green"]
each_camera = pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)


def smooth_spectra(*shape, seed=0):
    curves = np.cos(np.outer(np.arange(7), np.linspace(0, np.pi, 31)))
    weights = np.random.default_rng(seed).normal(0, 0.25, (*shape, 7))
    return np.exp(weights @ curves).astype(np.float32)


def image_of(camera):
    image = smooth_spectra(12, 12) @ camera.response
    image[:6, :6] = 0
    return image


def weights_for(camera):
    return np.random.default_rng(0).normal(0, 0.1, (camera.channels, 31)).astype(np.float32)


def backbone(weights, x):
    return jax.nn.softplus(x @ weights)


def assert_close(found, expected, tolerance):
    assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max()


@each_camera
@pytest.mark.parametrize("name", ["sissr", "sissr_plus", "sissr_plus_even", "sissr_plus_local"])
def test_wrappers_are_invariant_with_finite_gradients_and_keep_black(name, camera):
    @jax.jit
    def run(image, camera):
        apply = WRAPPERS[name](backbone, camera)
        spectra, backward = jax.vjp(lambda weights: apply(weights, image), weights_for(camera))
        return spectra, backward(jnp.ones_like(spectra))[0]

    image = image_of(camera)
    spectra, gradient = run(image, camera)
    assert np.isfinite(gradient).all()
    assert (spectra[6:] > 0).all()
    assert not spectra[:4, :4].any()
    for gain in (1e-8, 0.37, 1e8):
        assert_close(run(gain * image, camera)[0] / gain, spectra, 2e-5)


def test_each_image_may_have_its_own_camera():
    cameras = [FIVE, bells([420, 480, 540, 600, 660], 40)]

    def run(image, camera):
        return WRAPPERS["sissr_plus"](backbone, camera)(weights_for(camera), image)

    images = np.stack([image_of(camera) for camera in cameras])
    together = jax.jit(jax.vmap(run))(images, jax.tree.map(lambda *x: np.stack(x), *cameras))
    for found, image, camera in zip(together, images, cameras, strict=True):
        assert_close(found, jax.jit(run)(image, camera), 1e-5)


@given(st.lists(st.sampled_from([450, 549.7, 550, 550.4, 620]), min_size=4, max_size=4))
def test_the_initial_estimate_of_white_is_flat_in_any_order_of_the_channels(centres):
    camera = bells(centres, [20, 25, 30, 35])
    basis = interpolation_basis(camera)
    assert basis.min() >= 0
    np.testing.assert_allclose(basis.sum(axis=0), 1, atol=1e-6)
    reverse = camera._replace(response=camera.response[:, ::-1])
    np.testing.assert_allclose(interpolation_basis(reverse)[::-1], basis, atol=1e-3)


def test_rounding_does_not_decide_the_order_of_channels_with_one_centre():
    below, above = (bells([450, 550, 550 + shift], [30, 30, 50]) for shift in (-1e-3, 1e-3))
    np.testing.assert_allclose(interpolation_basis(below), interpolation_basis(above), atol=2e-3)


@each_camera
def test_the_consistency_projection_projects_back(camera):
    @jax.jit
    def run(start, image):
        matched, backward = jax.vjp(match_rgb, start, image, jnp.asarray(camera.response))
        return matched, backward(jnp.ones_like(matched))

    start, image = smooth_spectra(12, 12, seed=1), image_of(camera)
    start[-1, :, 10:20] = 0
    matched, gradients = run(start, image)
    assert residual(matched, image, camera.response).max() < 1e-4
    assert matched.min() >= 0
    assert not matched[:6, :6].any()
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_the_projection_of_many_pixels_and_channels_has_the_gradient_of_the_inverse():
    response = bells(VISIBLE, 6).response
    start, truth = smooth_spectra(2, 1000)
    run = jax.jit(lambda image: jax.vjp(lambda x: match_rgb(start, x, response), image)[1](truth))
    assert_close(run(truth @ response)[0], truth @ np.linalg.inv(response).T, 1e-4)


def test_the_nonnegative_match_agrees_with_scipy():
    truth, start = smooth_spectra(2, 6) * np.stack([VISIBLE > 540, VISIBLE > 0])[:, None]
    target, freedom = (truth + 0.02) @ FIVE.response, freedom_of(start)
    found = jax.jit(nonnegative_match)(*map(jnp.asarray, (start, freedom, target, FIVE.response)))
    assert (found == 0).any()
    for row, spectrum in enumerate(found):
        weights = 1 / np.sqrt(freedom[row])
        system = np.r_[np.diag(weights), 1e5 * FIVE.response.T]
        expected, _ = scipy.optimize.nnls(system, np.r_[weights * start[row], 1e5 * target[row]])
        assert_close(spectrum, expected, 1e-3)


@pytest.mark.parametrize("name", ["monochrome", "panchromatic_beside_green", "one_for_each_band"])
def test_linear_is_exact_on_a_subspace_of_as_many_dimensions_as_channels(name):
    camera = CAMERAS[name]
    basis = camera.response.T + 0.01
    spectra = np.random.default_rng(0).uniform(0.1, 1, (300, camera.channels)) @ basis
    pixels = Pixels(jnp.asarray(spectra @ camera.response), jnp.asarray(spectra))
    variables = Linear().fit(KEY, pixels, pixels, camera, 0.0)
    assert_close(Linear().apply(variables, pixels.rgb), spectra, 1e-4)


@pytest.mark.parametrize("name", ["monochrome", "panchromatic_beside_green"])
@pytest.mark.parametrize("method", [RootPolynomial(), SparseCoding(atoms=16, rounds=1)])
def test_classical_methods_are_invariant_and_use_the_channels(method, name):
    camera, spectra = CAMERAS[name], jnp.asarray(smooth_spectra(200))
    pixels = Pixels(spectra @ camera.response, spectra)
    variables = method.fit(KEY, pixels, pixels, camera, 0.0)
    apply, image = jax.jit(method.apply), image_of(camera)
    found = apply(variables, image)
    assert not found[:6, :6].any()
    flat = pixels.rgb.mean(axis=-1, keepdims=True)
    ours, flats = (np.abs(x / spectra - 1).mean() for x in (apply(variables, pixels.rgb), flat))
    assert ours < (1.1 if name == "monochrome" else 0.7) * flats
    assert_close(apply(variables, 2.0**-20 * image) * 2**20, found, 2e-5)


def test_root_polynomial_has_a_bounded_number_of_terms():
    # Degree 2 has each channel, and the geometric mean of each pair.
    terms = root_polynomial_features(np.array([1.0, 4, 9, 25]), 2)
    np.testing.assert_allclose(np.sort(terms), [1, 2, 3, 4, 5, 6, 9, 10, 15, 25], rtol=1e-5)
    counts = [root_polynomial_features(np.ones(n), None).size for n in (1, 20, 21)]
    assert counts == [1, 20 + 190, 21]
    with pytest.raises(InputError, match=r"from 1 to 2 .* options\.degree"):
        root_polynomial_features(np.ones(31), 6)


def test_the_self_ensemble_follows_a_rotation():
    network, image = Network(WRAPPERS["sissr"], HSCNNR(31, 4, 1)), jnp.asarray(image_of(FIVE))
    variables, apply = network.init(KEY, image, FIVE), jax.jit(SelfEnsemble(network).bind(FIVE))
    assert_close(apply(variables, jnp.rot90(image)), jnp.rot90(apply(variables, image)), 1e-5)


def test_surface_refuses_other_channel_counts():
    with pytest.raises(InputError, match="3 channels, not 5"):
        Surface().init(KEY, jnp.ones((1, 5)), FIVE)
    with pytest.raises(InputError, match="3 channels, not 5"):
        Surface().predict({}, jnp.ones((1, 5)), FIVE)


@pytest.mark.parametrize("channels", [1, 3])
def test_an_image_of_another_camera_is_refused(channels):
    image = jnp.ones((4, 4, channels))
    for apply in (WRAPPERS["sissr_plus"](backbone, FIVE), Linear().bind(FIVE)):
        with pytest.raises(InputError, match="the camera has 5 channels"):
            apply({}, image)
