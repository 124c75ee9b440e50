import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sissr_jax import InputError, resample
from sissr_jax.files.wavelengths import in_nm, parse_grid
from sissr_jax.physics.bands import band_means, share_out, widths

FINE = np.arange(380.0, 781.0)


@given(st.integers(0, 2**16), st.integers(2, 300), st.integers(1, 300))
def test_a_straight_line_survives_any_two_grids_in_any_order(seed, known, wanted):
    random = np.random.default_rng(seed)
    source = random.permutation(np.r_[400, 700, random.uniform(400, 700, known - 2)])
    target = random.uniform(400, 700, wanted)
    np.testing.assert_allclose(resample(3 * source - 5, source, target), 3 * target - 5, rtol=1e-9)


def test_coarsening_keeps_the_energy_of_a_line_between_the_new_centres():
    line, target = (FINE == 546).astype(float), np.arange(400, 701, 10)
    assert 10 * resample(line, FINE, target).sum() == pytest.approx(1)
    assert not resample(line, FINE, target, integrate=False).any()


def test_coarsening_is_the_mean_over_each_band():
    target = np.arange(400, 701, 20)
    exact = 2 * 15 / 20 * np.sin(target / 15) * np.sin(10 / 15)
    np.testing.assert_allclose(resample(np.sin(FINE / 15), FINE, target), exact, atol=1e-3)


def test_refining_interpolates_and_nan_stays_local():
    found = resample([[1, 3, np.nan, 7]], [400, 410, 420, 430], [400, 405, 410, 415, 430])
    np.testing.assert_array_equal(found, [[1, 2, 3, np.nan, 7]])


def test_it_never_extrapolates():
    assert resample([1, 2], [453.5, 500], [453.3])[0] == 1
    with pytest.raises(InputError, match="covers 400-500 nm"):
        resample([1, 2], [400, 500], [450, 510])


def test_wavelengths_in_words_and_units():
    assert len(parse_grid("360:830:4")) == 118
    np.testing.assert_array_equal(in_nm([0.4, 0.55]), [400, 550])
    np.testing.assert_array_equal(in_nm([25000, 20000], "Wavenumber"), [400, 500])
    assert in_nm([1, 2, 3]) is None
    for text in ("400-700", "700:400:10", "400:700:0", "400:700"):
        with pytest.raises(InputError, match="400:700:10"):
            parse_grid(text)


@given(st.integers(0, 2**16), st.integers(440, 660))
def test_no_spike_falls_between_uneven_bands(seed, place):
    random = np.random.default_rng(seed)
    grid = random.permutation(400 + np.cumsum(random.uniform(10, 40, 30)))
    assert band_means(place == FINE, FINE, grid) @ widths(grid) == pytest.approx(1)


@given(st.integers(0, 2**16), st.integers(1, 50))
def test_shared_out_weights_sum_a_spectrum_as_if_it_were_interpolated(seed, bands):
    random = np.random.default_rng(seed)
    grid, spectrum = random.uniform(400, 700, bands), random.random(bands)
    weights, order = random.random((len(FINE), 3)), np.argsort(grid)
    expected = np.interp(FINE, grid[order], spectrum[order]) @ weights
    np.testing.assert_allclose(spectrum @ share_out(weights, FINE, grid), expected)
