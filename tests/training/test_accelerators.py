"""What an accelerator would be given, checked without one."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax import backbones, losses, methods
from sissr_jax.config import TrainConfig
from sissr_jax.data.patches import Pool, Sampler
from sissr_jax.models import tiling
from sissr_jax.training.optimizers import make_optimizer
from sissr_jax.training.step import TrainState, draw, make_steps, make_update

NETWORK = methods.Network(methods.sissr, backbones.HSCNNR(width=32, blocks=1))
KEY = jax.random.key(0)


def lowered(function, platform, *arguments):
    return function.trace(*arguments).lower(lowering_platforms=(platform,)).as_text()


def products(program):
    return re.findall(r"stablehlo\.(?:convolution|dot_general).*", program)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_a_dispatch_is_plain_and_only_inference_asks_for_full_precision(camera, platform):
    train, rgb = TrainConfig(100, batch=4, patch=32), jnp.ones((32, 32, 3))
    variables, optimizer = jax.eval_shape(NETWORK.init, KEY, rgb, camera), make_optimizer(train)
    state = TrainState(variables, jax.eval_shape(optimizer.init, variables["params"]))
    update = make_update(NETWORK.predict, losses.for_training("mrae"), optimizer)
    sample = Sampler(camera, sj.Scenario("real"), train)

    @jax.jit
    def steps(state, pool):
        return make_steps(update)([state], [draw(sample, pool, KEY, 0, 50)])

    pool = Pool(jnp.ones((2, 40, 40, 31)), jnp.full((2, 2), 40))
    training = lowered(steps, platform, state, pool)
    assert "optimization_barrier" not in training and "stablehlo.fft" not in training
    assert not all("HIGHEST" in line for line in products(training))

    inference = products(lowered(jax.jit(NETWORK.bind(camera)), platform, variables, rgb))
    assert inference and all("HIGHEST" in line for line in inference)


@pytest.mark.parametrize("at_once", [2, 3, 9])
def test_tiles_in_batches_give_the_whole_image_with_one_shape(at_once):
    shapes = set()

    def run(x):
        shapes.add(x.shape)
        return x + np.roll(x, 1, axis=-2) * (np.arange(x.shape[-2]) > 0)[:, None]

    image = np.random.default_rng(0).random((20, 41, 3))
    found = tiling.Tiled(run, image, 3, tiling.Tiles((8, 8), 1, at_once=at_once))[:]
    assert len(shapes) == 1 and 1 < next(iter(shapes))[0] <= at_once
    np.testing.assert_allclose(found, run(image), rtol=1e-6)


def test_a_large_card_gets_large_tiles_in_batches(monkeypatch):
    monkeypatch.setattr(tiling, "memory_bytes", lambda: 60 * 10**9)
    tiles = tiling.plan_tiles(10, False, 3000, 4000)
    assert tiles.shape == (512, 512) and tiles.at_once > 4
    assert tiling.plan_tiles(None, False, 1000, 1000) == tiling.Tiles((1000, 1000), 0)
