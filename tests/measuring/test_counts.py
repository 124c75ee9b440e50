import dataclasses

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sissr_jax import Cube, InputError, calibrate, read_cube, resample, write_cube
from sissr_jax.cube import MapPosition

GRID = np.arange(400.0, 701, 50)


def simulated(lines=(9, 4, 3), seed=0, width=12):
    """Counts, white and dark of a line scanner whose columns differ in gain and offset."""
    random, line = np.random.default_rng(seed), (width, len(GRID))
    gain, offset = random.uniform(500, 3000, line), random.uniform(80, 120, line)
    scenes = (
        random.random((lines[0], *line)) ** 8,
        np.ones((lines[1], *line)),
        np.zeros((lines[2], *line)),
    )
    return [random.poisson(gain * scene + offset).astype(np.uint16) for scene in scenes]


def by_numpy(counts, white, dark, frames=True):
    white, dark = (
        x.astype(float) if frames and len(x) == len(counts) else x.mean(axis=0)
        for x in (white, dark)
    )
    return (counts - dark) / np.where(white > dark, white - dark, np.nan)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-7)


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arrays = simulated()
    for name, values in zip("cwd", arrays, strict=True):
        write_cube(f"{name}.hdr", Cube(values, GRID), interleave="bil")
    return arrays


@given(st.tuples(*[st.integers(1, 5)] * 3), st.integers(0, 99), st.booleans(), st.integers(1, 300))
def test_it_agrees_with_numpy_in_blocks_of_any_size(lines, seed, average, block):
    counts, white, dark = simulated(lines, seed)
    white[:, 2, 3], white[:, 4, 1], dark[:, 4, 1] = 0, 100, 100
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sissr_jax.cube._BLOCK_VALUES", block)
        cube = calibrate(counts, white, dark, average_lines=average)
    close(cube.data, by_numpy(counts, white, dark, frames=not average))
    assert np.isnan(cube.data).sum() == 2 * lines[0]


def test_the_command_keeps_the_cubes_facts(sissr, scan):
    position = MapPosition((500.0, 2.0, 0.0, 900.0, 0.0, -2.0))
    facts = Cube(scan[0], GRID, fwhm=np.full(7, 5.0), position=position, notes={"site": "a"})
    write_cube("c.h5", facts)
    write_cube("w.h5", Cube(scan[1], GRID, good_bands=GRID > 400))
    assert sissr("convert", "c.h5", "r.h5", "--white", "w.h5", "--dark", "d.hdr")[0] == 0
    cube = read_cube("r.h5")
    close(cube.data, by_numpy(*scan))
    assert -0.1 < cube.data.min() < 0  # Noise under the dark level does not wrap around.
    assert (cube.data.dtype, cube.quantity, cube.divisor) == (np.float32, "reflectance", 1)
    calibration = "white: the mean of 4 lines; dark: the mean of 3 lines"
    assert cube.notes == {"site": "a", "calibration": calibration}
    assert dataclasses.astuple(cube.position)[0] == pytest.approx((500, 2, 0, 900, 0, -2))
    close([cube.wavelengths, cube.fwhm, cube.good_bands], [GRID, facts.fwhm, GRID > 400])


def test_a_reference_as_long_as_the_cube_is_a_frame_aloud(sissr, scan):
    white = simulated((9, 9, 1))[1]
    np.save("w.npy", white)
    assert "--average-lines" in sissr("convert", "c.hdr", "a.npz", "--white", "w.npy")[2]
    assert not sissr("convert", "c.hdr", "b.npz", "--white", "w.npy", "--average-lines")[2]
    close(read_cube("a.npz").data, scan[0] / white)
    close(read_cube("b.npz").data, scan[0] / white.mean(axis=0))


def test_a_short_scan_a_line_and_a_spectrum_in_bare_files(sissr, scan, tmp_path):
    counts, white, _ = scan
    for index, values in enumerate([white, white[0], white[0, 0]]):
        np.save("w.npy", values)
        assert sissr("convert", "c.hdr", f"{index}.npz", "--white", "w.npy")[0] == 0
        close(read_cube(f"{index}.npz").data, counts / (values if index else white.mean(axis=0)))
    (tmp_path / "p.csv").write_text("x,y\n0,0\n")
    sissr("extract", "w.hdr", "--points", "p.csv", "-o", "w.csv")
    close(calibrate("c.hdr", "w.csv").data[:], counts / white[0, 0])


def test_all_three_in_one_file(sissr, scan):
    scipy.io.savemat("all.mat", dict(zip(("raw", "w", "d"), scan, strict=True)))
    references = "--white=all.mat", "--white-variable=w", "--dark=all.mat", "--dark-variable=d"
    status, _, err = sissr("convert", "all.mat", "r.npz", "--variable=raw", *references)
    assert status == 0, err
    close(read_cube("r.npz").data, by_numpy(*scan))


def test_nan_is_left_out_of_a_scan_and_spoils_only_its_pixel_in_a_frame():
    counts, white = np.ones((2, 2, 1)), np.array([[2, np.nan], [np.nan, np.inf], [6, np.nan]])
    close(calibrate(counts, white[..., None]).data[..., 0], [[0.25, np.nan]] * 2)
    close(calibrate(counts, white[:2, :, None]).data[..., 0], [[0.5, np.nan], [np.nan, np.nan]])


def test_calibration_comes_before_dividing_and_resampling(sissr, scan):
    options = "--white=w.hdr", "--dark=d.hdr", "--divide=2", "--resample=425,575"
    assert sissr("convert", "c.hdr", "r.npz", *options, "--white-reflectance=98%")[0] == 0
    close(read_cube("r.npz").data, resample(by_numpy(*scan) * 0.98 / 2, GRID, [425, 575]))


def test_the_tiles_certificate(scan, tmp_path):
    (tmp_path / "tile.csv").write_text("nm;R\n300;90,0\n550;95,0\n800;100,0\n")
    cube = calibrate("c.hdr", "w.hdr", "d.hdr", white_reflectance="tile.csv")
    close(cube.data[:], by_numpy(*scan) * (0.9 + (GRID - 300) / 5000))
    (tmp_path / "tile.csv").write_text("nm,R\n500,.9\n550,.9\n800,.9\n")
    with pytest.raises(InputError, match="covers 500-800 nm"):
        calibrate("c.hdr", "w.hdr", white_reflectance="tile.csv")


def test_divisors_are_undone(scan, tmp_path):
    counts, white, dark = scan
    (tmp_path / "bands").mkdir()
    for band, nm in enumerate(GRID):
        Image.fromarray(counts[..., band]).save(f"bands/{nm:g}nm.png")
    for reference in ("w.hdr", Cube(white).divided(4095), white / 65535, white.astype(float)):
        close(calibrate("bands", reference, dark).data[:], by_numpy(*scan))
    scaled = [Cube(x, None, "reflectance").divided(d) for x, d in [(counts, 1e4), (white, 1e3)]]
    close(calibrate(*scaled).data[:], counts / white.mean(axis=0) / 10)
    with pytest.raises(InputError, match="8-bit and 16-bit"):
        calibrate("bands", Cube(white).divided(255))


def test_mismatches_are_named(scan):
    white = scan[1]
    for reference, message in [
        (white[:, 1:], "dark reference is 11 pixels wide, but the cube is 12"),
        (white[:, :1], "1 pixels wide"),
        (white[..., 1:], "6 bands, but the cube has 7"),
        (Cube(white, GRID + 2 * (GRID == 500)), "band 3 is at 502 nm, not 500"),
        (white * 2, "swapped"),
    ]:
        with pytest.raises(InputError, match=message):
            calibrate("c.hdr", "w.hdr", reference)


def test_mistakes_lose_nothing(refusal, scan, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    both = "--white=w.hdr", "--dark=d.hdr"
    for output in ("c.hdr", "w.hdr", "d.img"):
        assert "input" in refusal("convert", "c.hdr", output, *both, "--force")
    assert "--white" in refusal("convert", "c.hdr", "r.hdr", "--dark=d.hdr")
    assert "0.99" in refusal("convert", "c.hdr", "r.hdr", *both, "--white-reflectance=99")
    assert "--quantity" in refusal("convert", "c.hdr", "r.hdr", *both, "--quantity=radiance")
    assert "no file" in refusal("convert", "c.hdr", "r.hdr", "--white=none.npy")
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.parametrize("dark", [[], ["--dark=d.hdr"]])
def test_a_scan_is_not_calibrated_twice(sissr, refusal, scan, dark):
    sissr("convert", "c.hdr", "once.hdr", "--white=w.hdr", "--dark=d.hdr")
    np.save("divided.npy", scan[0] / 4095)
    write_cube("marked.hdr", Cube(scan[0], GRID, "reflectance"))
    for name in ("once.hdr", "divided.npy", "marked.hdr"):
        assert "already" in refusal("convert", name, "r.hdr", "--white=w.hdr", *dark)


def test_other_mixes_of_scales_are_refused(scan):
    counts, white, dark = scan
    marked = [Cube(x / 4095, GRID, "reflectance") for x in scan]
    for arguments, message in [
        ((counts, white / 4095), "white reference has been divided"),
        ((100 * by_numpy(*scan), white, dark), "below the dark"),
        ((calibrate(*marked), *marked[1:]), "reflectance already"),
    ]:
        with pytest.raises(InputError, match=message):
            calibrate(*arguments)


def test_reflectance_may_be_divided_by_a_spectrum_and_a_scan_may_be_black(scan):
    close(calibrate(calibrate(*scan), np.full(7, 0.5)).data, 2 * by_numpy(*scan))
    black = simulated((1, 1, 9), width=12)[2]
    close(calibrate(black, *scan[1:]).data, by_numpy(black, *scan[1:]))


def test_a_hot_pixel_does_not_hide_a_swap(refusal, scan):
    scan[2][:, 3, 3] = 4095
    write_cube("d.hdr", Cube(scan[2], GRID), force=True)
    assert "swapped" in refusal("convert", "c.hdr", "r.hdr", "--white=d.hdr", "--dark=w.hdr")


@pytest.mark.parametrize("lines", [4, 9])
@pytest.mark.parametrize(("ceiling", "divisor"), [(4095, 1), (4000, 1), (4095, 65535)])
def test_a_saturated_white_gives_nan_or_is_refused(lines, ceiling, divisor):
    counts, white, dark = simulated((9, lines, 3))

    def calibrated(gain):
        clipped = np.minimum(gain * white, ceiling).astype(np.uint16)
        cubes = (Cube(x).divided(divisor).loaded() for x in (counts, clipped, dark))
        return calibrate(*cubes).data, clipped

    result, clipped = calibrated(1.5)
    lost = clipped == ceiling if lines == 9 else (clipped == ceiling).any(axis=0)
    assert 0.05 < lost.mean() < 0.25
    close(result, np.where(lost, np.nan, by_numpy(counts, clipped, dark)))
    with pytest.raises(InputError, match=f"saturated, at {ceiling}"):
        calibrated(2.2)


def test_an_even_white_is_not_saturated_but_a_scan_may_be(sissr, scan):
    scan[0][0] = 4095
    np.save("c.npy", scan[0])
    np.save("w.npy", np.full((2, 12, 7), 3000))
    assert "11% of the cube is saturated" in sissr("convert", "c.npy", "r.npz", "--white=w.npy")[2]
    close(read_cube("r.npz").data, scan[0] / 3000)


def test_a_dark_frame_is_not_taken_for_the_white():
    scan, dim = np.full((4, 6, 5), 900.0), np.full((4, 6, 5), 200.0)
    with pytest.raises(InputError, match="reflectance above 2"):
        calibrate(scan, dim)
    np.testing.assert_allclose(calibrate(scan, dim, white_reflectance=0.18).data, 0.81, rtol=1e-6)
