import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax import methods
from sissr_jax.measures import Conditions
from sissr_jax.methods.regression import Linear, RootPolynomial, root_polynomial_features
from sissr_jax.methods.sparse_coding import SparseCoding, k_svd, matching_pursuit

KEY = jax.random.key(0)
GAINS = [10.0**exponent for exponent in range(-8, 9)] + [0.37]


@pytest.fixture(scope="module")
def image():
    rgb = np.random.default_rng(0).random((14, 12, 3), np.float32)
    rgb[:3, :4] = 0
    return rgb


@pytest.fixture(scope="module")
def network(image):
    module = sj.backbones.UNet(widths=(8, 8))
    return module.apply, jax.jit(module.init)(KEY, image)


@pytest.fixture(scope="module")
def pixels(camera):
    """Smooth, positive spectra of many brightnesses."""
    random = np.random.default_rng(0)
    curves = np.cos(np.outer(np.arange(4), np.linspace(0, np.pi, 31)))
    spectra = np.exp(random.normal(0, 0.4, (600, 4)) @ curves).astype(np.float32)
    return methods.Pixels(jnp.asarray(spectra @ camera.response), jnp.asarray(spectra))


def is_invariant(apply, variables, rgb, gain):
    plain = apply(variables, rgb)
    assert plain.any()
    return np.abs(apply(variables, gain * rgb) / gain - plain).max() <= 1e-4 * np.abs(plain).max()


def pixel_gains(rgb):
    return 10 ** np.random.default_rng(1).uniform(-8, 8, (*rgb.shape[:-1], 1)).astype(np.float32)


@pytest.mark.parametrize(
    ("method", "invariant"),
    [("sissr", True), ("ssr_n_input", True), ("ssr", False), ("ssr_n", False)],
)
def test_invariance(network, camera, image, method, invariant):
    apply = jax.jit(methods.WRAPPERS[method](network[0], camera))
    for gain in [*(gain for gain in GAINS if gain != 1), pixel_gains(image)]:
        assert is_invariant(apply, network[1], image, gain) == invariant


def test_black_gives_zeros_and_finite_gradients(network, camera, image):
    apply = jax.jit(methods.sissr(network[0], camera))
    assert not apply(network[1], image)[:3, :4].any()
    assert not apply(network[1], 0 * image).any()

    gradient = jax.jit(jax.grad(lambda *x: apply(*x).sum(), argnums=(0, 1)))
    dead = jax.tree.map(jnp.zeros_like, network[1])
    for inputs in [(network[1], image), (network[1], 0 * image), (dead, image)]:
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient(*inputs)))


def test_ssr_n_keeps_the_shape_of_each_spectrum(network, camera, image):
    plain, scaled = (f(network[0], camera)(network[1], image) for f in (methods.ssr, methods.ssr_n))
    assert sj.measures.sam(plain[3:], scaled[3:]) < 1e-3


@pytest.mark.parametrize("chunk", [None, 1, 2])
def test_gain_sweep_equals_a_loop(network, camera, chunk):
    spectra = np.random.default_rng(0).random((2, 6, 7, 31), np.float32)
    rgb, gains = spectra @ camera.response, [0.1, 1.0, 10.0]
    apply = jax.jit(methods.ssr(network[0], camera))
    options = {"conditions": Conditions(floor=0.2), "chunk": chunk}
    scores = sj.gain_sweep(apply, network[1], rgb, spectra, gains, **options)
    assert scores["mrae"].shape == (3, 2)
    for i, gain in enumerate(gains):
        error = np.abs(apply(network[1], gain * rgb) - gain * spectra)
        mrae = 100 * np.mean(np.asarray(error / (gain * spectra)), (1, 2, 3), where=spectra >= 0.2)
        np.testing.assert_allclose(scores["mrae"][i], mrae, rtol=1e-4)
        np.testing.assert_allclose(scores["rmse"][i], np.mean(error**2, (1, 2, 3)) ** 0.5, 1e-4)


def test_exposure_clips_and_quantises_where_gain_does_not(camera):
    grey = np.full((4, 4, 31), 0.4, np.float32)
    apply = methods.sissr(lambda variables, rgb: jnp.ones((*rgb.shape[:-1], 31)), camera)
    scores = sj.exposure_sweep(KEY, apply, None, grey, camera, "clean", [0.001, 1, 10])
    np.testing.assert_allclose(scores["mrae"], [100, 0, 75], atol=1e-3)


def test_root_polynomial_terms():
    counts = [root_polynomial_features(np.ones(3), degree).size for degree in range(1, 7)]
    assert counts == [3, 6, 13, 22, 40, 55]
    terms = np.sort(root_polynomial_features(np.array([[4.0, 9, 25], [4, 9, -1]]), 2))
    np.testing.assert_allclose(terms, [[4, 6, 9, 10, 15, 25], [0, 0, 0, 4, 6, 9]], rtol=1e-5)


def test_linear_fit_minimises_the_squared_relative_error(camera, pixels):
    linear = Linear()
    estimate = linear.apply(linear.fit(KEY, pixels, pixels, camera, 0.0), pixels.rgb)
    rgb, spectra = np.asarray(pixels.rgb, float), np.asarray(pixels.spectra, float)
    columns = [np.linalg.lstsq(rgb / band[:, None], np.ones(len(rgb)))[0] for band in spectra.T]
    expected = rgb @ np.stack(columns, axis=-1)
    assert sj.measures.mrae(expected, estimate) < 1
    assert sj.measures.mrae(spectra, estimate) <= 1.001 * sj.measures.mrae(spectra, expected)


@pytest.mark.parametrize("baseline", [Linear(), RootPolynomial(), SparseCoding(atoms=32)])
def test_classical_methods_fit_and_are_invariant(baseline, camera, pixels):
    variables = jax.jit(baseline.fit, static_argnums=4)(KEY, pixels, pixels, camera, 0.0)
    apply = jax.jit(baseline.apply)
    flat = np.broadcast_to(pixels.rgb.mean(axis=-1, keepdims=True), pixels.spectra.shape)
    error = sj.measures.mrae(pixels.spectra, apply(variables, pixels.rgb))
    assert error < 0.7 * sj.measures.mrae(pixels.spectra, flat)
    rgb = pixels.rgb.at[0].set(0)
    assert not apply(variables, rgb)[0].any()
    assert all(is_invariant(apply, variables, rgb, gain) for gain in [*GAINS, pixel_gains(rgb)])


def test_three_atoms_reproduce_the_rgb(camera, pixels):
    coder = SparseCoding(atoms=32, rounds=1)
    spectra = coder.apply(coder.fit(KEY, pixels, pixels, camera, 0.0), pixels.rgb)
    np.testing.assert_allclose(spectra @ camera.response, pixels.rgb, rtol=1e-3)


def test_matching_pursuit_recovers_a_sparse_sum():
    atoms = sj.normalize(np.random.default_rng(0).normal(size=(60, 40)))
    chosen, weights = matching_pursuit(3 * atoms[7] - 2 * atoms[20] + atoms[41], atoms, 3)
    assert chosen.tolist() == [7, 20, 41]
    np.testing.assert_allclose(weights, [3, -2, 1], atol=1e-5)


def test_k_svd_finds_a_planted_dictionary():
    random = np.random.default_rng(0)
    planted = sj.normalize(random.normal(size=(12, 30)))
    codes = random.permuted(random.normal(size=(400, 12)) * (np.arange(12) < 2), axis=1)
    start = sj.normalize(planted + random.normal(0, 0.15, planted.shape))
    found = k_svd(jnp.asarray(codes @ planted), start, 2, 15)
    assert np.sum(start * planted, axis=-1).max() < 0.9
    assert np.abs(np.sum(found * planted, axis=-1)).min() > 0.999
