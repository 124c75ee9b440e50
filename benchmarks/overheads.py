"""What the training loop and `sissr_plus` add to the bare full-size UNet. They take turns.

python benchmarks/overheads.py
"""

import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np

from sissr_jax import backbones, compiler_options, load_camera, losses, methods
from sissr_jax.config import TrainConfig
from sissr_jax.config_files import load_config
from sissr_jax.training.loop import train
from sissr_jax.training.optimizers import make_optimizer
from sissr_jax.training.step import TrainState, make_update
from sissr_jax.training.trainer import Trainer

STEPS, ROUNDS = 20, 9


def seconds(run: Callable[[], Any], repeats: int = 1) -> float:
    start = time.perf_counter()
    jax.block_until_ready([run() for _ in range(repeats)][-1])
    return time.perf_counter() - start


def bare_update(method: str) -> Callable[[], Any]:
    """Returns one jitted update on a ready batch of Table 1's size."""
    camera, random = load_camera(), np.random.default_rng(0)
    rgb, spectra = (jax.device_put(random.random((10, 32, 32, n), "f4") + 0.1) for n in (3, 31))
    network = methods.Network(methods.WRAPPERS[method], backbones.UNet())
    batch = losses.Batch(rgb, spectra, camera, level=network.level(rgb, camera))  # type: ignore[arg-type]
    optimizer = make_optimizer(TrainConfig(steps=1000))
    update = make_update(network.predict, losses.for_training("mrae"), optimizer)
    options = compiler_options.for_training(network.cuda_options)  # As the trainer compiles it.
    update = jax.jit(update, donate_argnums=0, compiler_options=options)
    variables = jax.jit(network.init)(jax.random.key(0), rgb, camera)
    state = TrainState(variables, optimizer.init(variables["params"]))

    key = jax.random.key(0)

    def run() -> Any:
        nonlocal state
        state, metrics = update(state, batch, key, 0)
        return metrics

    run()
    return run


def loop_share(scenario: str) -> float:
    """Pauses a real training after each log line, to time as many bare updates."""
    bare, record, marks = bare_update("ssr"), Trainer._log, []

    def recorded(*arguments: Any) -> Any:
        jax.block_until_ready(arguments[1][0].state)  # The step that was sent ahead.
        logged = record(*arguments)
        marks.append((time.perf_counter(), seconds(bare, STEPS), time.perf_counter()))
        return logged

    settings = {"train.steps": STEPS * ROUNDS, "train.log_every": STEPS, "data.pool": 32}
    config = load_config(f"demo:budget=paper,method=ssr,scenario={scenario}", settings)
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Trainer, "_log", recorded):
        train(config, Path(folder))
    pairs = itertools.pairwise(marks[:-1])  # The last round also validates.
    return statistics.median(now[1] / (now[0] - before[2]) for before, now in pairs)


def cost(bare: Callable[[], Any], wrapped: Callable[[], Any], rounds: int) -> float:
    return statistics.median(seconds(wrapped) / seconds(bare) - 1 for _ in range(rounds))


def main() -> None:
    print(f"The loop reaches {loop_share('real'):.1%} of the rate of the bare update.")
    print(
        f"sissr_plus adds {cost(bare_update('ssr'), bare_update('sissr_plus'), 41):.1%} to a step."
    )
    module, rgb = backbones.UNet(), jax.random.uniform(jax.random.key(0), (256, 256, 3))
    variables = jax.jit(module.init)(jax.random.key(0), rgb[:16, :16])
    bare, plus = jax.jit(module.apply), jax.jit(methods.sissr_plus(module.apply, load_camera()))
    added = cost(lambda: bare(variables, rgb), lambda: plus(variables, rgb), 21)
    print(f"sissr_plus adds {added:.1%} to a 256x256 image.")


if __name__ == "__main__":
    main()
