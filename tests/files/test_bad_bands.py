"""No result depends on the values in a band that is marked as bad."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import OpenEXR
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sissr_jax import Cube, InputError, calibrate, extract, read_cube, write_cube
from sissr_jax.config import DataConfig
from sissr_jax.data.dataset import SPLITS
from sissr_jax.data.sets import Split, prepare

GRID = np.arange(400.0, 701, 10)
GOOD = GRID != 540
FLAT = np.full((8, 8, 31), 0.5, np.float32)
RAMP = np.random.default_rng(0).uniform(0.2, 1, (8, 8, 1)) * GRID / 700


def spoilt(data, good=GOOD, value=-9):
    return Cube(np.where(good, data, value).astype(np.float32), GRID, good_bands=good)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cube("flat.hdr", spoilt(FLAT))


@given(st.sets(st.integers(0, 11), max_size=4), st.integers(0, 99), st.sampled_from([-9, np.nan]))
def test_interpolation_agrees_with_numpy_on_any_grid(bad, seed, value):
    random, good = np.random.default_rng(seed), ~np.isin(np.arange(12), list(bad))
    grid, values = random.permutation(400.0 + np.arange(300))[:12], random.random(12)
    cube = Cube(np.where(good, values, value)[None, None], grid, good_bands=good).interpolated("a")
    order = np.argsort(grid[good])
    expected = np.interp(grid, grid[good][order], values[good][order])
    np.testing.assert_allclose(cube.data[:][0, 0], expected)
    assert cube.good.all()


def test_extract_has_no_mean_there_and_the_colour_of_the_rest():
    table = extract("flat.hdr", points=[(1, 1)], size=2, lab=True, spread=True)
    np.testing.assert_array_equal(table.mean[0], np.where(GOOD, 0.5, np.nan))
    np.testing.assert_array_equal(table.spread[0], np.where(GOOD, 0, np.nan))
    np.testing.assert_array_equal(table.known[0], 4 * GOOD)
    np.testing.assert_allclose(table.lab[0], [116 * 0.5 ** (1 / 3) - 16, 0, 0], atol=1e-3)


def test_simulate_interpolates(sissr):
    write_cube("bad.npz", spoilt(RAMP))
    write_cube("sound.npz", Cube(RAMP, GRID))
    assert "interpolated" in sissr("simulate", "bad.npz", "-o", "bad.npy")[2]
    sissr("simulate", "sound.npz", "-o", "sound.npy")
    np.testing.assert_allclose(np.load("bad.npy"), np.load("sound.npy"), atol=1e-6)


def test_no_colour_is_made_up_across_a_wide_gap(refusal):
    write_cube("gap.npz", spoilt(FLAT, np.abs(GRID - 450) > 20))
    Path("p.csv").write_text("x,y\n1,1\n")
    assert "too much" in refusal("simulate", "gap.npz", "-o", "a.npy")
    assert "too much" in refusal("extract", "gap.npz", "--points=p.csv", "--lab", "-o", "s.csv")


@pytest.mark.parametrize("options", [[], ["--resample"]])
def test_compare_leaves_out_the_bad_bands_of_both(sissr, options):
    write_cube("b.npz", spoilt(0.9 * FLAT, GRID != 600, np.nan))
    _, out, err = sissr("compare", "flat.hdr", "b.npz", "--json", "-o", "out", *options)
    scores = {name: entry["value"] for name, entry in json.loads(out).items()}
    lightness = 116 * (0.5 ** (1 / 3) - 0.45 ** (1 / 3))
    found = [scores[name] for name in ("mrae", "rmse", "sam", "de76")]
    assert found == pytest.approx([10, 0.05, 0, lightness], abs=1e-3)
    assert "2 of 31" in err
    bands = np.loadtxt("out/bands.csv", delimiter=",", skiprows=1)[:, 0]
    np.testing.assert_array_equal(bands, GRID[GOOD & (GRID != 600)])


def test_info_and_the_preview_of_an_exr_leave_them_out(sissr):
    assert json.loads(sissr("info", "flat.hdr", "--json")[1])["minimum"] == 0.5
    sissr("convert", "flat.hdr", "a.exr")
    np.testing.assert_allclose(OpenEXR.File("a.exr").channels()["RGB"].pixels, 0.5, atol=1e-5)


def test_convert_keeps_their_values_and_their_marks(sissr):
    sissr("convert", "flat.hdr", "a.tif", "--divide=2")
    cube = read_cube("a.tif")
    np.testing.assert_array_equal(cube.data, spoilt(FLAT).data / 2)
    np.testing.assert_array_equal(cube.good_bands, GOOD)
    assert "read as good" in sissr("convert", "flat.hdr", "a.npy")[2]


def test_they_do_not_count_against_a_white_reference():
    good = GRID > 600
    cube = calibrate(1000 * FLAT, spoilt(2000 * FLAT[:2], good))
    np.testing.assert_allclose(cube.data[..., good], 0.5)


def stored(rules, **options):
    builder = prepare(DataConfig(rules=rules, **{"name": "folder", "source": "cubes"} | options))
    return np.array([shot.spectra for shot in Split.of(builder, *SPLITS)])


@pytest.mark.parametrize("options", [{}, {"resample": "400:700:10"}])
def test_a_data_set_is_interpolated_unless_its_run_began_earlier(options):
    for name in "abc":
        write_cube(f"cubes/{name}.npz", spoilt(RAMP))
    np.testing.assert_array_equal(stored(2, **options), [spoilt(RAMP).data] * 3)
    np.testing.assert_allclose(stored(3, **options), [RAMP] * 3, rtol=1e-6)
    write_cube("cubes/d.npz", spoilt(RAMP, GRID > 550))
    with pytest.raises(InputError, match="bad bands of d"):
        stored(3, **options)


BUILDER = """
from sissr_jax import open_cube
from sissr_jax.data_builders.base import CubeBuilder, Scene

class Mine(CubeBuilder):
    def files(self):
        return [self.source]

    def scenes(self, downloads):
        return {"train": [Scene("a", lambda: open_cube(self.source))]}
"""


def test_a_users_builder_is_prepared_anew_and_its_wavelengths_are_checked():
    Path("mine.py").write_text(BUILDER)
    options = {"name": "mine.py:Mine", "source": "flat.hdr"}
    assert (stored(2, **options).min(), stored(3, **options).min()) == (-9, 0.5)
    write_cube("flat.hdr", dataclasses.replace(spoilt(FLAT), wavelengths=GRID + 20), force=True)
    with pytest.raises(InputError, match="420-720 nm, but the data set"):
        stored(3, **options)
