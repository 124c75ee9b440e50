"""Times all 15 measures on one cube pair against numpy, colour-science and scikit-image.

python benchmarks/measures.py
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import colour
import jax
import numpy as np
from skimage.metrics import structural_similarity

import sissr_jax


def with_libraries(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    """The usual tools, in float32 where they allow it, with shared steps done only once."""
    error = x - y
    mse = np.mean(error**2)
    dot = functools.partial(np.einsum, "...b,...b->...")
    cosine = dot(x, y) / np.sqrt(dot(x, x) * dot(y, y))
    angle = np.mean(np.arccos(np.clip(cosine, -1, 1)))
    p, q = x / x.sum(axis=-1, keepdims=True), y / y.sum(axis=-1, keepdims=True)
    xyz, white = np.stack([x @ weights, y @ weights]), colour.XYZ_to_xy(weights.sum(axis=0))
    lab, prolab = colour.XYZ_to_Lab(xyz, white), colour.XYZ_to_ProLab(xyz, white)
    return {
        "mse": mse,
        "rmse": np.sqrt(mse),
        "mrae": 100 * np.mean(np.abs(error) / x),
        "bpmrae": 100 * np.mean(np.abs(xyz[0] - xyz[1]) / xyz[0]),
        "psnr": -10 * np.log10(mse),
        "gfc": np.mean(np.abs(cosine)),
        "mssim": structural_similarity(x, y, data_range=1, channel_axis=-1),
        "sam": np.degrees(angle),
        "mange": np.degrees(angle),
        "appsa": angle,
        "de76": np.mean(colour.delta_E(lab[0], lab[1], method="CIE 1976")),
        "de94": np.mean(colour.delta_E(lab[0], lab[1], method="CIE 1994")),
        "de00": np.mean(colour.delta_E(lab[0], lab[1], method="CIE 2000")),
        "prolab": np.mean(np.linalg.norm(prolab[0] - prolab[1], axis=-1)),
        "msid": np.mean(dot(p - q, np.log(p / q))),
    }


def seconds(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    repeats = parser.parse_args().repeats

    random = np.random.default_rng(0)
    x = random.uniform(0.05, 0.9, (482, 512, 31)).astype(np.float32)
    y = x * random.uniform(0.8, 1.1, x.shape).astype(np.float32)
    conditions, names = sissr_jax.load_conditions(), tuple(sissr_jax.measures.MEASURES)
    score = jax.jit(functools.partial(sissr_jax.measures.score, names=names, conditions=conditions))
    ours = functools.partial(score, *jax.device_put((x, y)))
    theirs = functools.partial(with_libraries, x, y, np.asarray(conditions.xyz_weights))

    first_call = seconds(ours)
    found, expected = ours(), theirs()
    for name in names:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, err_msg=name)
    rounds = [(seconds(ours), seconds(theirs)) for _ in range(repeats)]
    fast, slow = map(statistics.median, zip(*rounds, strict=True))
    print(f"{x.shape}, median of {repeats}, JAX {jax.__version__} on {jax.devices()[0]}")
    print(f"sissr      {fast:.3f} s  (first call, with compilation: {first_call:.1f} s)")
    print(f"libraries  {slow:.3f} s")
    print(f"speed-up   {slow / fast:.1f}x")


if __name__ == "__main__":
    main()
