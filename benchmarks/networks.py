"""Times a training step and inference of each backbone against its PyTorch twin.

    python benchmarks/networks.py [--device cuda] [--precision bfloat16]

Each contestant has its own process. They take turns, and the medians are compared.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from contestant import Case

# Patches in a batch on a CPU and in the paper, their side, and the side of an image on a CPU.
SIZES = {
    "unet": (10, 10, 32, 256),
    "hscnn_r": (8, 64, 50, 256),
    "awan": (1, 16, 64, 128),
    "fmnet": (2, 128, 64, 128),
    "mst_plus_plus": (2, 20, 128, 256),
}


def cases(backbones: list[str], device: str, precision: str) -> Iterator[Case]:
    for backbone in backbones:
        cpu_batch, paper_batch, patch, side = SIZES[backbone]
        batch, image = (cpu_batch, (side, side)) if device == "cpu" else (paper_batch, (482, 512))
        yield Case(backbone, "train", (batch, patch, patch), device, precision)
        yield Case(backbone, "infer", (1, *image), device, precision)


def race(entries: list[tuple[str, str, Case]], rounds: int) -> list[dict[str, Any]]:
    """Returns the facts and the median `seconds` of each (framework, interpreter, case)."""
    script = Path(__file__).with_name("contestant.py")
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

    def answer(process: Any) -> Any:
        return json.loads(process.stdout.readline() or sys.exit(f"{process.args} failed."))

    def turn(process: Any) -> float:
        print(file=process.stdin, flush=True)
        return answer(process)

    processes, results = [], []
    for framework, python, case in entries:  # One at a time, since compilation is timed too.
        command = [python, str(script), framework, json.dumps(case)]
        processes.append(
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
            )
        )
        results.append(answer(processes[-1]))
    times = zip(*([turn(process) for process in processes] for _ in range(rounds)), strict=True)
    for process, result, seconds in zip(processes, results, times, strict=True):
        result |= json.loads(process.communicate()[0]) | {"seconds": statistics.median(seconds)}
    return results


def rate(case: Case, result: dict[str, Any]) -> str:
    if case.task == "train":
        return f"{case.shape[0] / result['seconds']:.3g} patches/s"
    return f"{math.prod(case.shape) / result['seconds'] / 1e6:.3g} Mpx/s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--backbones", nargs="+", choices=SIZES, default=list(SIZES))
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--precision", choices=("float32", "bfloat16"), default="float32")
    add("--rounds", type=int, default=5)
    add("--torch-python", default=sys.executable, help="an interpreter that has torch")
    add("--jax-python", nargs="+", default=[sys.executable], help="one for each JAX to time")
    args = parser.parse_args()

    ours = [("jax", python) for python in args.jax_python]
    entries = [("torch", args.torch_python), *ours]
    entries += [("compiled", args.torch_python)] * (args.device == "cuda")
    side = 2048 if args.device == "cpu" else 8192
    product = Case("", "matmul", (side, side), args.device, args.precision)
    products = race([(*entry, product) for entry in ours], args.rounds)
    peak = max(2 * side**3 / result["seconds"] for result in products)
    print(f"A matrix product reaches {peak / 1e9:.0f} GFLOP/s.\n")

    print("| Case | Framework | Rate | Speed-up | Of matrix rate | Compile (s) | Peak (GB) |")
    print("|---|---|--:|--:|--:|--:|--:|")
    gains: dict[str, list[float]] = {}
    for case in cases(args.backbones, args.device, args.precision):
        eager, *_ = results = race([(*entry, case) for entry in entries], args.rounds)
        for (framework, _), result in zip(entries, results, strict=True):
            name = result["version"] + " compiled" * (framework == "compiled")
            gains.setdefault(name, []).append(eager["seconds"] / result["seconds"])
            print(
                f"| {case.backbone} {case.task} | {name} | {rate(case, result)} "
                f"| {gains[name][-1]:.2f} | {eager['flops'] / result['seconds'] / peak:.0%} "
                f"| {result['compile']:.0f} | {result['bytes'] / 1e9:.1f} |",
                flush=True,
            )
    print()
    for name, values in list(gains.items())[1:]:
        mean = statistics.geometric_mean(values)
        print(f"{name}: geometric mean {mean:.2f}x, least {min(values):.2f}x")


if __name__ == "__main__":
    main()
