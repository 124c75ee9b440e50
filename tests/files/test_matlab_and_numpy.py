import os
from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import pytest
import scipy.io

from sissr_jax import Cube, InputError, read_cube, write_cube
from sissr_jax.files.cubes import matlab

DATA = np.random.default_rng(0).random((7, 9, 5), np.float32)
GRID = np.array([401.25, 450, 533.3, 600, 1010])
CUBE = Cube(DATA, GRID, "reflectance", 4095.0)


def test_given_wavelengths_tell_the_band_axis(tmp_path):
    np.save(tmp_path / "a.npy", DATA.transpose(2, 0, 1))
    np.testing.assert_array_equal(read_cube(tmp_path / "a.npy", wavelengths=GRID).data, DATA)


@pytest.mark.parametrize("save", [scipy.io.savemat, hdf5storage.savemat])
def test_the_variable_is_found_or_asked_for(tmp_path, save):
    save(str(tmp_path / "one.mat"), {"rad": DATA, "rgb": DATA[..., :3], "mask": DATA[..., 0]})
    np.testing.assert_array_equal(read_cube(tmp_path / "one.mat").data, DATA)
    save(str(tmp_path / "two.mat"), {"dark": 0 * DATA, "scene": DATA})
    with pytest.raises(InputError, match="--variable: dark, scene"):
        read_cube(tmp_path / "two.mat")
    np.testing.assert_array_equal(read_cube(tmp_path / "two.mat", variable="scene").data, DATA)


class Marker:
    """Leaves a folder behind if it is ever unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_no_reader_unpickles(refusal, tmp_path):
    objects = np.full((2, 2, 2), Marker(tmp_path / "unpickled"))
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", cube=objects, filters=objects, bands=objects)
    write_cube(tmp_path / "good.npz", CUBE)
    assert "no cube" in refusal("info", tmp_path / "a.npy")
    assert "no cube" in refusal("info", tmp_path / "a.npz")
    simulate = "simulate", tmp_path / "good.npz", "-o", tmp_path / "a.png"
    assert "lacks 'filters'" in refusal(*simulate, "--camera", tmp_path / "a.npz")
    assert not (tmp_path / "unpickled").exists()


either_flavour = pytest.mark.parametrize("save", [scipy.io.savemat, hdf5storage.savemat])


@either_flavour
def test_a_cube_in_nested_structs(tmp_path, save):
    save(str(tmp_path / "a.mat"), {"scan": {"hsi": {"data": DATA, "wl": GRID}, "who": "lab"}})
    cube = read_cube(tmp_path / "a.mat", variable="scan.hsi.data")
    np.testing.assert_array_equal(cube.data, DATA)
    np.testing.assert_array_equal(cube.wavelengths, GRID)


@either_flavour
@pytest.mark.parametrize(
    ("height", "width", "axis"), [("nRow", "nCol", 1), ("lines", "samples", 0)]
)
def test_a_matrix_of_spectra_is_folded_as_matlab_would(tmp_path, save, height, width, axis):
    columns = np.stack([DATA[row, column] for column in range(9) for row in range(7)], axis=axis)
    save(str(tmp_path / "a.mat"), {"Y": columns, "A": np.ones((3, 63)), height: 7.0, width: 9.0})
    np.testing.assert_array_equal(read_cube(tmp_path / "a.mat").data, DATA)


def test_a_cube_too_large_for_v5_is_written_as_v73(tmp_path, monkeypatch):
    monkeypatch.setattr(matlab, "V5_BYTES", 100)
    write_cube(tmp_path / "a.mat", CUBE)
    assert scipy.io.matlab.matfile_version(tmp_path / "a.mat") == (2, 0)
    with h5py.File(tmp_path / "a.mat") as file:  # As NTIRE2022's tools read it.
        np.testing.assert_array_equal(np.array(file["cube"]).T, DATA)
        np.testing.assert_array_equal(np.squeeze(file["bands"]), GRID)
    with pytest.raises(InputError, match=r"--mat-version 7\.3"):
        write_cube(tmp_path / "b.mat", CUBE, mat_version="5")


def test_an_axis_of_one_is_dropped(tmp_path):
    np.save(tmp_path / "a.npy", DATA[None])
    np.testing.assert_array_equal(read_cube(tmp_path / "a.npy").data, DATA)


def test_wavelengths_that_fit_the_first_and_the_last_axis_settle_nothing(tmp_path):
    np.savez(tmp_path / "a.npz", data=DATA[:5], wavelengths=GRID)
    with pytest.raises(InputError, match="--band-axis"):
        read_cube(tmp_path / "a.npz")


@pytest.mark.parametrize(("place", "byte"), [(0xA7, 4), (0x120, 73), (0xB9A, 1), (0xF9, 8)])
def test_damage_on_which_scipy_would_crash_or_stall_is_refused(tmp_path, place, byte):
    content = bytearray((Path(__file__).parents[1] / "cases/cubes/mat_struct.mat").read_bytes())
    content[place] = byte  # A huge struct, an unknown type, no shape, a missing imaginary part.
    (tmp_path / "a.mat").write_bytes(content)
    with pytest.raises(InputError, match="an array has"):
        read_cube(tmp_path / "a.mat")
