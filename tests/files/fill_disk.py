"""Converts onto old cubes of every format with too little room: `fill_disk.py FOLDER`.

It prints the name of each file that cannot be written, and fails if anything has changed.
"""

import os
import resource
import sys
from pathlib import Path

import numpy as np

from sissr_jax import Cube, write_cube
from sissr_jax.cli import main

OUTPUTS = "a.img|a.tif|a.exr|a.h5|a.npz|a.npy|a.mat|b.mat --mat-version=7.3|bands"


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    values = np.random.default_rng(0).random((64, 64, 8), np.float32)
    write_cube("source.npz", Cube(values, np.arange(400, 480, 10)))
    for name, *options in map(str.split, OUTPUTS.split("|")):
        write_cube(
            name, Cube(values, np.arange(400, 480, 10)), mat_version="7.3" if options else None
        )
        before = contents()
        size = (max(Path(name).glob("*.tif")) if name == "bands" else Path(name)).stat().st_size
        for room in (600, size // 2, size - 1):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
            assert main(["convert", "source.npz", name, "--force", *options]) == 1, (name, room)
            resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            assert contents() == before, (name, room)
            print(name)
