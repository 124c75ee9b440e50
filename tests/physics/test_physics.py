import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import sissr_jax as sj
from sissr_jax.physics.camera import same_camera

KEY = jax.random.key(0)
seeds = st.integers(0, 2**16)


def uniform(seed, *shape):
    return np.random.default_rng(seed).random(shape, np.float32)


@given(seeds, st.sampled_from([3, 31, 120]))
def test_projection_is_a_matrix_product(seed, bands):
    spectra, response = uniform(seed, 2, 3, bands), uniform(seed + 1, bands, 3)
    np.testing.assert_allclose(sj.project(spectra, response), spectra @ response, rtol=1e-5)


def test_projection_names_a_band_mismatch(camera):
    with pytest.raises(sj.InputError, match="28 bands"):
        sj.project(np.ones((4, 28)), camera.response)


@given(seeds, st.integers(-30, 30))
def test_normalisation_ignores_scale_over_sixty_decades(seed, exponent):
    x = uniform(seed, 5, 3) + 0.01
    expected = x / np.linalg.norm(x, axis=-1, keepdims=True)
    np.testing.assert_allclose(sj.normalize(x * np.float32(10.0**exponent)), expected, rtol=1e-5)


@given(seeds)
def test_propagated_scale_is_the_least_squares_one(camera, seed):
    spectra, rgb = uniform(seed, 6, 31) - 0.2, uniform(seed + 1, 6, 3)
    for spectrum, pixel, result in zip(
        spectra, rgb, sj.propagate_scale(spectra, rgb, camera.response), strict=True
    ):
        scale = np.linalg.lstsq((spectrum @ camera.response)[:, None], pixel)[0]
        np.testing.assert_allclose(result, scale * spectrum, rtol=1e-4)


@pytest.mark.parametrize(("spectrum", "pixel"), [(0.0, 1.0), (1.0, 0.0), (0.0, 0.0)])
def test_zeros_propagate_to_zeros_with_finite_gradients(camera, spectrum, pixel):
    inputs = jnp.full(31, spectrum), jnp.full(3, pixel), camera.response
    assert not sj.propagate_scale(*inputs).any()
    gradients = jax.grad(lambda *x: sj.propagate_scale(*x).sum(), argnums=(0, 1))(*inputs)
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_normalisation_has_the_closed_form_gradient():
    x = np.array([3.0, 4.0, 12.0], np.float32)
    expected = (np.eye(3) - np.outer(x, x) / 169) / 13
    np.testing.assert_allclose(jax.jacobian(sj.normalize)(x), expected, atol=1e-7)


def test_mosaic_is_rggb():
    raw = sj.mosaic(np.broadcast_to([1.0, 2.0, 3.0], (3, 4, 3)))
    np.testing.assert_array_equal(raw, [[1, 2, 1, 2], [2, 3, 2, 3], [1, 2, 1, 2]])


@pytest.mark.parametrize("shape", [(2, 2), (5, 8), (6, 7)])
def test_demosaicing_is_the_textbook_convolution(shape):
    raw, sites = uniform(0, *shape), np.sum(np.indices(shape) % 2, axis=0)
    square = np.outer([1, 2, 1], [1, 2, 1]) / 4
    cross = np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4
    expected = [
        scipy.ndimage.convolve(raw * (sites == channel), kernel, mode="mirror")
        for channel, kernel in enumerate([square, cross, square])
    ]
    np.testing.assert_allclose(sj.demosaic(raw), np.stack(expected, axis=-1), atol=1e-6)


def test_a_mosaic_without_blue_is_refused():
    with pytest.raises(sj.InputError, match="2x2"):
        sj.demosaic(np.ones((1, 8)))


@pytest.mark.parametrize(
    ("signal", "electrons", "dark_noise"),
    [(0, 1e4, 5), (3e-4, 1e4, 0), (0.01, 1e4, 5), (1, 1e4, 5), (0.5, 200, 20), (1, 1e7, 5)],
)
def test_noise_has_the_stated_mean_and_variance(signal, electrons, dark_noise):
    count, variance = 200_000, signal / electrons + (dark_noise / electrons) ** 2
    noisy = np.asarray(sj.add_noise(KEY, np.full(count, signal), electrons, dark_noise), float)
    assert noisy.mean() == pytest.approx(signal, abs=4 * np.sqrt(variance / count))
    assert noisy.var() == pytest.approx(variance, rel=0.015)


def test_shot_noise_is_poisson():
    counts = np.round(100 * sj.add_noise(KEY, np.full(200_000, 0.02), 100, 0)).astype(int)
    shares = np.bincount(counts)[:8] / counts.size
    np.testing.assert_allclose(shares, scipy.stats.poisson.pmf(np.arange(8), 2), atol=0.004)


def test_quantisation_clips_and_rounds_or_truncates():
    signal = np.array([-9, 0.4, 0.6, 254.9, 300]) / 255
    np.testing.assert_allclose(255 * sj.quantize(signal), [0, 0, 1, 255, 255], rtol=1e-6)
    np.testing.assert_allclose(255 * sj.quantize(signal, truncate=True), [0, 0, 0, 254, 255], 1e-6)


def test_scenarios_are_made_of_their_stages(camera):
    spectra = uniform(0, 2, 6, 5, 31)
    ideal = sj.project(spectra, camera.response)
    real = sj.demosaic(sj.quantize(sj.add_noise(KEY, sj.mosaic(ideal))))
    for name, expected in {"ideal": ideal, "clean": sj.quantize(ideal), "real": real}.items():
        np.testing.assert_array_equal(sj.simulate(KEY, spectra, camera, name), expected)
    assert not np.array_equal(sj.simulate(jax.random.key(1), spectra, camera, "real"), real)


def test_a_misspelt_scenario_gets_a_suggestion(camera):
    with pytest.raises(sj.InputError, match="Did you mean 'real'"):
        sj.simulate(KEY, np.ones((2, 2, 31)), camera, "reel")


def test_cameras_are_the_same_up_to_rounding_in_every_channel(camera):
    weak_blue = camera._replace(response=camera.response * [1, 1, 1e-3])
    peaks = weak_blue.response.max(axis=0)
    for change, is_same in [(5e-5 * peaks, True), ([0, 0, 2e-4] * peaks, False), (np.nan, False)]:
        other = weak_blue._replace(response=weak_blue.response + change)
        assert same_camera(weak_blue, other) is same_camera(other, weak_blue) is is_same
    brighter = camera._replace(response=1.01 * camera.response)
    assert not same_camera(camera, brighter) and same_camera(camera, brighter, tolerance=0.015)
    assert not same_camera(camera, camera._replace(wavelengths=camera.wavelengths + 1))
    assert not same_camera(camera, jax.tree.map(lambda x: x[1:], camera))
