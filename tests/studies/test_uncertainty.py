import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from sissr_jax.studies.uncertainty import estimate, gap


def draw(random, seeds, scenes, spreads=(1, 1, 1)):
    shapes = (seeds, 1), (1, scenes), (seeds, scenes)
    return sum(random.normal(0, s, shape) for s, shape in zip(spreads, shapes, strict=True))


@pytest.mark.parametrize("shape", [(1, 8), (5, 1)])
def test_along_one_axis_it_is_students_t(shape):
    random = np.random.default_rng(0)
    one, other = draw(random, *shape), draw(random, *shape)
    expected = scipy.stats.ttest_rel(one.ravel(), other.ravel())
    found = gap(one, other, same_seeds=True)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert found.p == pytest.approx(expected.pvalue)


def test_other_seeds_on_one_scene_are_no_bolder_than_welchs_test():
    random = np.random.default_rng(1)
    one, other = draw(random, 3, 1), 3 * draw(random, 6, 1)
    expected = scipy.stats.ttest_ind(one.ravel(), other.ravel(), equal_var=False)
    assert expected.pvalue <= gap(one, other, same_seeds=False).p < expected.pvalue + 0.05


@pytest.mark.parametrize("spreads", [(0, 1, 0.3), (1, 1, 1), (1, 0.3, 0.3), (0, 0, 1)])
def test_the_interval_covers_the_truth_about_as_often_as_it_says(spreads):
    random = np.random.default_rng(2)
    found = [estimate(draw(random, 3, 8, spreads)) for _ in range(600)]
    assert 0.93 < np.mean([e.low < 0 < e.high for e in found]) < 0.985
    assert all(e.may_be_chance == (e.low < 0 < e.high) for e in found)


@given(st.integers(0, 99), st.floats(-50, 50), st.floats(0.01, 100))
def test_it_follows_a_shift_and_a_scale(seed, shift, scale):
    scores = draw(np.random.default_rng(seed), 3, 5)
    expected = scale * np.array(estimate(scores)[:3]) + shift
    assert estimate(scale * scores + shift)[:3] == pytest.approx(expected, abs=1e-8)


def test_what_cannot_be_told_may_be_chance():
    same = np.ones((3, 4))
    assert gap(same, same, same_seeds=True) == (0, 0, 0, 1)
    for scores in (np.ones((1, 1)), np.full((2, 3), np.inf)):
        assert np.isnan(estimate(scores).low) and estimate(scores).may_be_chance
