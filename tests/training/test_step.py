"""Losses, optimisers and backbones of a user's own, on the bare step."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from sissr_jax import InputError, losses
from sissr_jax.config import Config, TrainConfig
from sissr_jax.methods import assemble
from sissr_jax.training.optimizers import OPTIMIZERS, make_optimizer, make_schedule
from sissr_jax.training.progress import to_host
from sissr_jax.training.step import TrainState, make_update

pytestmark = pytest.mark.usefixtures("full_precision")
MINE = Path(__file__).with_name("mine.py")
KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def batch(camera):
    spectra = jnp.asarray(np.random.default_rng(0).uniform(0.2, 0.9, (3, 5, 5, 31)), "f4")
    return losses.Batch(spectra @ camera.response, spectra, camera)


def network(name, **options):
    return assemble(Config(f"{MINE}:{name}", "ssr", options=options), 31)


def run(batch, name="Pixels", steps=1, loss="mse", **fields):
    """Returns the method, the state before and after each step, and the last metrics."""
    train = TrainConfig(steps=steps, schedule="constant", **fields)
    method, optimizer = network(name), make_optimizer(train)
    variables = jax.jit(method.init)(KEY, batch.rgb, batch.camera)
    states = [TrainState(variables, optimizer.init(variables["params"]), variables)]
    update = make_update(method.predict, losses.for_training(loss), optimizer, train.ema)
    update = jax.jit(update)
    for index in range(steps):
        state, metrics = update(states[-1], batch, jax.random.fold_in(KEY, index), index)
        states.append(state)
    return method, states, metrics


def moved(states):
    return jax.tree.map(jnp.subtract, states[-1].variables["params"], states[0].variables["params"])


def test_a_loss_gets_the_rgb_the_camera_and_arguments_and_each_term_is_logged(batch):
    method, states, metrics = run(batch, loss=f"mse+0.5*{MINE}:back(power=2)")
    estimate = np.asarray(method.bind(batch.camera)(states[0].variables, batch.rgb))
    rgb, spectra = np.asarray(batch.rgb), np.asarray(batch.spectra)
    back = np.mean((estimate @ batch.camera.response - rgb) ** 2)
    assert metrics["loss/back"] == pytest.approx(0.5 * back, rel=1e-5)
    assert metrics["loss/mse"] == pytest.approx(np.mean((estimate - spectra) ** 2), rel=1e-5)
    assert metrics["loss"] == pytest.approx(float(metrics["loss/back"] + metrics["loss/mse"]))


@pytest.mark.parametrize("optimizer", ["sgd", f"{MINE}:plain_descent(sign=1)"])
def test_a_clipped_step_of_plain_descent_has_the_length_of_rate_times_clip(batch, optimizer):
    _, states, metrics = run(batch, optimizer=optimizer, learning_rate=0.5, clip=0.01)
    assert metrics["gradient_norm"] > 0.01
    assert optax.tree.norm(moved(states)) == pytest.approx(0.005, rel=1e-3)


def test_adamw_decays_the_weights_apart_from_the_gradient():
    params = {"w": jnp.array([2.0])}
    train = TrainConfig(1, optimizer="adamw", learning_rate=0.1, weight_decay=0.5)
    optimizer = make_optimizer(train)
    updates, _ = optimizer.update({"w": jnp.zeros(1)}, optimizer.init(params), params)
    assert updates["w"] == pytest.approx(-0.1 * 0.5 * 2)


@pytest.mark.parametrize("pattern", ["body", "bo*", "params/body/", "body/kernel, body/bias"])
def test_frozen_weights_stay_even_under_weight_decay(batch, pattern):
    change = moved(run(batch, freeze=pattern, weight_decay=0.1)[1])
    assert optax.tree.norm(change["body"]) == 0 < optax.tree.norm(change["head"])


def test_the_average_weighs_the_steps_and_not_the_random_start(batch):
    states = run(batch, steps=3, ema=0.5, learning_rate=0.1)[1]
    kernels = [state.variables["params"]["head"]["kernel"] for state in states[1:]]
    expected = np.average(kernels, axis=0, weights=[1, 2, 4])
    np.testing.assert_allclose(states[-1].average["params"]["head"]["kernel"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"optimizer": "adamm"}, "Did you mean 'adam'"),
        ({"optimizer": "sgd(moment=1)"}, "moment"),
        ({"optimizer": "sgd(0.9)"}, "Use keyword arguments"),
        ({"freeze": "tail"}, "The layers are: body, head"),
        ({"freeze": "*"}, "every weight"),
        ({"final_rate": 1e-4}, "no final rate"),
        ({"loss": f"{MINE}:back(exponent=2)"}, "exponent"),
        ({"name": "Short"}, r"returns \(3, 5, 5, 30\)"),
    ],
)
def test_mistakes_are_named(batch, fields, message):
    with pytest.raises(InputError, match=message):
        run(batch, **fields)


def test_stages_end_at_the_final_rate():
    schedule = make_schedule(TrainConfig(100, schedule="halving", final_rate=1e-3))
    assert [schedule(0), schedule(99)] == pytest.approx([3e-3, 1e-3])


@pytest.mark.parametrize("name", ["InLinen", "InNnx"])
def test_dropout_and_batch_statistics_are_on_in_training_alone(batch, name):
    method, (before, after), _ = run(batch, name)
    predict = jax.jit(method.predict)

    def spectra(key):
        return predict(after.variables, batch.rgb, batch.camera, key=key)[0].spectra

    assert not np.allclose(spectra(KEY), spectra(jax.random.key(1)))
    np.testing.assert_array_equal(spectra(KEY), spectra(KEY))
    alone = predict(after.variables, batch.rgb[1], batch.camera)[0].spectra
    np.testing.assert_allclose(alone, spectra(None)[1], atol=1e-5)

    (kernel,) = (x for x in jax.tree.leaves(before.variables["params"]) if x.ndim == 4)
    layout = ("NHWC", "HWIO", "NHWC")
    features = jax.lax.conv_general_dilated(batch.rgb, kernel, (1, 1), "SAME", None, None, layout)
    state = {key: value for key, value in after.variables.items() if key != "params"}
    mean, _ = jax.tree.leaves(state)
    np.testing.assert_allclose(mean, 0.2 * features.mean(axis=(0, 1, 2)), atol=1e-5)


def test_dropout_that_is_always_on_trains_and_predicts(batch):
    method, states, _ = run(batch, "AlwaysDrops")
    assert np.isfinite(method.bind(batch.camera)(states[-1].variables, batch.rgb)).all()


def test_a_method_knows_its_reach_only_if_both_parts_say_theirs():
    assert (network("InNnx", rate=0.1).reach, network("InLinen").reach) == (1, None)


@pytest.mark.parametrize("name", ["ByField", "ByArgument"])
def test_the_switch_may_be_a_field_or_an_argument_of_an_nnx_call(batch, name):
    method = network(name)
    variables = method.init(KEY, batch.rgb, batch.camera)
    kernel = next(x for x in jax.tree.leaves(variables) if x.ndim == 2)
    in_training, in_use = (
        method.predict(variables, batch.rgb, batch.camera, key=key)[0].spectra
        for key in (KEY, None)
    )
    np.testing.assert_allclose(in_use, batch.rgb @ kernel, atol=1e-5)
    assert not np.allclose(in_training, in_use, atol=1e-3)


@pytest.mark.parametrize(
    "name", ["AverageByArgument", "AverageByField", "NnxAverageByArgument", "NnxTrainByAttribute"]
)
def test_any_switch_updates_batch_statistics_in_training_alone(batch, name):
    method = network(name)
    variables = method.init(KEY, batch.rgb, batch.camera)
    _, after = method.predict(variables, batch.rgb, batch.camera, key=KEY)
    mean, variance = jax.tree.leaves({k: v for k, v in after.items() if k != "params"})
    np.testing.assert_allclose(mean, 0.2 * batch.rgb.mean(axis=(0, 1, 2)), rtol=1e-5)

    kernel = next(x for x in jax.tree.leaves(after) if x.ndim == 2)
    expected = (batch.rgb - mean[None, None, None]) / np.sqrt(variance + 1e-5) @ kernel
    np.testing.assert_allclose(method.bind(batch.camera)(after, batch.rgb), expected, atol=1e-5)


def updates_of(optimizer):
    """Returns the updates of three steps on the gradient of a quadratic."""
    params = {"w": jnp.array([[2.0, -1.0], [0.5, 3.0]])}
    state, found = optimizer.init(params), []
    for _ in range(3):
        updates, state = optimizer.update(params, state, params)
        params = optax.apply_updates(params, updates)
        found.append(updates["w"])
    return np.array(found)


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("name", sorted({*OPTIMIZERS, "nadam", "nadamw"}))
def test_every_optimiser_takes_a_step_and_has_a_state_that_can_be_saved(name):
    optimizer, params = make_optimizer(TrainConfig(9, optimizer=name)), {"w": jnp.ones((2, 2))}
    jax.eval_shape(optimizer.update, params, to_host(optimizer.init(params)), params)


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("name", ["sm3", "rprop", "optimistic_adam"])
def test_an_optimiser_without_schedules_follows_the_configs(name):
    train = TrainConfig(9, optimizer=name, learning_rate=0.1, schedule="constant")
    plain = updates_of(getattr(optax, name)(0.1))
    np.testing.assert_allclose(updates_of(make_optimizer(train)), plain, rtol=1e-5)
    warming = make_optimizer(TrainConfig(9, optimizer=name, learning_rate=0.1, warmup=4))
    np.testing.assert_allclose(updates_of(warming)[0], plain[0] / 4, rtol=1e-5)


def test_adafactor_gets_its_own_weight_decay():
    train = TrainConfig(9, optimizer="adafactor", schedule="constant", weight_decay=0.01)
    expected = updates_of(optax.adafactor(train.learning_rate, weight_decay_rate=0.01))
    np.testing.assert_allclose(updates_of(make_optimizer(train)), expected, rtol=1e-5)
