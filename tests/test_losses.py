import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sissr_jax import InputError, losses, measures

SHAPE = (2, 8, 8, 31)
COLOURFUL = np.random.default_rng(0).uniform(0.05, 0.9, SHAPE).astype(np.float32)
GREY, BLACK = np.full(SHAPE, 0.5, np.float32), np.zeros(SHAPE, np.float32)


@pytest.mark.parametrize("name", losses.LOSSES)
def test_value_and_gradient_are_finite_in_hard_places(camera, name):
    conditions = measures.Conditions(response=camera.response, xyz_weights=camera.response)
    loss = jax.jit(jax.value_and_grad(losses.get(name, conditions), argnums=1))
    holed = np.where(np.arange(8)[:, None] == 0, np.nan, COLOURFUL)
    for reference in (COLOURFUL, GREY, BLACK, holed, np.nan * GREY):
        for estimate in (COLOURFUL, GREY, BLACK, COLOURFUL - 0.3):
            value, gradient = loss(reference, estimate)
            assert np.isfinite(value)
            assert np.isfinite(gradient).all()
            if reference is estimate:
                assert value == pytest.approx(0, abs=1e-4)
    assert loss(COLOURFUL, GREY)[0] > 1e-3


@pytest.mark.parametrize("band", [0.0, -0.2])
def test_sid_pulls_a_dead_band_up(band):
    gradient = jax.grad(losses.get("sid"), argnums=1)(jnp.ones(5), jnp.ones(5).at[2].set(band))
    assert gradient[2] < -0.1


def test_alignment_removes_only_one_gain_per_image():
    gains = np.array([0.1, 7], np.float32).reshape(2, 1, 1, 1)
    assert losses.get("aligned_mrae")(COLOURFUL, gains * COLOURFUL) < 1e-3
    assert losses.get("aligned_mrae")(COLOURFUL, np.arange(1, 9)[:, None] * COLOURFUL) > 10
    assert losses.get("aligned_mrae")(COLOURFUL, -COLOURFUL) == pytest.approx(200)


def test_l1_and_derivative():
    reference, estimate = np.array([1.0, 2, 4]), np.array([2.0, 3, 2])
    assert losses.get("l1")(reference, estimate) == pytest.approx(4 / 3)
    assert losses.get("derivative")(reference, estimate) == pytest.approx(3 / 2)
    assert losses.get("shape_derivative")(reference, 7 * reference) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("spec", ["mrae+0.1*sam", " 1e+0 * mrae + 1e-1*sam", ".1*sam+mrae"])
def test_weighted_sums(spec):
    parts = measures.mrae.loss(COLOURFUL, GREY), measures.sam.loss(COLOURFUL, GREY)
    assert losses.get(spec)(COLOURFUL, GREY) == pytest.approx(float(parts[0] + 0.1 * parts[1]))


def test_a_custom_function(tmp_path):
    (tmp_path / "mine.py").write_text("def cubed(x, y):\n    return abs(x - y) ** 3\n")
    assert losses.get(f"2*{tmp_path}/mine.py:cubed")(GREY, BLACK) == pytest.approx(0.25)
    assert losses.get(f"{tmp_path}/mine.py:cubed")(np.array([np.nan, 2]), np.zeros(2)) == 4
    with pytest.raises(InputError, match="defines no loss called 'other'"):
        losses.get(f"{tmp_path}/mine.py:other")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("mare", "Did you mean 'mrae'"),
        ("mrae+", "Write it like"),
        ("sam*0.1", "Write it like"),
        ("absent.py:loss", "no Python file"),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises(InputError, match=message):
        losses.get(spec)
