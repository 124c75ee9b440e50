import h5py
import numpy as np
import pytest
import scipy.io

from sissr_jax import Cube, InputError, read_cube, write_cube
from sissr_jax.files.wavelengths import known_or_assumed

DATA = np.random.default_rng(0).random((7, 9, 5), np.float32)
GRID = np.array([401.25, 450, 533.3, 600, 1010])
COUNTS = np.arange(7 * 9 * 5, dtype=np.int16).reshape(7, 9, 5)


def test_a_cube_takes_the_wavelengths_of_its_own_group(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(
            {"a/cube": DATA, "a/wavelengths": GRID, "b/cube": DATA, "b/wavelengths": 2 * GRID}
        )
    for group, factor in (("a", 1), ("b", 2)):
        found = read_cube(tmp_path / "a.h5", variable=f"{group}/cube").wavelengths
        np.testing.assert_array_equal(found, factor * GRID)


def test_the_band_axis_is_found_or_asked_for(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["site/radiance"] = DATA.transpose(2, 0, 1)
        file["site/radiance"].attrs["wavelength"] = GRID / 1000
    cube = read_cube(tmp_path / "a.h5")
    np.testing.assert_array_equal(cube.data, DATA)
    np.testing.assert_allclose(cube.wavelengths, GRID)

    planes = np.asfortranarray(np.random.default_rng(0).random((31, 40, 50)))
    np.save(tmp_path / "a.npy", planes)
    with pytest.raises(InputError, match="--band-axis"):
        read_cube(tmp_path / "a.npy")
    found = read_cube(tmp_path / "a.npy", band_axis=0).data
    np.testing.assert_array_equal(found, planes.transpose(1, 2, 0))


def holes(where, values=COUNTS):
    return np.where(where, np.nan, values)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        (
            {"scale_factor": 0.5, "add_offset": 1, "missing_value": [3, 4]},
            holes(np.isin(COUNTS, [3, 4]), COUNTS / 2 + 1),
        ),
        (
            {"valid_range": np.int16([2, 99]), "scale_factor": 2.0},
            holes((COUNTS < 2) | (COUNTS > 99), 2 * COUNTS),
        ),
        ({"valid_max": 10.0, "scale_factor": 0.5}, holes(COUNTS > 20, COUNTS / 2)),
        (
            {"ScaleFactor": [2.0], "Offset": [1.0], "MissingValue": [0]},
            holes(COUNTS == 0, 2 * COUNTS + 1),
        ),
        ({"Scale_Factor": 100.0, "Data_Ignore_Value": "5"}, holes(COUNTS == 5, COUNTS / 100)),
    ],
)
def test_declared_packing(tmp_path, attributes, expected):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["values"] = COUNTS
        file["values"].attrs.update(attributes)
    np.testing.assert_allclose(read_cube(tmp_path / "a.h5").data, expected, rtol=1e-6)


def test_classic_netcdf_with_a_time_axis_and_unsigned_bytes(tmp_path):
    counts = (COUNTS % 256).astype(np.uint8)
    with scipy.io.netcdf_file(tmp_path / "a.nc", "w") as file:
        for name, length in {"time": None, "wl": 5, "x": 9, "y": 7}.items():
            file.createDimension(name, length)
        file.createVariable("wl", "d", ["wl"])[:] = GRID / 1000
        file.variables["wl"].units = "micrometers"
        values = file.createVariable("rho", "b", ["time", "wl", "x", "y"])
        values[0] = counts.T.view(np.int8)
        values._Unsigned, values._FillValue, values.scale_factor = "true", np.int8(-1), 0.5
    cube = read_cube(tmp_path / "a.nc")
    np.testing.assert_array_equal(cube.data, holes(counts == 255, counts / 2))
    np.testing.assert_allclose(cube.wavelengths, GRID)


def test_hdf_eos_names_its_axes_in_a_text(tmp_path):
    layout = 'DataFieldName="rad"\nDataType=H5T_NATIVE_FLOAT\nDimList=("YDim","Band","XDim")'
    with h5py.File(tmp_path / "a.he5", "w") as file:
        file["HDFEOS/SWATHS/S/Data Fields/rad"] = DATA.transpose(0, 2, 1)
        file["HDFEOS INFORMATION/StructMetadata.0"] = np.bytes_(layout)
    np.testing.assert_array_equal(read_cube(tmp_path / "a.he5").data, DATA)


def test_widths_bad_bands_and_the_map_position_are_found(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"reflectance": DATA, "about/wavelengths": GRID, "about/fwhm": [8.5] * 5})
        file["about/good_wavelengths"] = [1, 0, 1, 1, 1]
        file["about/Map_Info"] = "UTM, 1, 1, 257000, 4112000, 1, 1, 11, North, WGS-84, units=Meters"
    cube = read_cube(tmp_path / "a.h5")
    assert (cube.fwhm[0], cube.good_bands.argmin(), cube.position.epsg) == (8.5, 1, 32611)


def test_31_days_are_no_spectrum(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["rain"] = np.ones((31, 4, 5))
        for axis, label in zip(file["rain"].dims, ("time", "lat", "lon"), strict=True):
            axis.label = label
    assert known_or_assumed(read_cube(tmp_path / "a.h5"), "it") is None


def test_a_heap_on_which_the_library_would_hang_is_refused(tmp_path):
    write_cube(tmp_path / "a.h5", Cube(DATA))
    content = bytearray((tmp_path / "a.h5").read_bytes())
    content[content.index(b"GCOL") + 25] = 1  # The first entry now ends among the free zeros.
    (tmp_path / "a.h5").write_bytes(content)
    with pytest.raises(InputError, match="heap"):
        read_cube(tmp_path / "a.h5")


def test_a_type_on_which_the_library_would_crash_is_refused(tmp_path):
    write_cube(tmp_path / "a.h5", Cube(DATA))
    content = bytearray((tmp_path / "a.h5").read_bytes())
    content[content.index(b"DIMENSION_LABELS") + 25] = 3  # Neither a list nor a text.
    (tmp_path / "a.h5").write_bytes(content)
    with pytest.raises(InputError, match="unknown kind"):
        read_cube(tmp_path / "a.h5")


def test_a_grid_mapping_gives_the_position(tmp_path):
    with scipy.io.netcdf_file(tmp_path / "a.nc", "w") as file:
        for name, values in {
            "y": 99 - 2 * np.arange(7),
            "x": 11 + 2 * np.arange(9),
            "band": GRID,
        }.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "d", [name])[:] = values
        file.createVariable("crs", "i", []).crs_wkt = 'PROJCS["a",AUTHORITY["EPSG","32633"]]'
        file.createVariable("rho", "f", ["y", "x", "band"])[:] = DATA
        file.variables["rho"].grid_mapping = "crs"
    position = read_cube(tmp_path / "a.nc").position
    assert (position.transform, position.epsg) == ((10, 2, 0, 100, 0, -2), 32633)


def test_netcdf_has_a_default_fill_packed_wavelengths_and_numbers_as_text(tmp_path):
    counts = np.full((3, 2, 4), 5000, "i2")
    counts[:, 0, 0] = -32767
    with scipy.io.netcdf_file(tmp_path / "a.nc", "w") as file:
        for name, length in zip(("wavelength", "y", "x"), counts.shape, strict=True):
            file.createDimension(name, length)
        values = file.createVariable("r", "i2", ("wavelength", "y", "x"))
        values[:], values.scale_factor, values.add_offset = counts, "0.0001", "0.25"
        centres = file.createVariable("wavelength", "i2", ("wavelength",))
        centres[:], centres.scale_factor, centres.units = [4505, 5500, 6500], 0.1, "nm"
    cube = read_cube(tmp_path / "a.nc")
    np.testing.assert_allclose(cube.data[0, :2, 0], [np.nan, 0.75])
    np.testing.assert_allclose(cube.wavelengths, [450.5, 550, 650], rtol=1e-6)
