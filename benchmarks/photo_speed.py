"""Times `sissr reconstruct` on large JPEGs, and compares it with a lower bound.

    python benchmarks/photo_speed.py [--megapixels 12 48] [--rounds 3]

The lower bound is a process that only imports JAX, decodes the photo and writes a file of the same
size. The two run alternately with an empty compilation cache, and the best run of each is reported.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import matplotlib as mpl
from PIL import Image

FLOOR = """
import sys, jax, numpy, PIL.Image
height, width, _ = numpy.asarray(PIL.Image.open(sys.argv[1])).shape
rows = numpy.ones((50, width, 31), numpy.float32)
with open(sys.argv[2], "wb") as file:
    for start in range(0, height, 50):
        file.write(rows[: height - start].data)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU), {self.gigabytes:.2f} GB"


def cost(*arguments: str) -> Cost:
    """Measures a Python process, whose arguments are followed by a temporary output path."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *arguments, f"{folder}/cube.hdr"]
        cold = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/compiled"}
        quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        start = time.perf_counter()
        child = os.posix_spawn(sys.executable, command, cold, file_actions=quiet)
        _, status, usage = os.wait4(child, 0)
        seconds = time.perf_counter() - start
    if status:
        raise SystemExit(f"{command} failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megapixels", type=float, nargs="+", default=[12, 48])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    sample = Image.open(Path(mpl.get_data_path(), "sample_data", "grace_hopper.jpg"))
    for megapixels in args.megapixels:
        unit = round((megapixels * 1e6 / 12) ** 0.5)
        with tempfile.TemporaryDirectory() as folder:
            photo = f"{folder}/photo.jpg"
            sample.resize((4 * unit, 3 * unit)).save(photo, quality=90)
            rounds = [
                (cost("-c", FLOOR, photo), cost("-m", "sissr_jax", "reconstruct", photo, "-o"))
                for _ in range(args.rounds)
            ]
        floor, command = map(min, zip(*rounds, strict=True))
        ratio = command.seconds / floor.seconds
        print(f"{megapixels:g} Mpx: {command}. Lower bound: {floor}. Ratio: {ratio:.2f}")


if __name__ == "__main__":
    main()
