"""Map positions from NetCDF and ESRI headers, and what GDAL makes of the converted files."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import scipy.io

from sissr_jax import Cube, read_cube, write_cube
from sissr_jax.cube import MapPosition

DATA = np.random.default_rng(0).random((4, 5, 3), np.float32)
X, Y = 500_015 + 30.0 * np.arange(5), 4_200_015 - 30.0 * np.arange(4)
TRANSFORM = (500_000, 30, 0, 4_200_030, 0, -30)
UTM_33 = {
    "grid_mapping_name": "transverse_mercator",
    "longitude_of_central_meridian": 15.0,
    "latitude_of_projection_origin": 0.0,
    "scale_factor_at_central_meridian": 0.9996,
    "false_easting": 500_000.0,
    "false_northing": 0.0,
    "semi_major_axis": 6378137.0,
    "inverse_flattening": 298.257223563,
}
gdal = pytest.mark.skipif(not shutil.which("gdalinfo"), reason="GDAL is not installed")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def netcdf(x=X, y=Y, mapping=UTM_33, named="crs", units=("m", "m"), packing=()):
    with scipy.io.netcdf_file("a.nc", "w") as file:
        for name, values, unit in zip(("x", "y"), (x, y), units, strict=True):
            file.createDimension(name, len(values))
            axis = file.createVariable(name, values.dtype, [name])
            axis[:], axis.units = values, unit
            if unit in ("m", "km"):
                axis.standard_name = f"projection_{name}_coordinate"
            if name in packing:
                axis.scale_factor, axis.add_offset = np.float64(packing[name])
        file.createDimension("band", 3)
        rho = file.createVariable("rho", "f", ["band", "y", "x"])
        rho[:] = DATA.transpose(2, 0, 1)
        if mapping:
            rho.grid_mapping, crs = named, file.createVariable("crs", "i", [])
            for key, value in mapping.items():
                setattr(crs, key, value.encode() if isinstance(value, str) else np.float64(value))
    return "a.nc"


def run(*command, text=None):
    return subprocess.run(command, input=text, capture_output=True, check=True, text=True).stdout


def gdalinfo(path):
    return json.loads(run("gdalinfo", "-json", path))


def corner_in_degrees(path):
    """Where GDAL puts a file's last pixel on the globe, which tests all of its position."""
    found = run("gdaltransform", "-t_srs", "EPSG:4326", path, text="5 4").split()
    return np.array(found[:2], float)


def test_packed_coordinates_are_unpacked():
    steps = np.arange(5, dtype="i2")
    path = netcdf(steps, steps[:4], packing={"x": (30, X[0]), "y": (-30, Y[0])})
    assert read_cube(path).position.transform == TRANSFORM


def test_kilometres_become_metres():
    path = netcdf(X / 1000, Y / 1000, UTM_33 | {"false_easting": 500}, units=("km", "km"))
    position = read_cube(path).position
    assert position.transform == pytest.approx(TRANSFORM)
    assert '"false_easting",500000]' in position.wkt


def test_uneven_coordinates_give_no_position(sissr):
    status, _, err = sissr("convert", netcdf(X + np.array([0, 0, 20, 0, 0])), "b.tif")
    assert (status, "not evenly spaced" in err, read_cube("b.tif").position) == (0, True, None)


def test_latitude_and_longitude_need_no_mapping():
    x, y = np.float32(170.05 + np.arange(5) / 10), np.float32(50.95 - np.arange(4) / 10)
    position = read_cube(netcdf(x, y, None, units=("degrees_east", "degrees_north"))).position
    assert position.transform == pytest.approx((170, 0.1, 0, 51, 0, -0.1), abs=1e-4)
    assert position.epsg == 4326
    assert read_cube(netcdf(x, y, None, units=("1", "1"))).position is None


@pytest.mark.parametrize("named", ["crs: x y", "other: lat lon crs: y x"])
def test_a_mapping_may_be_named_with_its_coordinates(named):
    mapping = {"crs_wkt": 'PROJCS["a",AUTHORITY["EPSG","32633"]]'}
    assert read_cube(netcdf(mapping=mapping, named=named)).position.epsg == 32633


def test_a_system_that_cannot_be_translated_is_named(sissr):
    assert "geostat" in sissr("info", netcdf(mapping={"grid_mapping_name": "geostationary"}))[2]
    write_cube("a.h5", Cube(DATA, position=MapPosition(TRANSFORM, wkt='ENGCRS["site"]')))
    assert "not their coordinate system" in sissr("convert", "a.h5", "b.hdr")[2]
    assert "ENGCRS" not in read_cube("b.hdr").position.wkt


CONE = {"longitude_of_central_meridian": -96, "latitude_of_projection_origin": 23}
POLE = {"straight_vertical_longitude_from_pole": -45, "latitude_of_projection_origin": 90}
CENTRE = {"longitude_of_projection_origin": 10, "latitude_of_projection_origin": 52}


@gdal
@pytest.mark.parametrize(
    ("name", "mapping"),
    [
        ("transverse_mercator", UTM_33),
        ("lambert_azimuthal_equal_area", CENTRE | {"false_easting": 4321e3}),
        ("albers_conical_equal_area", CONE | {"standard_parallel": [29.5, 45.5]}),
        ("lambert_conformal_conic", CONE | {"standard_parallel": [33, 45], "earth_radius": 637e4}),
        ("lambert_conformal_conic", CONE | {"standard_parallel": 23}),
        ("polar_stereographic", POLE | {"standard_parallel": 70}),
        ("polar_stereographic", POLE | {"scale_factor_at_projection_origin": 0.994}),
        ("mercator", {"longitude_of_projection_origin": 10, "standard_parallel": 20}),
    ],
)
def test_a_mapping_without_text_keeps_its_system(sissr, name, mapping):
    path = netcdf(mapping=mapping | {"grid_mapping_name": name})
    for output in ("b.img", "b.tif"):
        assert sissr("convert", path, output)[::2] == (0, "")
        np.testing.assert_allclose(corner_in_degrees(output), corner_in_degrees(path), atol=1e-7)


@gdal
@pytest.mark.parametrize("code", [3035, 27700, 2154, 5070, 3413, 2263, 6933, 28992, 3857, 4258])
def test_version_2_of_well_known_text_reaches_gdal_through_envi(sissr, code):
    mapping = {"crs_wkt": run("gdalsrsinfo", "-o", "wkt2", "--single-line", f"EPSG:{code}").strip()}
    x, y = (X / 1e5, Y / 1e5) if code == 4258 else (X, Y / 10)
    assert sissr("convert", netcdf(x, y, mapping), "b.img")[::2] == (0, "")
    found, expected = (run("gdalsrsinfo", "-o", "proj4", n) for n in ("b.img", f"EPSG:{code}"))
    assert found == expected
    assert gdalinfo("b.img")["geoTransform"] == pytest.approx(gdalinfo("a.nc")["geoTransform"])


@gdal
def test_an_esri_file_of_gdals_keeps_its_values_and_its_place(sissr):
    write_cube("a.tif", Cube(DATA, [450, 550, 650], position=MapPosition(TRANSFORM, 3035)))
    run("gdal_translate", "-of", "EHdr", "a.tif", "b.bil")
    cube = read_cube("b.bil")
    np.testing.assert_array_equal(cube.data, DATA)
    assert (cube.position.transform, cube.wavelengths.tolist()) == (TRANSFORM, [450, 550, 650])
    for output in ("c.img", "c.tif"):
        assert sissr("convert", "b.hdr", output)[::2] == (0, "")
        np.testing.assert_allclose(corner_in_degrees(output), corner_in_degrees("a.tif"), atol=1e-7)
