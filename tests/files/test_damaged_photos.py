"""Cut and bit-flipped photos give values or one line, and nothing else.

As a program, given a folder and a count, this reads that many such copies of each file there.
"""

import faulthandler
import logging
import resource
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

CASES = Path(__file__).parents[1] / "cases" / "photos"


def write_photos(folder):
    for path in CASES.iterdir():
        if path.suffix not in (".md", ".json", ".npz", ".csv"):
            shutil.copy(path, folder)
    levels = np.random.default_rng(0).integers(0, 255, (16, 24, 3), np.uint8)
    profile = imagecodecs.cms_profile("adobergb")
    for name in ("a.jpg", "a.png", "a.tif", "a.bmp", "a.gif"):
        Image.fromarray(levels).save(folder / name, icc_profile=profile)
    for compression in ("lzw", "zlib", "jpeg"):
        tifffile.imwrite(folder / f"{compression}.tif", levels, compression=compression)
    tifffile.imwrite(folder / "ycbcr.tif", levels, photometric="ycbcr", subsampling=(1, 1))
    np.save(folder / "a.npy", levels / 255)


def mutated(content, random):
    """Half of the flips fall in the first kilobyte, where the headers are."""
    if random.random() < 0.25:
        return content[: random.integers(len(content))]
    copy = bytearray(content)
    reach = min(len(copy), 1024) if random.random() < 0.5 else len(copy)
    for place in random.integers(reach, size=random.integers(1, 4)):
        copy[place] ^= 1 << int(random.integers(8))
    return copy


def read_copies(folder, count):
    from sissr_jax.errors import InputError
    from sissr_jax.files.images import read_photo

    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
    logging.getLogger("sissr_jax").setLevel(logging.ERROR)
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # As the command does.
    for path in sorted(folder.iterdir()):
        read_photo(path)
        random, copy = np.random.default_rng(zlib.crc32(path.name.encode())), path.with_stem("copy")
        for _ in range(count):
            copy.write_bytes(mutated(path.read_bytes(), random))
            faulthandler.dump_traceback_later(30, exit=True)
            try:
                assert read_photo(copy).rgb.shape[2:] == (3,)
            except InputError as error:
                assert copy.name in str(error) and "\n" not in str(error), str(error)
        copy.unlink()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit on memory")
def test_damaged_photos_give_values_or_one_line(tmp_path):
    write_photos(tmp_path)
    command = [sys.executable, "-X", "faulthandler", __file__, tmp_path, "12"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


if __name__ == "__main__":
    read_copies(Path(sys.argv[1]), int(sys.argv[2]))
