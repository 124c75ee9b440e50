import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import OpenEXR
import pytest
import scipy.io
import spectral
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sissr_jax import Cube, InputError, open_cube, read_cube, write_cube
from sissr_jax import cube as cube_module
from sissr_jax.cube import MapPosition, Rows

DATA = np.random.default_rng(0).random((7, 9, 5), np.float32)
GRID = np.array([401.25, 450, 533.3, 600, 1010])
CUBE = Cube(DATA, GRID, "reflectance", 4095.0)
CASES = Path(__file__).parents[1] / "cases" / "cubes"


def exr_bands(path):
    channels = OpenEXR.File(path, separate_channels=True).channels()
    return np.stack([channels["T." + f"{nm:f}nm".replace(".", ",")].pixels for nm in GRID], -1)


def h5_cube(path):
    with h5py.File(path) as file:
        return file["cube"][()].transpose(1, 2, 0)


def tiff_bands(path):
    return np.stack([Image.open(f"{path}/band_{band:04}.tif") for band in range(1, 6)], axis=-1)


def envi_cube(path):
    image = spectral.envi.open(path)
    np.testing.assert_array_equal(image.bands.centers, GRID)
    return image.open_memmap()


# A name, the options of writing, and a reader that is not ours.
FORMATS = [
    ("a.mat", {}, lambda path: scipy.io.loadmat(path)["cube"]),
    ("a.mat", {"mat_version": "7.3"}, lambda path: hdf5storage.loadmat(path)["cube"]),
    *(("a.hdr", {"interleave": order}, envi_cube) for order in ("bsq", "bil", "bip")),
    ("a.tif", {}, tifffile.imread),
    ("a.exr", {}, exr_bands),
    ("a.h5", {}, h5_cube),
    ("A.NPZ", {}, lambda path: np.load(path)["cube"]),
    ("a.npy", {}, np.load),
    ("bands", {}, tiff_bands),
]
each_format = pytest.mark.parametrize(("name", "options", "other_reader"), FORMATS)


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(cube_module, "_BLOCK_VALUES", 3 * 9 * 5)


@each_format
def test_round_trip(tmp_path, name, options, other_reader):
    write_cube(tmp_path / name, CUBE, **options)
    cube = read_cube(tmp_path / name)
    np.testing.assert_array_equal(cube.data, DATA, strict=True)
    np.testing.assert_array_equal(open_cube(tmp_path / name).data[2:5], DATA[2:5])
    np.testing.assert_array_equal(other_reader(str(tmp_path / name)), DATA)
    if name != "a.npy":
        np.testing.assert_array_equal(cube.wavelengths, GRID)
        assert (cube.quantity, cube.divisor) == ("reflectance", 4095)


@each_format
@pytest.mark.parametrize("dtype", [">u2", "f8"])
def test_counts_stay_counts(tmp_path, name, options, other_reader, dtype):
    counts = (4095 * DATA).astype(int).astype(dtype)
    write_cube(tmp_path / name, Cube(counts, GRID), **options)
    cube = read_cube(tmp_path / name)
    np.testing.assert_array_equal(cube.data, counts)
    assert (cube.quantity, cube.divisor) == ("unknown", 1)


@each_format
def test_a_write_replaces_nothing_unasked_and_a_failed_one_nothing_at_all(
    tmp_path, name, options, other_reader
):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def failing(rows):
        if rows.stop > 3:
            raise OSError("The disk is full")
        return DATA[rows]

    write_cube(tmp_path / name, CUBE, **options)
    before = files()
    with pytest.raises(InputError, match="--force"):
        write_cube(tmp_path / name, Cube(2 * DATA, GRID), **options)
    with pytest.raises(OSError, match="full"):
        broken = Cube(Rows(DATA.shape, DATA.dtype, failing), GRID)
        write_cube(tmp_path / name, broken, force=True, **options)
    assert files() == before
    write_cube(tmp_path / name, open_cube(tmp_path / name).divided(2), force=True, **options)
    np.testing.assert_array_equal(read_cube(tmp_path / name).data, DATA / 2)


@each_format
@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.9])
def test_a_truncated_file_is_refused(tmp_path, name, options, other_reader, share):
    write_cube(tmp_path / name, CUBE, **options)
    path = tmp_path / {"a.hdr": "a.img", "bands": "bands/band_0003.tif"}.get(name, name)
    os.truncate(path, int(share * path.stat().st_size))
    with pytest.raises(InputError, match="truncated"):
        read_cube(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "shape", "span"),
    [
        ("samples/corn-kernel-hyperspectral.hdr", (31, 43, 580), (366.551, 1048.42)),
        ("samples/corn-kernel-hyperspectral.raw", (31, 43, 580), (366.551, 1048.42)),
        ("samples/an_hsi_img_for_tgt_det_demo.mat", (36, 36, 72), (367.7, 1043.4)),
        ("samples/REFLECTANCE_CORE_XYZ_ROI_1.tif", (68, 335, 8), (560.84, 735.41)),
        ("samples/Macbeth.exr", (400, 600, 36), (380, 730)),
    ],
)
def test_real_files(sissr, shared, name, shape, span, monkeypatch):
    monkeypatch.setattr(cube_module, "_BLOCK_VALUES", 2**20)
    facts = json.loads(sissr("info", shared / "data" / name, "--json")[1])
    assert facts["shape"] == list(shape)
    assert (facts["wavelengths"][0], facts["wavelengths"][-1]) == pytest.approx(span, abs=0.01)


@pytest.mark.parametrize(("name", "case"), json.loads((CASES / "cases.json").read_text()).items())
def test_files_as_people_bring_them(name, case):
    refusals = {"envi_wrong_data_type.hdr": "data type", "npy_bands_first.npy": "--band-axis"}
    if name in refusals:
        with pytest.raises(InputError, match=refusals[name]):
            read_cube(CASES / name)
        return
    cube = read_cube(CASES / name)
    with np.load(CASES / "expected.npz") as expected:
        values, grid = (expected[f"{Path(name).stem}/{key}"] for key in ("values", "wavelengths"))
    order = np.argsort(cube.wavelengths) if grid.size else slice(None)
    np.testing.assert_allclose(cube.data[..., order], values, atol=case["tolerance"])
    found = [] if cube.wavelengths is None else cube.wavelengths[order]
    np.testing.assert_allclose(found, grid, atol=0.01)


@pytest.mark.parametrize(
    "path", sorted((CASES / "release_0.2.0").glob("[!.]*")), ids=lambda path: path.name
)
def test_cubes_of_the_last_release_open(path):
    cube = read_cube(path)
    np.testing.assert_array_equal(cube.data, np.arange(75, dtype="f4").reshape(5, 3, 5))
    np.testing.assert_array_equal(cube.wavelengths, GRID)
    assert (cube.quantity, cube.divisor) == ("reflectance", 4095)


@st.composite
def cubes(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    shape = draw(st.tuples(*[st.sampled_from([1, 2, 3, 4, 7, 31])] * 3))
    data = random.uniform(0, 120, shape).astype(
        draw(st.sampled_from(["f4", "f2", "u1", ">i2", "f8"]))
    )
    if data.dtype.kind == "f":
        data[0, 0, 0] = np.nan
    grid = random.permutation(np.arange(10, 9000))[: shape[2]] + draw(st.sampled_from([0, 0.125]))
    size, x, y = random.integers(1, 500, 3).tolist()
    optional = {
        "wavelengths": grid,
        "fwhm": random.uniform(1, 20, shape[2]),
        "good_bands": random.random(shape[2]) > 0.3,
        "band_names": [
            f"Fläche <{letter}> & co" for letter in random.choice(list("abc"), shape[2])
        ],
        "position": MapPosition((x, size, 0, y, 0, -size), draw(st.sampled_from([0, 4326, 32733]))),
    }
    return Cube(
        data,
        quantity=draw(st.sampled_from(["radiance", "reflectance", "unknown"])),
        divisor=draw(st.floats(1e-3, 1e6)),
        notes=draw(st.dictionaries(st.text(), st.text() | st.just(" a={b,  c};\n&amp;%20\\"))),
        **{name: fact for name, fact in optional.items() if draw(st.booleans())},
    )


@each_format
@given(cube=cubes())
def test_random_cubes_come_back_with_all_their_facts(
    tmp_path_factory, name, options, other_reader, cube
):
    path = tmp_path_factory.mktemp("cube") / name
    if name == "a.exr" and cube.wavelengths is None:
        cube = dataclasses.replace(cube, wavelengths=500.0 - np.arange(cube.data.shape[2]))
    write_cube(path, cube, **options)
    back = read_cube(path, band_axis=2 if name == "a.npy" else None)
    order = np.argsort(cube.wavelengths) if name == "a.exr" else slice(None)
    values = cube.data.astype("f4") if name == "a.exr" else cube.data
    np.testing.assert_array_equal(back.data, values[..., order])
    if name == "a.npy":
        return
    assert (back.quantity, back.divisor, back.notes) == (cube.quantity, cube.divisor, cube.notes)
    for fact in ("wavelengths", "fwhm", "good_bands", "band_names"):
        listed = getattr(cube, fact)
        np.testing.assert_array_equal(
            getattr(back, fact), None if listed is None else listed[order]
        )
    places = [c.position and (c.position.transform, c.position.epsg) for c in (back, cube)]
    assert places[0] == places[1]


def test_a_spectral_exr_has_a_preview(tmp_path):
    grid = np.arange(400.0, 701, 10)
    spectra = np.array([[np.full(31, 0.5), grid > 590, grid < 490]], np.float32)
    write_cube(tmp_path / "a.exr", Cube(spectra, grid))
    grey, red, blue = OpenEXR.File(str(tmp_path / "a.exr")).channels()["RGB"].pixels[0]
    np.testing.assert_allclose(grey, 0.5, atol=1e-6)
    assert (red.argmax(), blue.argmax()) == (0, 2)


def test_writing_envi_imports_no_other_library(tmp_path):
    script = f"""if True:
        import sys, numpy
        sys.modules.update(dict.fromkeys("h5py OpenEXR scipy.io tifffile spectral PIL".split()))
        from sissr_jax import Cube, write_cube
        write_cube({str(tmp_path / "a.hdr")!r}, Cube(numpy.ones((2, 3, 4))))
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("name", ["a.tif", "a.hdr", "a.h5", "a.mat"])
def test_numpys_print_options_do_not_round_the_wavelengths(tmp_path, name):
    """Importing colour-science sets this option."""
    wavelengths = np.linspace(400, 700, 8)
    with np.printoptions(legacy="1.13"):
        write_cube(tmp_path / name, Cube(np.ones((2, 3, 8), np.float32), wavelengths))
    np.testing.assert_array_equal(read_cube(tmp_path / name).wavelengths, wavelengths)
