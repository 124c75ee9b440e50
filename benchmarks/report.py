"""Times `sissr report` and takes its peak memory, as the methods, seeds and scenes multiply.

    python benchmarks/report.py WORKDIR

The methods are the 14 published networks at their smallest size, trained for one step on simulated
cubes. Those runs are kept in WORKDIR. Each report starts without results, and scores every run.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from sissr_jax.experiments.networks import get_grid

SIDE = 64
NETWORKS = list(dict.fromkeys(cell["backbone"] for cell in get_grid()))
SISSR = [sys.executable, "-m", "sissr_jax"]
TRAIN = """
import sys
from pathlib import Path
from sissr_jax.config_files import load_config, parse_config
from sissr_jax.training.loop import train_seeds
config, name = parse_config(load_config(sys.argv[1])), sys.argv[2]
train_seeds(config, {Path(f"{name}-{seed}"): seed for seed in range(3)}, together=False)
"""


def write_cubes(folder: Path, tests: int) -> None:
    """Writes smooth simulated spectra, with that many test scenes."""
    curves = np.cos(np.outer([0, 1.3, 2.9], np.linspace(0, np.pi, 31))) ** 2
    random, bands = np.random.default_rng(0), np.arange(400, 701, 10)
    for split, count in {"train": 2, "validation": 1, "test": tests}.items():
        (folder / split).mkdir(parents=True)
        for number in range(count):
            cube = random.uniform(0.1, 1, (SIDE, SIDE, 3)) @ curves / 3
            np.savez(folder / split / f"{number}.npz", cube=np.float32(cube), wavelengths=bands)


def copy_runs(networks: list[str], seeds: int, scenes: int) -> None:
    """Fills the folder `out` with runs that have no results, and trains any that are missing."""
    if not (cubes := Path(f"cubes{scenes}")).exists():
        write_cubes(cubes, scenes)
    shutil.rmtree("out", ignore_errors=True)
    for network in networks:
        name = f"runs{scenes}/{network}"
        if not Path(f"{name}-2/checkpoints/1").exists():
            config = f"folder:budget=tiny,backbone={network},train.steps=1,data.source={cubes}"
            subprocess.run([sys.executable, "-c", TRAIN, config, name], check=True)
        for seed in range(seeds):
            shutil.copytree(f"{name}-{seed}", f"out/{network}-{seed}")


def measure(*options: str) -> tuple[float, float]:
    """Returns the seconds and the peak gigabytes of a report, which compiles every network."""
    start, cold = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": ""}
    job = subprocess.Popen([*SISSR, "report", "out", *options], stdout=subprocess.DEVNULL, env=cold)
    _, status, used = os.wait4(job.pid, 0)
    if status:
        raise SystemExit("The report failed.")
    return time.perf_counter() - start, used.ru_maxrss / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    workdir = parser.parse_args().workdir.resolve()
    workdir.mkdir(parents=True, exist_ok=True)
    os.chdir(workdir)
    os.environ["TFDS_DATA_DIR"] = str(workdir / "prepared")
    cases = [(["mst_plus_plus"], seeds, scenes) for seeds in (1, 3) for scenes in (50, 500)]
    print("methods  seeds  scenes  seconds    GB")
    for networks, seeds, scenes in [*cases, (NETWORKS, 1, 50), (NETWORKS, 3, 50)]:
        copy_runs(networks, seeds, scenes)
        seconds, memory = measure()
        print(f"{len(networks):7} {seeds:6} {scenes:7} {seconds:8.1f} {memory:5.2f}", flush=True)
    print("Again, from the stored results: {:.1f} s, {:.2f} GB".format(*measure()))
    print("Again, for another scene: {:.1f} s, {:.2f} GB".format(*measure("--scene=7")))


if __name__ == "__main__":
    main()
