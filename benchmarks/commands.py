"""Times the commands on simulated cubes of a typical size, and with ten times as many pixels.

    python benchmarks/commands.py [--jobs train evaluate] [--python OTHER_INSTALLATION]

`cold` is the command with no prepared data and no compiled programs, and `warm` the command with
both. `python` is the public function behind it, called for the second time in one process.
"""

import argparse
import contextlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

SIDES = {"usual": 128, "tenfold": 405}
CONFIG = "folder:budget=tiny,method=sissr,scenario=real,backbone=hscnn_r,data.source=cubes"
COMMANDS = {
    "train": f"train --config {CONFIG},train.steps=1 --workdir out",
    "evaluate": "evaluate run",
    "sweep": f"sweep --config grid.py:{CONFIG.partition(':')[2]} --seeds 0,1,2 --workdir out",
    "report": "report out",
    "compare": "compare cubes/0.npz cubes/1.npz",
    "convert": "convert cubes/0.npz out/a.hdr",
    "view": "view cubes/0.npz -o out/a.html",
}
GRID = "from sissr_jax.experiments.folder import get_config\ndef get_grid(): return [{}]\n"


def write_inputs(side: int) -> None:
    Path("cubes").mkdir()
    Path("grid.py").write_text(GRID)
    curves = np.cos(np.outer([0, 1.3, 2.9], np.linspace(0, np.pi, 31))) ** 2
    for number in range(5):
        cube = np.random.default_rng(number).uniform(0.1, 1, (side, side, 3)) @ curves / 3
        np.savez(f"cubes/{number}.npz", cube=np.float32(cube), wavelengths=np.arange(400, 701, 10))


def timed(job: str, run: Callable[[list[str]], object]) -> float:
    """Runs a job once, into a fresh `out`. A report gets a trained run without its results."""
    shutil.rmtree("out", ignore_errors=True)
    if job == "report":
        shutil.copytree("run", "out")
    start = time.perf_counter()
    run(COMMANDS[job].split())
    return time.perf_counter() - start


def in_this_process(arguments: list[str]) -> None:
    """A command only parses and prints, so this times the function."""
    from sissr_jax.cli import main

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        if main(arguments):
            raise RuntimeError(f"{arguments} failed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--sizes", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--python", help="time the commands of this interpreter's sissr")
    args = parser.parse_args()

    def command(arguments: list[str]) -> None:
        program = [args.python or sys.executable, "-m", "sissr_jax"]
        subprocess.run([*program, *arguments], check=True, capture_output=True)

    print("| Seconds | Size | Cold | Warm | Python |\n|---|---|--:|--:|--:|")
    for size in args.sizes:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            caches = Path(folder, "caches")
            os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
            os.environ.update(XDG_CACHE_HOME=str(caches), TFDS_DATA_DIR=str(caches / "data"))
            write_inputs(SIDES[size])
            command(f"train --config {CONFIG} --workdir run".split())
            for job in args.jobs:
                shutil.rmtree(caches, ignore_errors=True)
                seconds = [timed(job, command), timed(job, command)]
                if not args.python:
                    seconds += [timed(job, in_this_process) for _ in range(2)][1:]
                print(f"| `{job}` | {size} |", *(f"{x:.2f} |" for x in seconds), flush=True)


if __name__ == "__main__":
    main()
