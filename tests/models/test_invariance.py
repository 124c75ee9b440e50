"""The shipped model follows exposure for every colour and camera, on small and large images."""

import jax
import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax import colour_tables
from sissr_jax.methods import match_rgb
from sissr_jax.methods.consistency import unmatched
from sissr_jax.optics.cameras import NAMES

COLOURS = np.random.default_rng(0).random((100_000, 3), np.float32)
QUICK = [("sigma", "FL11"), ("cie1964", "D65")]
SETUPS = [pytest.param(*setup, 8192) for setup in QUICK] + [
    pytest.param(name, light, len(COLOURS), marks=pytest.mark.slow)
    for name in NAMES
    for light in ("D65", "A", "FL11")
]


@pytest.fixture(scope="module")
def model():
    return sj.load_model()


def differences(found, expected):
    return np.abs(found - expected).max(axis=-1) / expected.max(axis=-1)


@pytest.mark.parametrize(("name", "light", "count"), SETUPS)
def test_gains_and_the_table_keep_every_spectrum(model, name, light, count):
    camera, colours = sj.load_camera(name).under(light), COLOURS[:count]
    spectra = np.asarray(model.reconstruct(colours, camera))
    assert (spectra.max(axis=-1) <= 13 * colours.max(axis=-1) + 1e-6).all()
    for gain in np.float32([3, 0.013]):
        assert differences(model.reconstruct(gain * colours, camera) / gain, spectra).max() < 1e-3
    large = model.cube(np.resize(colours, (2**19 // count + 1, count, 3)), camera)
    assert differences(large.data[:1][0], spectra).max() < 0.015


@pytest.mark.parametrize(("name", "light"), QUICK)
def test_the_colours_of_real_surfaces_are_matched(model, name, light):
    camera = sj.load_camera(name).under(light)
    colours = np.float32(np.resize(colour_tables.reflectances(), (8192, 31)) @ camera.response)
    assert not unmatched(model.reconstruct(colours, camera), colours, camera.response).any()


def test_the_projection_has_no_jump_on_the_way_out_of_the_gamut():
    response = sj.load_camera("sigma").under("FL11").response
    match, ends = jax.jit(match_rgb), np.float32([[1, 1, 1], [0.2, 0.76, 0.82]])
    for is_whole_way in (True, False):  # The second time, along the first one's steepest step.
        colours = np.linspace(*ends, 2048)
        spectra = np.asarray(match(np.full((2048, 31), 0.6, np.float32), colours, response))
        if is_whole_way:
            assert unmatched(spectra, colours, response)[np.array([0, -1])].tolist() == [0, 1]
        steps = differences(spectra[1:], spectra[:-1])
        ends = colours[steps.argmax() :][:2]
    assert steps.max() < 2e-3


def test_the_gradient_is_finite_at_the_edge_of_the_gamut_and_beyond(camera):
    def total(spectra, colours):
        return match_rgb(spectra, colours, camera.response).sum()

    gradients = jax.jit(jax.grad(total, (0, 1)))(np.full((256, 31), 0.5), COLOURS[:256] - 0.05)
    assert all(np.isfinite(gradient).all() for gradient in gradients)
