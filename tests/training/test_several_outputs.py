"""A backbone that returns a list is scored on its first entry and trained on all."""

import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax import losses, methods
from sissr_jax.devices import make_mesh
from sissr_jax.training.step import make_objective, shard_batch

KEY = jax.random.key(0)


class Stages(nn.Module):
    bands: int
    only: int | None = None
    stride: int = 1

    @nn.compact
    def __call__(self, rgb, train):
        x = nn.BatchNorm(use_running_average=not train)(nn.Conv(64, (3, 3))(rgb))
        x = nn.Dropout(0.2, deterministic=not train)(nn.tanh(x))
        final, early = (nn.softplus(nn.Dense(self.bands)(x)) for _ in range(2))
        outputs = [final, early[..., :: self.stride, :, :]]
        return outputs if self.only is None else outputs[self.only]


@pytest.mark.parametrize(
    ("wrap", "cameras", "micro_batch"),
    [("ssr", 1, 0), ("sissr", 1, 2), ("sissr_plus", 1, 0), ("sissr_any", 3, 0)],
)
def test_the_loss_and_gradient_are_the_sums_over_the_outputs(camera, wrap, cameras, micro_batch):
    spectra = jax.random.uniform(KEY, (3, 6, 6, 31), minval=0.1)
    rgb = spectra @ camera.response
    networks = [methods.Network(methods.WRAPPERS[wrap], Stages(31, i)) for i in (None, 0, 1)]
    variables = networks[0].init(KEY, rgb, camera)
    response = jnp.stack([camera.response * (1 + i / 10) for i in range(cameras)]).squeeze()
    batch = losses.Batch(rgb, spectra, camera._replace(response=response))

    def step(network):
        predict = shard_batch(network.predict_all, make_mesh(), micro_batch)
        objective = make_objective(predict, losses.for_training("mrae"))
        return jax.jit(jax.grad(objective, has_aux=True))(
            variables["params"], variables, batch, KEY
        )

    (both, (terms, after)), (first, (term_0, after_0)), (second, (term_1, _)) = map(step, networks)
    np.testing.assert_allclose(terms["mrae"], term_0["mrae"], 1e-4)
    np.testing.assert_allclose(terms["mrae/output_1"], term_1["mrae"], 1e-4)
    summed = jax.tree.map(jnp.add, first, second)
    jax.tree.map(
        lambda *x: np.testing.assert_allclose(*x, atol=2e-3), (both, after), (summed, after_0)
    )
    scored, alone = (network.predict(variables, rgb, camera)[0].spectra for network in networks[:2])
    np.testing.assert_array_equal(scored, alone)


def test_the_backbone_runs_once_for_all_outputs(camera):
    network, rgb = methods.Network(methods.ssr, Stages(31)), jnp.ones((1, 8, 8, 3))
    variables = network.init(KEY, rgb, camera)
    program = jax.jit(lambda v, x: network.predict_all(v, x, camera)[0]).lower(variables, rgb)
    assert program.as_text().count("stablehlo.convolution") == 1
    assert program.as_text().count("stablehlo.dot_general") == 2


def test_each_output_is_logged_and_a_smaller_one_is_refused(tiny, tmp_path):
    model = sj.train(tiny(backbone=Stages), tmp_path / "run")
    line = json.loads((model.run / "metrics.jsonl").read_text().splitlines()[0])
    assert line["loss"] == pytest.approx(line["loss/mrae"] + line["loss/mrae/output_1"])
    with pytest.raises(sj.InputError, match=r"as output 1, .* jax\.image\.resize"):
        sj.train(tiny(backbone=Stages, options__stride=2), tmp_path / "other")
