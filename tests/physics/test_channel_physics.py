"""Simulation, lighting and calibration, with cameras of other than three channels."""

import jax
import numpy as np
import pytest

from sissr_jax import Camera, InputError
from sissr_jax.measures import Conditions, bpmrae
from sissr_jax.physics.calibration import Pair, fit_camera, fit_gains
from sissr_jax.physics.camera import same_camera
from sissr_jax.physics.correction import fit_correction
from sissr_jax.physics.scenarios import Scenario, simulate

KEY = jax.random.key(0)
VISIBLE = np.linspace(400, 700, 31)
SPECTRA = np.random.default_rng(0).random((200, 31))


def camera_with(channels):
    curves = np.exp(-(((VISIBLE[:, None] - np.linspace(450, 650, channels)) / 50) ** 2))
    return Camera(VISIBLE, (curves / curves.sum(axis=0)).astype(np.float32))


@pytest.mark.parametrize("channels", [1, 5])
def test_real_gives_each_channel_of_each_pixel_its_own_noise(channels):
    scenario = Scenario("real", electrons=2000.0, dark_noise=10.0)
    image = np.asarray(simulate(KEY, np.full((100, 100, 31), 0.3), camera_with(channels), scenario))
    variance = 0.3 / 2000 + (10 / 2000) ** 2 + 1 / 255**2 / 12
    with_neighbour = np.c_[image[1:].reshape(-1, channels), image[:-1].reshape(-1, channels)]
    np.testing.assert_allclose(np.cov(with_neighbour.T) / variance, np.eye(2 * channels), atol=0.05)
    np.testing.assert_allclose(image.mean(axis=(0, 1)), 0.3, atol=1e-3)
    np.testing.assert_allclose(255 * image, np.round(255 * image), atol=1e-4)


@pytest.mark.parametrize("scenario", ["ideal", "clean", "real"])
def test_a_single_spectrum_can_be_simulated(scenario):
    found = simulate(KEY, SPECTRA[0], camera_with(4), scenario)
    np.testing.assert_allclose(found, SPECTRA[0] @ camera_with(4).response, atol=0.03)


def test_what_needs_three_channels_refuses_others():
    camera = camera_with(4)
    with pytest.raises(InputError, match="3 channels, not 4"):
        simulate(KEY, np.ones((16, 16, 31)), camera, "photo")
    with pytest.raises(InputError, match="3 channels, not 4"):
        fit_correction(SPECTRA @ camera.response, SPECTRA, camera)


def test_cameras_with_different_counts_differ():
    assert not same_camera(camera_with(1), camera_with(3))


@pytest.mark.parametrize("channels", [1, 5])
def test_a_traced_camera_can_be_lit(channels):
    camera, power = camera_with(channels), np.linspace(0.5, 2, 31)
    lit = camera.response * power[:, None]
    found = jax.jit(lambda camera: camera.under(power).response)(camera)
    np.testing.assert_allclose(found, lit / lit.sum(axis=0), atol=1e-6)


def test_bpmrae_averages_over_all_channels():
    response = camera_with(5).response
    expected = 100 * np.mean(np.abs(SPECTRA**2 @ response / (SPECTRA @ response) - 1))
    found = bpmrae(SPECTRA, SPECTRA**2, Conditions(response=response))
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("channels", [1, 5])
def test_a_camera_and_its_gains_are_recovered(channels):
    camera, gains = camera_with(channels), np.arange(2, channels + 2)
    pairs = [Pair(SPECTRA, SPECTRA @ camera.response * gains)]
    for fit in (fit_camera(pairs, VISIBLE), fit_gains(pairs, camera)):
        np.testing.assert_allclose(fit.camera.response / gains, camera.response, atol=2e-3)


def test_fitting_refuses_mismatched_and_black_channels():
    one, four = (Pair(SPECTRA, SPECTRA @ camera_with(n).response) for n in (1, 4))
    with pytest.raises(InputError, match="the camera has 4 channels"):
        fit_gains([one], camera_with(4))
    with pytest.raises(InputError, match="Use images of one camera"):
        fit_camera([one, four], VISIBLE)
    with pytest.raises(InputError, match="Channel 3 is black"):
        fit_camera([Pair(SPECTRA, four.rgb * [1, 1, 0, 1])], VISIBLE)
