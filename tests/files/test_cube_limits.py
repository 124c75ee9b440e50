import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

CASES = Path(__file__).parents[1] / "cases" / "cubes"


def envi(folder, header, data=b""):
    (folder / "a.hdr").write_text(f"ENVI\n{header}\n")
    (folder / "a.raw").write_bytes(data)
    return folder / "a.hdr"


def capped(*arguments, limit=2 * 10**9):
    script = (
        f"import resource, sys; resource.setrlimit(resource.RLIMIT_AS, ({limit}, {limit}))\n"
        "from sissr_jax.cli import main; sys.exit(main())"
    )
    threads = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Each reserves address space.
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=threads)


linux = pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")


@linux
def test_huge_claims_are_refused_under_a_memory_cap(tmp_path):
    header = envi(tmp_path, "samples=50000\nlines=50000\nbands=200\ndata type=4\ninterleave=bil")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("cube", (50_000, 50_000, 31), "f4", chunks=(64, 64, 31))
    with (tmp_path / "a.npy").open("wb") as file:
        claim = {"descr": "<f4", "fortran_order": False, "shape": (9000, 9000, 31)}
        np.lib.format.write_array_header_1_0(file, claim)
    for path, message in (
        (header, "header declares"),
        ("a.h5", "exceeds the limit"),
        ("a.npy", "header declares"),
    ):
        done = capped("info", tmp_path / path)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert message in done.stderr


@linux
@pytest.mark.slow
def test_an_envi_cube_larger_than_memory(tmp_path):
    grid = ",".join(map(str, range(400, 700, 3)))
    layout = "samples=2000\nlines=1500\nbands=100\ndata type=4\ninterleave=bsq"
    header = envi(tmp_path, f"{layout}\nwavelength={{{grid}}}", np.float32(7).tobytes())
    os.truncate(tmp_path / "a.raw", 12 * 10**8)
    for arguments in (
        ("convert", header, tmp_path / "b.hdr", "--interleave=bil"),
        ("convert", header, tmp_path / "c.h5", "--resample=400,500,600"),
        ("info", tmp_path / "b.hdr", "--json"),
    ):
        done = capped(*arguments, limit=10**9)
        assert done.returncode == 0, done.stderr
    (tmp_path / "b.img").unlink()
    assert json.loads(done.stdout).items() >= {"shape": [1500, 2000, 100], "maximum": 7}.items()


@linux
@pytest.mark.slow
def test_a_scan_larger_than_memory_is_calibrated_and_measured(tmp_path):
    def scan(name, lines, last_line):
        """A sparse file: zeros but for the last line."""
        (tmp_path / name).mkdir()
        layout = f"samples=1000\nlines={lines}\nbands=100\ndata type=4\ninterleave=bil"
        header = envi(tmp_path / name, layout)
        with header.with_suffix(".raw").open("wb") as file:
            file.seek((lines - 1) * last_line.nbytes)
            file.write(last_line.tobytes())
        return header

    line = np.random.default_rng(0).uniform(1, 2, (100, 1000)).astype("<f4")
    counts, white = scan("counts", 2000, line), scan("white", 2001, np.full_like(line, 4 * 2001))
    mask = np.ones((2000, 1000), np.uint8)
    mask[-1] = 2
    np.save(tmp_path / "mask.npy", mask)
    output, table, limit = tmp_path / "r.bil", tmp_path / "r.csv", 6 * 10**8
    for arguments in (
        ("convert", counts, output, "--white", white),
        ("extract", output, "--mask", tmp_path / "mask.npy", "--spread", "-o", table),
    ):
        done = capped(*arguments, limit=limit)
        assert done.returncode == 0, done.stderr
    assert output.stat().st_size > limit
    output.unlink()
    zeros, last = np.loadtxt(table, delimiter=",", skiprows=1, usecols=range(3, 203))
    expected = line.astype(float) / 4
    np.testing.assert_allclose(last, [*expected.mean(axis=1), *expected.std(axis=1)], rtol=1e-5)
    assert not zeros.any()


def script(name, *arguments):
    command = [sys.executable, Path(__file__).with_name(name), *arguments]
    threads = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(command, capture_output=True, text=True, env=threads, timeout=600)


@linux
def test_damaged_cubes_give_a_message_or_values(tmp_path):
    done = script("damage_cubes.py", tmp_path, "25")
    assert (done.returncode, done.stderr) == (0, ""), done.stdout[-300:]
    outcomes = [line.split()[-1] for line in done.stdout.splitlines()]
    assert set(outcomes) == {"values", "message"} and len(outcomes) > 500


@linux
def test_a_full_disk_gets_one_line_and_spares_the_old_cube(tmp_path):
    done = script("fill_disk.py", tmp_path)
    assert done.returncode == 0, done.stderr
    expected = [f"sissr: Cannot write {name}: File too large" for name in done.stdout.split()]
    assert [line.partition(". Free")[0] for line in done.stderr.splitlines()] == expected
    assert len(expected) > 20
