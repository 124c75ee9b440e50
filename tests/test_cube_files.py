import json
import os
import subprocess
import sys

import h5py
import hdf5storage
import numpy as np
import OpenEXR
import pytest
import scipy.io
import spectral
import tifffile
from PIL import Image

from sissr_jax import Cube, InputError, open_cube, read_cube, write_cube
from sissr_jax.files import cube as cube_module
from sissr_jax.files.cube import Rows

DATA = np.random.default_rng(0).random((7, 9, 5), np.float32)
GRID = np.array([401.25, 450, 533.3, 600, 1010])
CUBE = Cube(DATA, GRID, "reflectance", 4095.0)


def exr_bands(path):
    channels = OpenEXR.File(path, separate_channels=True).channels()
    return np.stack([channels["T." + f"{nm:f}nm".replace(".", ",")].pixels for nm in GRID], -1)


def h5_cube(path):
    with h5py.File(path) as file:
        return file["cube"][()]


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


def envi(folder, header, data=b""):
    (folder / "a.hdr").write_text(f"ENVI\n{header}\n")
    (folder / "a.raw").write_bytes(data)
    return folder / "a.hdr"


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
def test_values_are_never_rescaled(tmp_path, name, options, other_reader, dtype):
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


def test_force_never_deletes_a_folder_of_other_files(tmp_path):
    (tmp_path / "thesis.txt").write_text("")
    with pytest.raises(InputError, match="other files"):
        write_cube(tmp_path, CUBE, force=True)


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


def test_an_envi_header_as_vendors_write_it(tmp_path):
    counts = np.arange(24).reshape(2, 3, 4)
    header = (
        "; a comment\nSamples = 3\nLines   = 2\nBands=4\nData Type = 2\nInterleave = BIL\n"
        "header offset = 5\nbyte order = 1\nWavelength Units = Micrometers\n"
        "wavelength = {\n0.4, 0.5,\n0.6, 0.7,\n}\n"
        "reflectance scale factor = 10\ndata ignore value = 7"
    )
    data = bytes(5) + counts.transpose(0, 2, 1).astype(">i2").tobytes()
    cube = read_cube(envi(tmp_path, header, data))
    np.testing.assert_allclose(cube.data, np.where(counts == 7, np.nan, counts / 10))
    assert (cube.wavelengths.tolist(), cube.divisor) == ([400, 500, 600, 700], 10)
    assert cube.quantity == "reflectance"


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("samples=3\nbands=4\ndata type=1\ninterleave=bsq", "lacks the key 'lines'"),
        ("samples=3\nlines=2\nbands=4\ndata type=1\ninterleave=xyz", "bsq, bil, bip"),
        ("samples=3\nlines=2\nbands=4\ndata type=4\ninterleave=bsq", "96 bytes, but a.raw has 24"),
        ("samples=3\nlines=2\nbands=4\ndata type=1\ninterleave=bsq\nwavelength={400}", "4 bands"),
    ],
)
def test_faults_of_an_envi_header_are_named(tmp_path, header, message):
    with pytest.raises(InputError, match=message):
        read_cube(envi(tmp_path, header, bytes(24)))


def test_tiff_layouts(tmp_path):
    planes, grey = DATA.transpose(2, 0, 1), {"photometric": "minisblack"}
    tifffile.imwrite(tmp_path / "pages.tif", planes, **grey)
    tifffile.imwrite(tmp_path / "planar.tif", planes, planarconfig="separate", **grey)
    tifffile.imwrite(tmp_path / "lzw.tif", DATA, planarconfig="contig", compression="lzw", **grey)
    for plane in planes:
        tifffile.imwrite(tmp_path / "appended.tif", plane, append=True)
    first, *rest = map(Image.fromarray, planes)
    first.save(tmp_path / "pillow.tif", save_all=True, append_images=rest)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_cube(path).data, DATA, err_msg=path.name)

    with tifffile.TiffFile(tmp_path / "pillow.tif") as file:
        last_page = file.pages[-1].offset
    os.truncate(tmp_path / "pillow.tif", last_page)
    with pytest.raises(InputError, match="truncated"):
        read_cube(tmp_path / "pillow.tif")


@pytest.mark.parametrize("shape", [(45, 45, 60), (12, 17, 31), (40, 50, 8)])
def test_a_tiff_whose_pages_may_be_rows_needs_the_band_axis(tmp_path, shape):
    tifffile.imwrite(tmp_path / "a.tif", np.ones(shape), photometric="minisblack")
    with pytest.raises(InputError, match="--band-axis"):
        read_cube(tmp_path / "a.tif")
    assert read_cube(tmp_path / "a.tif", band_axis=2).data.shape == shape


@pytest.mark.parametrize("header", ["a.hdr", "a.bil.hdr"])
@pytest.mark.parametrize("output", ["a.img", "a.bip"])
def test_writing_never_takes_over_the_header_of_another_file(tmp_path, header, output):
    write_cube(tmp_path / "a.bil", CUBE, interleave="bil")
    (tmp_path / "a.hdr").rename(tmp_path / header)
    with pytest.raises(InputError, match=r"that of .*a\.bil"):
        write_cube(tmp_path / output, CUBE, force=True)
    np.testing.assert_array_equal(read_cube(tmp_path / "a.bil").data, DATA)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig"])
def test_envi_headers_in_other_encodings(tmp_path, encoding):
    write_cube(tmp_path / "a.hdr", CUBE)
    text = (tmp_path / "a.hdr").read_text() + "description = {at 25 °C}\n"
    (tmp_path / "a.hdr").write_text(text, encoding)
    np.testing.assert_array_equal(read_cube(tmp_path / "a.hdr").data, DATA)


def test_a_cube_takes_the_wavelengths_of_its_own_group(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(
            {"a/cube": DATA, "a/wavelengths": GRID, "b/cube": DATA, "b/wavelengths": 2 * GRID}
        )
    for group, factor in (("a", 1), ("b", 2)):
        found = read_cube(tmp_path / "a.h5", variable=f"{group}/cube").wavelengths
        np.testing.assert_array_equal(found, factor * GRID)


def test_given_wavelengths_tell_the_band_axis(tmp_path):
    np.save(tmp_path / "a.npy", DATA.transpose(2, 0, 1))
    np.testing.assert_array_equal(read_cube(tmp_path / "a.npy", wavelengths=GRID).data, DATA)


def test_frame_numbers_are_no_wavelengths(tmp_path):
    for frame in range(412, 416):
        Image.new("L", (3, 2)).save(tmp_path / f"IMG_{frame:04}.png")
    assert read_cube(tmp_path).wavelengths is None


def test_a_folder_of_band_images(tmp_path):
    counts = (65535 * DATA).astype(np.uint16)
    for folder, numbers in {"numbered": range(8, 13), "named": (450, 500, 550, 900, 1000)}.items():
        (tmp_path / folder).mkdir()
        Image.new("RGB", (9, 7), "red").save(tmp_path / folder / "scene2_RGB.bmp")
        for band, number in enumerate(numbers):
            Image.fromarray(counts[..., band]).save(tmp_path / folder / f"scene2_{number}.PNG")
        cube = read_cube(tmp_path / folder)
        np.testing.assert_allclose(cube.data * cube.divisor, counts, rtol=1e-6)
    assert (cube.wavelengths.tolist(), cube.divisor) == ([450, 500, 550, 900, 1000], 65535)
    (tmp_path / "numbered/scene2_10.PNG").unlink()
    with pytest.raises(InputError, match="lacks the band after scene2_9"):
        read_cube(tmp_path / "numbered")


@pytest.mark.parametrize("save", [scipy.io.savemat, hdf5storage.savemat])
def test_the_variable_is_found_or_asked_for(tmp_path, save):
    save(str(tmp_path / "one.mat"), {"rad": DATA, "rgb": DATA[..., :3], "mask": DATA[..., 0]})
    np.testing.assert_array_equal(read_cube(tmp_path / "one.mat").data, DATA)
    save(str(tmp_path / "two.mat"), {"dark": 0 * DATA, "scene": DATA})
    with pytest.raises(InputError, match="--variable: dark, scene"):
        read_cube(tmp_path / "two.mat")
    np.testing.assert_array_equal(read_cube(tmp_path / "two.mat", variable="scene").data, DATA)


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
    for path, message in ((header, "asks for"), ("a.h5", "past the limit"), ("a.npy", "asks for")):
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
