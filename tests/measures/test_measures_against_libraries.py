"""The measures beside colour-science, scikit-image and SciPy, on random input."""

import colour
import numpy as np
import pytest
import scipy.spatial.distance
import scipy.stats
import skimage.metrics
from hypothesis import given
from hypothesis import strategies as st

import sissr_jax as sj
from sissr_jax.measures import colorimetric
from sissr_jax.measures.similarity import gaussian_mssim
from sissr_jax.physics.colour import xyz_to_srgb

seeds = st.integers(0, 2**16)


def cubes(seed):
    """Two unrelated cubes of vivid and dark colours."""
    random = np.random.default_rng(seed)
    shapes = np.repeat(random.random((2, 12, 13, 4)) ** 2, 8, axis=-1)[..., :31] + 0.001
    return (shapes * random.uniform(0.005, 0.99, (2, 12, 13, 1))).astype(np.float32)


@given(seeds)
def test_scikit_image(seed):
    reference, estimate = cubes(seed)
    estimate = 0.7 * reference + 0.3 * estimate
    wide, ssim = (reference.astype(float), estimate.astype(float)), {"channel_axis": -1}
    ssim |= {"data_range": 1}
    bell = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    expected = {
        sj.measures.mse: skimage.metrics.mean_squared_error(*wide),
        sj.measures.rmse: np.sqrt(skimage.metrics.mean_squared_error(*wide)),
        sj.measures.psnr: skimage.metrics.peak_signal_noise_ratio(*wide, data_range=1),
        sj.measures.mssim: skimage.metrics.structural_similarity(*wide, **ssim),
        gaussian_mssim: skimage.metrics.structural_similarity(*wide, **ssim, **bell),
    }
    for measure, value in expected.items():
        assert measure(reference, estimate) == pytest.approx(value, rel=1e-4)


@given(seeds)
def test_scipy_and_numpy(camera, seed):
    x, y = cubes(seed).reshape(2, -1, 31).astype(float)
    cosine = 1 - scipy.spatial.distance.cdist(x, y, "cosine").diagonal()
    expected = {
        "gfc": cosine,
        "appsa": np.arccos(cosine),
        "sam": np.degrees(np.arccos(cosine)),
        "mange": np.degrees(np.arccos(cosine)),
        "msid": scipy.stats.entropy(x, y, axis=-1) + scipy.stats.entropy(y, x, axis=-1),
        "mrae": 100 * np.mean(np.abs(y / x - 1), axis=-1),
        "bpmrae": 100 * np.mean(np.abs((y @ camera.response) / (x @ camera.response) - 1), axis=-1),
    }
    for name, values in expected.items():
        found = sj.measures.get(name).map(x, y, sj.measures.Conditions(camera.response))
        np.testing.assert_allclose(found, values, rtol=1e-4)


@given(seeds)
def test_colour_science(seed):
    shape = colour.SpectralShape(400, 700, 10)
    observer = colour.MSDS_CMFS["CIE 1931 2 Degree Standard Observer"].copy().align(shape)
    light = colour.SDS_ILLUMINANTS["D65"].copy().align(shape)

    def xyz(spectra):
        return colour.msds_to_XYZ(spectra, observer, light, method="Integration", shape=shape) / 100

    pair, white = cubes(seed), colour.XYZ_to_xy(xyz(np.ones(31)))
    lab = colour.XYZ_to_Lab(xyz(pair), white)
    prolab = colour.XYZ_to_ProLab(xyz(pair), white)
    expected = {
        "de76": colour.delta_E(*lab, method="CIE 1976"),
        "de94": colour.delta_E(*lab, method="CIE 1994"),
        "de00": colour.delta_E(*lab, method="CIE 2000"),
        "prolab": np.linalg.norm(prolab[0] - prolab[1], axis=-1),
    }
    for name, values in expected.items():
        found = sj.measures.get(name).map(*pair, sj.load_conditions())
        np.testing.assert_allclose(found, values, rtol=1e-4)
    srgb = np.clip(colour.XYZ_to_sRGB(xyz(pair)), 0, 1)
    np.testing.assert_allclose(xyz_to_srgb(xyz(pair)), srgb, atol=2e-3)


def test_ciede2000_for_all_pairs_of_hues_and_for_grey():
    hues = np.radians(np.r_[0.5:360:7, 359.9, 0.1])
    ring = np.stack([np.full_like(hues, 50), 40 * np.cos(hues), 40 * np.sin(hues)], axis=-1)
    ring = np.r_[ring, [[60, 0, 0]]].astype(np.float32)
    first, second = np.broadcast_arrays(ring[:, None], ring * np.float32([1.1, 0.7, 0.7]))
    found = colorimetric.ciede2000(*map(sj.physics.camera.as_float, (first, second)))
    np.testing.assert_allclose(found, colour.delta_E(first, second, "CIE 2000"), rtol=1e-4)


def test_colours_do_not_depend_on_the_grid():
    def white(wavelengths):
        return sj.load_conditions(wavelengths).xyz_weights.sum(axis=0)

    uneven = np.r_[380:500:2, 500:1001:10]
    np.testing.assert_allclose(white(uneven), [0.9505, 1, 1.0888], atol=0.003)
