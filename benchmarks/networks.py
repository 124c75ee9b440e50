"""Times a training step and inference of each backbone against its PyTorch twin.

    python benchmarks/networks.py                # float32, on the CPU
    python benchmarks/networks.py --device cuda  # float32 and bfloat16, at the paper's batches

The contestants take turns, and each one's best round counts. A matrix product is timed between the
rounds: a case during which its rate keeps falling gets no ratio, and then the run gets no mean.
"""

import argparse
import platform
import re
import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from contestant import Case
from racing import TOLERANCE, Entry, Result, race, rate, started, steady

LEAST_ROUNDS = 5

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


class Heat(NamedTuple):
    """A case, its results with the rivals' first, and the matrix product's seconds meanwhile."""

    case: Case
    results: list[Result]
    gauge: list[float]


def table(heats: Sequence[Heat], rivals: int, operations: float) -> Iterator[str]:
    """Yields the lines of the report. `operations` are those of the matrix product."""
    readings = [seconds for heat in heats for seconds in heat.gauge]
    best = min(readings)
    low, high = operations / max(readings) / 1e9, operations / best / 1e9
    yield f"A matrix product ran at {low:.0f} to {high:.0f} GFLOP/s.\n"

    against = [f"Over {name}" for name in ("eager", "compiled")[:rivals]]
    columns = ["Rate", "Spread", *against, "Start-up (s)", "Peak (GB)"]
    yield _row("Case", "Framework", *columns)
    yield "|---|---|" + "--:|" * len(columns)
    for case, results, gauge in heats:
        for place, result in enumerate(results):
            ratios = [f"{rival.seconds / result.seconds:.2f}" for rival in results[:rivals]]
            if place < rivals:
                ratios = [""] * rivals
            elif not steady(gauge, best):
                ratios = ["disturbed"] * rivals
            speed = rate(case, result), f"{result.spread:.0%}"
            costs = f"{result.start_up:.0f}", f"{result.peak_bytes / 1e9:.1f}"
            yield _row(f"{case.backbone} {case.task}", result.version, *speed, *ratios, *costs)

    yield ""
    if all(steady(heat.gauge, best) for heat in heats):
        yield from _means(heats, rivals)
    else:
        yield f"No mean: the matrix rate moved by over {TOLERANCE:.0%}. Run on a quiet machine."


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _means(heats: Sequence[Heat], rivals: int) -> Iterator[str]:
    contestants = list(zip(*(heat.results for heat in heats), strict=True))
    for ours in contestants[rivals:]:
        for theirs in contestants[:rivals]:
            ratios = [a.seconds / b.seconds for a, b in zip(theirs, ours, strict=True)]
            yield (
                f"{ours[0].version} over {theirs[0].version}: "
                f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}"
            )


def processor() -> str:
    """Returns the CPU's name, with its family and model where Linux has them."""
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    facts = dict(re.findall(r"^(model name|cpu family|model)\s*: (.+)$", text, re.MULTILINE))
    if len(facts) < 3:
        return platform.processor() or platform.machine()
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"


def compare(args: argparse.Namespace, precision: str) -> None:
    """Races every case in one precision, and prints the report."""
    rivals = ["torch"] if args.no_compile else ["torch", "compiled"]
    sides = [(framework, args.torch_python) for framework in rivals]
    sides += [("jax", python) for python in args.jax_python]
    side = 2048 if args.device == "cpu" else 8192
    product = Case("", "matmul", (side, side), args.device, precision)

    heats = []
    with started(Entry("jax", args.jax_python[0], product)) as gauge:
        for case in cases(args.backbones, args.device, precision):
            results = race([Entry(*who, case) for who in sides], args.rounds, gauge)
            heats.append(Heat(case, results, gauge.rounds[-args.rounds - 1 :]))
            rates = ", ".join(rate(case, result) for result in results)
            print(f"{case.backbone} {case.task}: {rates}", file=sys.stderr)
        gauge.finish()
    print(f"\n{precision}, best of {args.rounds} rounds, on {args.device} with {processor()}.")
    print(*table(heats, len(rivals), 2 * side**3), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--backbones", nargs="+", choices=SIZES, default=list(SIZES))
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--precision", nargs="+", choices=("float32", "bfloat16"))
    add("--rounds", type=int, default=LEAST_ROUNDS)
    add("--no-compile", action="store_true", help="leave torch.compile out")
    add("--torch-python", default=sys.executable, help="an interpreter that has torch")
    add("--jax-python", nargs="+", default=[sys.executable], help="one for each JAX to time")
    args = parser.parse_args()
    if args.rounds < LEAST_ROUNDS:
        parser.error(f"--rounds must be at least {LEAST_ROUNDS}")

    usual = ["float32"] if args.device == "cpu" else ["float32", "bfloat16"]
    for precision in args.precision or usual:
        compare(args, precision)


if __name__ == "__main__":
    main()
