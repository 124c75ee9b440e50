import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import spectral

from sissr_jax import Cube, read_cube, write_cube
from sissr_jax.cube import MapPosition

DATA = np.random.default_rng(0).random((7, 9, 5), np.float32)
GRID = np.array([401.25, 450, 533.3, 600, 1010])
CASES = Path(__file__).parents[1] / "cases" / "cubes"


def test_info_counts(sissr, tmp_path):
    data = np.ones((5, 4, 5))
    data[0, :2], data[1, 0, 0], data[2, 0, :2], data[3, 0] = 0, -3, np.nan, 0.005
    np.save(tmp_path / "a.npy", data)
    facts = json.loads(sissr("info", tmp_path / "a.npy", "--json")[1])
    expected = {"minimum": -3, "maximum": 1, "zeros": 0.1, "negatives": 0.01, "nan": 0.02}
    assert facts.items() >= (expected | {"dark_pixels": 0.15, "wavelengths": None}).items()
    assert (
        "400, 450, 500, 550, 600" in sissr("info", tmp_path / "a.npy", "--wavelengths=400,600")[1]
    )


def test_convert_resamples_divides_and_labels(sissr, refusal, tmp_path):
    write_cube(tmp_path / "a.h5", Cube(np.ones((7, 9, 1)) * GRID, GRID))
    command = "convert", tmp_path / "a.h5", tmp_path / "b.hdr"
    assert "covers" in refusal(*command, "--resample=400:700:10")
    assert sissr(*command, "--resample=450:550:50", "--divide=1000", "--quantity=radiance")[0] == 0
    cube = read_cube(tmp_path / "b.hdr")
    np.testing.assert_allclose(cube.data[3, 3], [0.45, 0.5, 0.55])
    assert (cube.quantity, cube.divisor) == ("radiance", 1000)
    assert "--force" in refusal(*command)


MAPPED = CASES / "convert_keeps_header.hdr"
gdal = pytest.mark.skipif(not shutil.which("gdalinfo"), reason="GDAL is not installed")


def gdalinfo(path):
    done = subprocess.run(["gdalinfo", "-json", "-proj4", path], capture_output=True, check=True)
    assert not done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("between", ["a.hdr", "a.h5", "a.npz", "a.mat", "a.exr", "a"])
def test_an_envi_header_comes_back_exactly(sissr, tmp_path, between):
    assert sissr("convert", MAPPED, tmp_path / between)[::2] == (0, "")
    assert sissr("convert", tmp_path / between, tmp_path / "b.hdr")[::2] == (0, "")
    before, after = (spectral.open_image(str(path)) for path in (MAPPED, tmp_path / "b.hdr"))
    assert [after.metadata[k] for k in ("map info", "bbl")] == [
        before.metadata[k] for k in ("map info", "bbl")
    ]
    assert after.bands.bandwidths == before.bands.bandwidths


def test_what_cannot_be_kept_gets_one_line(sissr, tmp_path):
    said = sissr("convert", MAPPED, tmp_path / "a.npy")[2]
    assert "band widths, bad-band list, map position" in said and said.count("\n") == 1
    write_cube(tmp_path / "a.tif", Cube(DATA, position=MapPosition((0, 1, 0, 0, 0, -1), 3035)))
    said = sissr("convert", tmp_path / "a.tif", tmp_path / "b.hdr")[2]
    assert "3035" in said and said.count("\n") == 1


def test_info_prints_the_notes(sissr, tmp_path):
    write_cube(tmp_path / "a.hdr", Cube(DATA, notes={"light": "D65, assumed"}))
    sissr("convert", tmp_path / "a.hdr", tmp_path / "b.tif")
    assert "light        D65, assumed" in sissr("info", tmp_path / "b.tif")[1]
    facts = json.loads(sissr("info", tmp_path / "b.tif", "--json")[1])
    assert facts["notes"] == {"light": "D65, assumed"}


@pytest.mark.parametrize(("source", "output"), [("a.npz",) * 2, ("a.hdr", "a.img"), ("a", "a")])
def test_convert_never_replaces_its_input(refusal, tmp_path, source, output):
    write_cube(tmp_path / source, Cube(DATA))
    assert "the input" in refusal("convert", tmp_path / source, tmp_path / output, "--force")


def test_resampling_bridges_a_bad_band_and_marks_a_bad_stretch():
    grid = np.arange(400.0, 501, 2)
    good = (grid != 420) & (np.abs(grid - 460) > 6)
    cube = Cube(np.where(good, grid, 1e6)[None, None], grid, fwhm=[3] * 51, good_bands=good)
    coarse = cube.resampled(np.array([420.0, 440, 460, 480])).loaded()
    assert coarse.good_bands.tolist() == [True, True, False, True]
    np.testing.assert_allclose(coarse.data[0, 0, coarse.good_bands], [420, 440, 480])
    assert coarse.fwhm.tolist() == [20] * 4
    assert cube.resampled(np.array([401.0, 402])).fwhm.tolist() == [3, 3]


@gdal
@pytest.mark.parametrize("name", ["a.img", "a.tif", "a.h5"])
def test_gdal_sees_the_bands(tmp_path, name):
    grid, data = np.linspace(400, 2500, 700), np.random.default_rng(0).random((4, 6, 700))
    write_cube(tmp_path / name, Cube(data, grid, notes={"light": "a=b"}))
    subprocess.run(["gdal_translate", "-q", tmp_path / name, tmp_path / "b.tif"], check=True)
    copy = read_cube(tmp_path / "b.tif")
    np.testing.assert_array_equal(copy.data, data)
    if name != "a.h5":
        np.testing.assert_array_equal(copy.wavelengths, grid)
        assert gdalinfo(tmp_path / name)["bands"][-1]["description"] == "2500.0 Nanometers"


@gdal
@pytest.mark.parametrize(
    ("system", "source", "output"),
    [
        *((code, "a.tif", "b.img") for code in (32633, 32719, 4326, 26911)),
        *((code, "a.img", "b.tif") for code in (32633, 4326, 3035, 27700)),
        (3035, "a.tif", "b.tif"),
    ],
)
def test_gdal_finds_a_converted_cube_in_the_same_place(sissr, tmp_path, system, source, output):
    place = ["-a_srs", f"EPSG:{system}", "-a_ullr", "10", "50", "24", "45"]
    driver = ["-of", "ENVI" if source == "a.img" else "GTiff"]
    command = [
        "gdal_translate",
        "-q",
        *driver,
        *place,
        MAPPED.with_suffix(".img"),
        tmp_path / source,
    ]
    subprocess.run(command, check=True)
    assert sissr("convert", tmp_path / source, tmp_path / output)[::2] == (0, "")
    before, after = gdalinfo(tmp_path / source), gdalinfo(tmp_path / output)
    assert after["geoTransform"] == before["geoTransform"]
    assert after["coordinateSystem"]["proj4"] == before["coordinateSystem"]["proj4"]


@gdal
def test_gdal_agrees_on_a_rotated_position(sissr, tmp_path):
    text = (
        MAPPED.read_text()
        .replace("UTM, 1, 1", "UTM, 1.5, 3")
        .replace("Meters}", "Meters, rotation=75}")
    )
    (tmp_path / "a.hdr").write_text(text)
    shutil.copy(MAPPED.with_suffix(".img"), tmp_path / "a.img")
    sissr("convert", tmp_path / "a.hdr", tmp_path / "b.tif")
    sissr("convert", tmp_path / "b.tif", tmp_path / "c.hdr")
    first, *rest = (
        gdalinfo(tmp_path / name)["geoTransform"] for name in ("a.img", "b.tif", "c.img")
    )
    np.testing.assert_allclose(rest, [first, first], rtol=1e-9)
