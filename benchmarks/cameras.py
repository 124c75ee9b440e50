"""The time of a training step with 52 simulated cameras, against one. They take turns.

python benchmarks/cameras.py
"""

import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np

from sissr_jax.config_files import load_config, parse_config
from sissr_jax.data.loading import open_dataset
from sissr_jax.evaluation.scoring import EvalSetup
from sissr_jax.methods import Network, assemble
from sissr_jax.physics.bands import VISIBLE
from sissr_jax.training.feeds import PatchFeed
from sissr_jax.training.programs import Programs

CAMERAS, STEPS, ROUNDS = 52, 20, 15


def write_cameras(path: Path) -> None:
    random, lines = np.random.default_rng(0), [",".join(["name", "channel", *map(str, VISIBLE)])]
    for number in range(CAMERAS):
        for channel, centre in {"R": 600, "G": 535, "B": 460}.items():
            curve = np.exp(-(((VISIBLE - centre - random.uniform(-15, 15)) / 50) ** 2)) + 0.01
            lines.append(",".join([f"camera {number}", channel, *map(str, curve)]))
    path.write_text("\n".join(lines))


def timer(spec: str, camera: str) -> Callable[[], float]:
    """Returns a function that draws batches and updates the weights, and gives its seconds."""
    config = parse_config(load_config(spec, {"camera.name": camera}))
    method, key = assemble(config, len(VISIBLE)), jax.random.key(0)
    assert isinstance(method, Network)
    feed = PatchFeed(EvalSetup.of(open_dataset(config)), method)
    programs = Programs(feed, method, config.train)
    with ThreadPoolExecutor(1) as reader:
        pool = feed.pools(config, key, reader).at(0)
    state, key = programs.replicate(programs.first_state(key, None), key)

    def seconds() -> float:
        nonlocal state
        start = time.perf_counter()
        for step in range(STEPS):
            ((state, _),) = programs.steps([state], [programs.draw(pool, key, step, 1)])
        jax.block_until_ready(state)
        return time.perf_counter() - start

    seconds()
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_cameras(table := Path(folder, "cameras.csv"))
        for method, scenario in itertools.product(("ssr", "sissr_any"), ("ideal", "real")):
            spec = f"demo:backbone=hscnn_r,method={method},scenario={scenario}"
            one, many = timer(spec, f"{table}:camera 0"), timer(spec, str(table))
            ratio = statistics.median(many() / one() for _ in range(ROUNDS))
            print(f"{method}, {scenario}: {CAMERAS} cameras take {ratio:.3f} times as long as one.")


if __name__ == "__main__":
    main()
