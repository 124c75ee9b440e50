"""What goes into the viewer's page, checked without a browser."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sissr_jax as sj
from sissr_jax import cube as cube_module
from sissr_jax.photos.intervals import interval_paths
from sissr_jax.reports.viewer.lights import TABLE, light_table
from sissr_jax.reports.viewer.reduction import MAX_SIDE, fitting_step, reduced

GRID = np.arange(400.0, 701.0, 10.0)
DATA = np.random.default_rng(0).uniform(0.1, 0.9, (12, 20, 31)).astype(np.float32)


@given(st.integers(1, 13), st.integers(1, 12), st.sampled_from(["u1", "f2", "f4", "f8"]))
def test_squares_are_averaged_however_the_rows_are_read(step, rows_at_once, dtype):
    data = (255 * DATA[..., :2]).astype(dtype)
    if data.dtype.kind == "f":
        data[DATA[..., :2] < 0.12] = np.nan
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cube_module, "_BLOCK_VALUES", rows_at_once * 20 * 2)
        found = reduced(sj.Cube(data), step)
    for row, column in np.ndindex(found.shape[:2]):
        square = data[row * step :, column * step :][:step, :step].astype(float)
        with warnings.catch_warnings(action="ignore"):
            np.testing.assert_allclose(found[row, column], np.nanmean(square, (0, 1)), rtol=1e-5)


def test_a_long_line_scan_fits_a_canvas():
    assert 100_000 / fitting_step(100_000, 4, 3) <= MAX_SIDE


def test_the_shipped_lights_are_those_of_the_library():
    table = light_table()
    with np.load(TABLE) as shipped:
        assert set(shipped) == set(table)
        for name, values in table.items():
            np.testing.assert_allclose(shipped[name], values, atol=1e-6)


def test_a_page_needs_neither_jax_nor_colour_science(tmp_path):
    np.save(tmp_path / "a.npy", DATA)
    script = """if True:
        import sys
        sys.modules.update(jax=None, colour=None, matplotlib=None)
        from sissr_jax.cli import main
        sys.exit(main(["view", "a.npy", "-o", "a.html"]))
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert "Tungsten" in (tmp_path / "a.html").read_text("utf-8")


def test_the_names_of_the_bounds(tmp_path):
    assert interval_paths(Path("a/b.c.hdr")) == (Path("a/b.c_low.hdr"), Path("a/b.c_high.hdr"))
    assert interval_paths(Path("a/bands/")) == (Path("a/bands_low"), Path("a/bands_high"))
    (tmp_path / "v1.2").mkdir()
    assert interval_paths(tmp_path / "v1.2")[0] == tmp_path / "v1.2_low"


@pytest.mark.parametrize("name", ["cube.hdr", "cube.npy", "bands"])
def test_the_interval_is_found_in_the_cubes_format(sissr, tmp_path, name):
    paths = (tmp_path / name, *interval_paths(tmp_path / name))
    for path, factor in zip(paths, (1, 0.9, 1.1), strict=True):
        sj.write_cube(path, sj.Cube(DATA * factor, GRID))
    assert sissr("view", paths[0], "-o", tmp_path / "a.html")[0] == 0
    assert 'id="high-values"' in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("high", "cause"),
    [
        (None, "cube_high.npz"),
        (sj.Cube(2 * DATA[1:], GRID), "shape"),
        (sj.Cube(2 * DATA, GRID + 5), "wavelengths"),
        (sj.Cube(2 * DATA, GRID, notes={"light": "A"}), "light"),
        (sj.Cube(1.1 * DATA[::-1], GRID), "between"),
    ],
)
def test_bounds_of_another_cube_are_left_out_with_a_warning(sissr, tmp_path, high, cause):
    sj.write_cube(tmp_path / "cube.npz", sj.Cube(DATA, GRID))
    sj.write_cube(tmp_path / "cube_low.npz", sj.Cube(DATA / 2, GRID))
    if high:
        sj.write_cube(tmp_path / "cube_high.npz", high)
    status, _, err = sissr("view", tmp_path / "cube.npz", "-o", tmp_path / "a.html")
    assert status == 0 and cause in err.partition("not taken as the interval")[2]
    assert 'id="low-values"' not in (tmp_path / "a.html").read_text("utf-8")


def test_a_reference_of_the_cubes_name_and_scale(sissr, tmp_path):
    for folder, factor in (("guess", 1.02), ("true", 1)):
        (tmp_path / folder).mkdir()
        sj.write_cube(tmp_path / folder / "a.npz", sj.Cube(factor * DATA, GRID))
    options = "--reference", tmp_path / "true/a.npz", "-o", tmp_path / "a.html"
    status, _, err = sissr("view", tmp_path / "guess/a.npz", *options)
    assert (status, err) == (0, "")
    assert ">true/a.npz<" in (tmp_path / "a.html").read_text("utf-8")


def test_mistakes(refusal, tmp_path):
    cubes = {"a": (DATA, GRID), "b": (DATA[1:], GRID), "c": (DATA, GRID + 5)}
    for name, parts in cubes.items():
        sj.write_cube(tmp_path / f"{name}.npz", sj.Cube(*parts))
    command = ("view", tmp_path / "a.npz", "-o")
    assert ".html" in refusal(*command, tmp_path / "a.npz", "--force")
    command += (tmp_path / "a.html", "--reference")
    assert "shape" in refusal(*command, tmp_path / "b.npz")
    assert "wavelengths differ" in refusal(*command, tmp_path / "c.npz")
