"""Times the shipped model against the PyTorch MST++, and measures the command on large photos.

python benchmarks/photo_speed.py
"""

import argparse
import math
import os
import sys
import tempfile
import time
from pathlib import Path

import matplotlib as mpl
from contestant import Case
from PIL import Image
from racing import Entry, race, rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", default=sys.executable, help="one that has torch")
    args = parser.parse_args()

    ours, theirs = Case("", "infer", (1, 1200, 1600)), Case("mst_plus_plus", "infer", (1, 256, 256))
    entries = Entry("photo", sys.executable, ours), Entry("torch", args.torch_python, theirs)
    fast, slow = race(entries, 5)
    ratio = math.prod(ours.shape) / fast.seconds / (math.prod(theirs.shape) / slow.seconds)
    print(f"Shipped model {rate(ours, fast)}, MST++ {rate(theirs, slow)}: {ratio:.1f}x")

    photo = Image.open(Path(mpl.get_data_path(), "sample_data", "grace_hopper.jpg"))
    for size in ((4000, 3000), (8000, 6000)):
        with tempfile.TemporaryDirectory() as folder:
            photo.resize(size).save(f"{folder}/a.jpg", quality=90)
            command = ["-m", "sissr_jax", "reconstruct", f"{folder}/a.jpg", "-o", f"{folder}/a.hdr"]
            start = time.perf_counter()
            child = os.posix_spawn(sys.executable, [sys.executable, *command], os.environ)
            _, status, usage = os.wait4(child, 0)
            seconds, peak = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9
            print(f"{math.prod(size) / 1e6:g} Mpx: status {status}, {seconds:.0f} s, {peak:.2f} GB")


if __name__ == "__main__":
    main()
