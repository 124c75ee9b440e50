"""Times `sissr convert --white` and `sissr extract` against plain numpy, on simulated line scans.

Run it as `python benchmarks/measuring.py`. It needs 2.5 GB of disk space and 2 GB of memory.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from sissr_jax import Cube, write_cube

SHAPES = ((100, 100, 31), (1000, 1000, 200))
SIDES = (10, 100)
_LOAD = """
import numpy as np, spectral
def load(name): return spectral.open_image(name).open_memmap()
"""
_CONVERT = """
white, dark = (load(name).mean(axis=0, dtype="f4") for name in ("white.hdr", "dark.hdr"))
reflectance = (load("counts.hdr") - dark) / (white - dark)
spectral.envi.save_image("plain.hdr", reflectance, interleave="bsq")
"""
_EXTRACT = """
import sys
cube, mask = np.ascontiguousarray(load("out.hdr")), np.load(sys.argv[1])
np.savetxt("plain.csv", [cube[mask == label].mean(axis=0) for label in np.unique(mask)], "%.7g")
"""
_SISSR = "-m sissr_jax"
JOBS = {
    "convert": f"{_SISSR} convert counts.hdr out.hdr --white white.hdr --dark dark.hdr".split(),
    "  numpy": ["-c", _LOAD + _CONVERT],
}
for side in SIDES:
    command = f"{_SISSR} extract out.hdr --mask {side}.npy -o {side}.csv"
    JOBS[f"extract, {side**2} regions"] = command.split()
    JOBS[f"  numpy, {side**2} regions"] = ["-c", _LOAD + _EXTRACT, f"{side}.npy"]


def simulate(folder: Path, height: int, width: int, bands: int) -> None:
    """Writes a scan, its white and dark references, and masks that divide it into a grid."""
    random, grid = np.random.default_rng(0), np.linspace(400, 1000, bands)
    for name, lines, level in (("counts", height, 1000), ("white", 50, 3000), ("dark", 50, 100)):
        values = random.integers(level, level + 50, (lines, width, bands), np.uint16)
        write_cube(folder / f"{name}.hdr", Cube(values, grid), interleave="bil")
    y, x = np.ogrid[:height, :width]
    for side in SIDES:
        np.save(folder / f"{side}.npy", 1 + y * side // height * side + x * side // width)


def main() -> None:
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            simulate(Path(folder), *shape)
            print("x".join(map(str, shape)))
            for name, arguments in JOBS.items():
                job = subprocess.Popen(
                    [sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL
                )
                _, status, used = os.wait4(job.pid, 0)
                if status:
                    raise SystemExit(f"{name} failed.")
                print(f"  {name:24} {used.ru_utime + used.ru_stime:6.2f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
