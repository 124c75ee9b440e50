import json
import warnings

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sissr_jax import InputError, measures
from sissr_jax.measures import MEASURES, Conditions, base
from sissr_jax.measures.similarity import gaussian_mssim

ANGLES = ("sam", "mange", "appsa")
SHAPE_ONLY = (*ANGLES, "gfc", "msid")
COLORIMETRIC = ("de76", "de94", "de00", "prolab")


@pytest.fixture(scope="module")
def conditions(camera):
    return Conditions(response=camera.response, xyz_weights=camera.response)


def pair(seed=0, shape=(9, 8, 31)):
    random = np.random.default_rng(seed)
    reference = random.uniform(0.05, 0.9, shape).astype(np.float32)
    return reference, reference * random.uniform(0.8, 1.1, shape).astype(np.float32)


@pytest.mark.parametrize(("observer", "suffix"), [("cmf_1931_2", "2deg"), ("cmf_1964_10", "10deg")])
def test_golden_values_in_float32(shared, observer, suffix):
    from sissr_jax.physics.colour import xyz_weights

    arrays = np.load(shared / "reference/measures/golden.npz")
    golden = json.loads((shared / "reference/measures/golden.json").read_text())["standard"]
    cubes = arrays["reference"].astype(np.float32), arrays["estimate"].astype(np.float32)
    conditions = Conditions(arrays["crf"], xyz_weights(arrays[observer], arrays["illuminant_d65"]))
    keys = {name: f"{name}_{suffix}" for name in COLORIMETRIC} | {"mssim": "mssim_uniform7"}
    for name, measure in MEASURES.items():
        key = keys.get(name, name)
        expected = golden[key]["value"] * (100 if measure.unit == "%" else 1)
        assert measure(*cubes, conditions) == pytest.approx(float(expected), rel=1e-4), name
        if f"map_{key}" in arrays:
            found = measure.map(*cubes, conditions)
            np.testing.assert_allclose(found, arrays[f"map_{key}"], rtol=1e-4, atol=1e-4)
    assert gaussian_mssim(*cubes) == pytest.approx(golden["mssim_gaussian11"]["value"], rel=1e-4)


def test_there_are_fifteen_in_five_groups():
    assert len(MEASURES) == 15
    assert len({measure.group for measure in MEASURES.values()}) == 5
    assert [name for name, m in MEASURES.items() if m.best == "high"] == ["psnr", "gfc", "mssim"]


@pytest.mark.parametrize("name", MEASURES)
def test_batch_axes_jit_and_vmap_agree(conditions, name):
    measure, (reference, estimate) = MEASURES[name], pair(shape=(2, 9, 8, 31))
    batched = jax.jit(measure)(reference, estimate, conditions)
    mapped = jax.jit(jax.vmap(measure, (0, 0, None)))(reference, estimate, conditions)
    np.testing.assert_allclose(mapped, batched, rtol=1e-5)
    assert measure(reference[1], estimate[1], conditions) == pytest.approx(
        float(batched[1]), rel=1e-4
    )


@pytest.mark.parametrize("name", MEASURES)
def test_nan_in_the_reference_is_left_out_and_counted(conditions, name):
    measure, (reference, estimate) = MEASURES[name], pair()
    expected = measure(reference[1:], estimate[1:], conditions)
    reference[0], estimate[0] = np.nan, 1000
    assert measure(reference, estimate, conditions) == pytest.approx(float(expected), rel=1e-5)
    counts = {"pixels": 8, "windows": 2 * 31, "values": 8 * (3 if name == "bpmrae" else 31)}
    assert measure.left_out(reference, conditions) == counts[measure.counts]
    assert np.isnan(measure.map(reference, estimate, conditions)[0]).all()
    assert np.isnan(measure(reference * np.nan, estimate, conditions))


@pytest.mark.parametrize("name", MEASURES)
def test_black_in_the_reference_counts_only_where_it_is_defined(conditions, name):
    measure, (reference, estimate) = MEASURES[name], pair()
    without = measure(reference[1:], estimate[1:], conditions)
    reference[0] = 0
    value = measure(reference, estimate, conditions)
    if name in (*SHAPE_ONLY, "mrae", "bpmrae"):
        assert value == pytest.approx(float(without), rel=1e-5)
        assert measure.left_out(reference, conditions) > 0
    else:
        assert (value > without) == (measure.best == "low")
        assert measure.left_out(reference, conditions) == 0


@pytest.mark.parametrize("name", MEASURES)
def test_a_broken_estimate_is_never_left_out(conditions, name):
    measure, (reference, estimate) = MEASURES[name], pair()
    good = measure(reference, estimate, conditions)
    estimate[0] = 0
    worse = measure(reference, estimate, conditions)
    assert np.isfinite(worse)
    assert worse > good if measure.best == "low" else worse < good

    estimate[0, 0, 3] = np.nan
    assert np.isnan(measure(reference, estimate, conditions))
    reference[0] = np.nan
    assert np.isnan(jax.jit(measure)(reference, estimate, conditions))


def test_strips_give_what_the_whole_image_does(conditions, monkeypatch):
    monkeypatch.setattr(base, "STRIP_VALUES", 1)
    reference, estimate = pair(shape=(3, 45, 12, 31))
    reference[0, 30], reference[0, 41, :3], reference[1] = np.nan, 0, np.nan
    estimate[2, -1, 0, 0] = np.nan
    chosen = MEASURES | measures.ALIGNED | {"gaussian": gaussian_mssim}
    found = jax.jit(lambda x, y: measures.score(x, y, chosen, conditions))(reference, estimate)
    whole = jax.jit(lambda x, y: {k: m(x, y, conditions) for k, m in chosen.items()})
    for name, expected in whole(reference, estimate).items():
        assert np.isnan(expected).tolist() == [False, True, True]
        np.testing.assert_allclose(found[name], expected, rtol=1e-5, err_msg=name)


def test_closed_forms():
    reference, estimate = np.array([1.0, 0.0, -1.0, 4.0]), np.array([1.5, 9.0, 9.0, 3.0])
    assert measures.mrae(reference, estimate) == pytest.approx(37.5)
    assert measures.mrae(reference, estimate, Conditions(floor=2.0)) == pytest.approx(25)
    assert measures.sam(np.array([1.0, 0]), np.array([1.0, 1])) == pytest.approx(45)
    assert measures.sam(np.ones(5), np.zeros(5)) == pytest.approx(90)
    assert measures.gfc(np.ones(5), np.zeros(5)) == 0
    assert measures.psnr(reference, reference + 0.1) == pytest.approx(20, rel=1e-5)
    assert measures.psnr(reference, reference) == np.inf
    assert measures.msid(np.array([1.0, 1]), np.array([3.0, 1])) == pytest.approx(np.log(3) / 4)


@pytest.mark.parametrize("angle", [1e-2, 1e-4, 1e-6])
def test_small_angles_are_accurate(angle):
    turned = np.array([np.cos(angle), np.sin(angle)], np.float32)
    assert measures.appsa(np.array([1.0, 0]), turned) == pytest.approx(angle, rel=1e-4)


@given(st.integers(0, 2**16))
def test_shape_measures_ignore_a_gain_at_each_pixel(seed):
    reference, estimate = pair(seed)
    gains = 10 ** np.random.default_rng(seed).uniform(-20, 20, (9, 8, 1)).astype(np.float32)
    for name in SHAPE_ONLY:
        expected = MEASURES[name](reference, estimate)
        assert MEASURES[name](reference, gains * estimate) == pytest.approx(
            float(expected), rel=1e-4
        )


@given(st.integers(0, 2**16))
def test_symmetry(conditions, seed):
    reference, estimate = pair(seed)
    for name in MEASURES.keys() - {"mrae", "bpmrae", "de94"}:
        swapped = MEASURES[name](estimate, reference, conditions)
        assert MEASURES[name](reference, estimate, conditions) == pytest.approx(
            float(swapped), rel=1e-4
        )


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_integer_cubes_do_not_wrap(conditions, dtype):
    peak = np.iinfo(dtype).max
    cubes = [(peak * cube).astype(dtype) for cube in pair()]
    for name, measure in MEASURES.items():
        unit = {"mse": float(peak) ** 2, "rmse": peak}.get(name, 1)
        expected = unit * measure(cubes[0] / peak, cubes[1] / peak, conditions)
        assert measure(*cubes, conditions._replace(peak=peak)) == pytest.approx(
            float(expected), rel=1e-4
        )


@pytest.mark.parametrize("shape", [(31,), (1, 8, 31), (9, 8, 1)])
def test_shapes_that_merely_broadcast_are_refused(conditions, shape):
    for measure in MEASURES.values():
        with pytest.raises(InputError, match="must be equal"):
            measure(pair()[0], np.ones(shape), conditions)


def test_a_measure_says_what_it_lacks():
    with pytest.raises(InputError, match="BPMRAE needs the camera"):
        measures.bpmrae(*pair())
    with pytest.raises(InputError, match="dE00 needs the illuminant"):
        measures.de00(*pair())
    with pytest.raises(InputError, match="at least 7x7"):
        measures.mssim(*pair(shape=(6, 20, 31)))


def test_bands_that_come_first_are_noticed_unless_the_conditions_confirm_them():
    planes = np.ones((31, 20, 24))
    for score in (measures.sam, measures.sam.loss):
        with pytest.warns(UserWarning, match="bands came first"):
            score(planes, planes)
    with warnings.catch_warnings(action="error"):
        assert measures.sam(planes, planes, measures.Conditions(np.ones((24, 3)))) < 1e-3
