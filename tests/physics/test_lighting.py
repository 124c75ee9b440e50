"""`Camera.under`."""

import colour
import jax
import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax import colour_tables
from sissr_jax.optics.illuminants import load_light
from sissr_jax.physics.bands import VISIBLE
from sissr_jax.physics.standards import planck

SURFACES = colour_tables.reflectances()[190:]


def test_a_light_is_folded_in_however_it_is_named(camera, tmp_path):
    power = colour.sd_blackbody(2856)[VISIBLE]
    np.savetxt(tmp_path / "lamp.csv", np.c_[VISIBLE, power], delimiter=",")
    expected = camera.response * power[:, None] / (power @ camera.response)
    for light in ("A", "2856K", 2856, 2856.0, tmp_path / "lamp.csv", power, list(power)):
        np.testing.assert_allclose(camera.under(light).response, expected, atol=2e-4)


@pytest.mark.parametrize("grid", [VISIBLE, np.arange(380.0, 781, 5), VISIBLE[::-2]])
def test_daylight_is_not_counted_twice(grid):
    srgb = sj.load_camera("srgb", grid)
    np.testing.assert_allclose(srgb.under("D65").response, srgb.response, atol=1e-6)
    np.testing.assert_allclose(srgb.under("A").response, sj.load_camera("srgb:A", grid).response)


@pytest.mark.parametrize("light", ["A", "D50", "FL11"])
def test_srgb_under_a_light_is_adapted_as_colour_science_does(light):
    xyz, daylight = (np.asarray(sj.load_conditions(light=x).xyz_weights) for x in (light, "D65"))
    adapted = colour.adaptation.chromatic_adaptation_VonKries(
        SURFACES @ xyz, xyz.sum(axis=0), daylight.sum(axis=0), "Bradford"
    )
    response = sj.load_camera("srgb").under(light).response
    expected = colour.XYZ_to_sRGB(adapted, apply_cctf_encoding=False)
    np.testing.assert_allclose(SURFACES @ response, expected, atol=3e-3)
    np.testing.assert_allclose(response.sum(axis=0), 1, atol=1e-6)


@pytest.mark.parametrize("name", ["srgb", "nikon5100"])
def test_powers_and_the_camera_may_be_traced(name):
    camera, powers = sj.load_camera(name), np.stack([load_light("A"), load_light(2000)])
    lit = jax.jit(jax.vmap(sj.Camera.under, (None, 0)))(camera, powers)
    for response, light in zip(lit.response, ("A", 2000), strict=True):
        named = camera.under(light).response
        np.testing.assert_allclose(SURFACES @ response, SURFACES @ named, atol=0.01)
    slope = jax.jit(jax.grad(lambda power: camera.under(power).response[20, 0]))(powers[0])
    assert np.isfinite(slope).all() and slope[20] > 0


def test_plancks_law_broadcasts_and_agrees_with_colour_science():
    found = planck(np.float32(VISIBLE), [[2500], [10_000]])
    expected = np.array([colour.sd_blackbody(kelvin)[VISIBLE] for kelvin in (2500, 10_000)])
    assert found.dtype == np.float64
    np.testing.assert_allclose(found / found[:, :1], expected / expected[:, :1], rtol=1e-9)


def test_curves_that_merely_dip_below_zero_are_not_taken_for_srgb(camera):
    dipping, power = camera._replace(response=camera.response - 0.001), load_light("A")
    expected = dipping.response * power[:, None] / (power @ dipping.response)
    np.testing.assert_allclose(dipping.under("A").response, expected, atol=1e-6)


@pytest.mark.parametrize("light", ["sunn", 20, np.ones(30), -np.ones(31), np.zeros(31)])
def test_a_light_that_is_none_is_refused(camera, light):
    with pytest.raises(sj.InputError, match="illuminant"):
        camera.under(light)
