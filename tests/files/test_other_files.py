"""ESRI headers, drone captures and Harvard's cubes, and files that are not what they seem."""

import gzip
import pickle
import subprocess
import sys
from pathlib import Path

import hdf5storage
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

from sissr_jax import Cube, InputError, read_cube, write_cube

COUNTS = np.arange(2 * 3 * 4).reshape(2, 3, 4) * 9
SIZE = "NROWS 2\r\nNCOLS 3\r\nNBANDS 4\r\n"
AXES = {"bil": (0, 2, 1), "bip": (0, 1, 2), "bsq": (2, 0, 1)}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def esri(keys, dtype="<u2", layout="bil", skip=0):
    Path("a.hdr").write_text(SIZE + keys.replace(";", "\r\n"))
    Path(f"a.{layout}").write_bytes(
        bytes(skip) + COUNTS.transpose(AXES[layout]).astype(dtype).tobytes()
    )
    return "a.hdr"


@pytest.mark.parametrize(
    ("keys", "dtype", "layout", "skip"),
    [
        ("", "u1", "bil", 0),
        ("NBITS 12;BYTEORDER I;BANDROWBYTES 6;TOTALROWBYTES 24", "<u2", "bil", 0),
        ("nbits 16;byteorder M;pixeltype signedint;layout bip;skipbytes 7", ">i2", "bip", 7),
        ("NBITS 32;BYTEORDER LSBFIRST;PIXELTYPE FLOAT;LAYOUT BSQ", "<f4", "bsq", 0),
    ],
)
def test_esri_layouts(keys, dtype, layout, skip):
    np.testing.assert_array_equal(read_cube(esri(keys, dtype, layout, skip)).data, COUNTS)
    np.testing.assert_array_equal(read_cube(f"a.{layout}").data, COUNTS)


def test_an_esri_header_has_a_missing_value_and_a_corner():
    cube = read_cube(esri("NODATA 9;xllcorner 100;yllcorner 50;cellsize 2", "u1"))
    np.testing.assert_array_equal(cube.data, np.where(COUNTS == 9, np.nan, COUNTS))
    assert cube.position.transform == (100, 2, 0, 54, 0, -2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("NBITS 16", "lacks BYTEORDER"),
        ("NBITS 32;BYTEORDER I", "lacks PIXELTYPE"),
        ("NBITS 4", "4-bit"),
        ("NBITS 16;BYTEORDER I;BANDROWBYTES 8", "Padded"),
    ],
)
def test_esri_headers_that_cannot_be_followed(refusal, keys, message):
    assert message in refusal("info", esri(keys))


def capture(names, centres, form):
    Path("capture").mkdir(exist_ok=True)
    for name, nm in zip(names, centres, strict=True):
        packet = f"<x:xmpmeta><rdf:Description {form.format(nm)}</rdf:Description></x:xmpmeta>"
        tag = (700, 1, len(packet), packet.encode(), True)
        tifffile.imwrite(f"capture/{name}.TIF", np.full((2, 3), nm, "f4"), extratags=[tag])
    return "capture"


ATTRIBUTE = 'Camera:CentralWavelength="{}">'
LIST = "><Camera:CentralWavelength>\n<rdf:Seq>\n <rdf:li>{}</rdf:li></rdf:Seq>"


@pytest.mark.parametrize("form", [ATTRIBUTE, LIST + "</Camera:CentralWavelength>"])
def test_a_capture_whose_files_are_named_by_colour(form):
    names = [f"DJI_0001_MS_{band}" for band in ("G", "NIR", "R", "RE")]
    cube = read_cube(capture(names, [560, 860, 650, 730], form))
    assert cube.wavelengths.tolist() == cube.data[0, 0].tolist() == [560, 650, 730, 860]


def test_a_numbered_capture_keeps_its_order_and_is_not_mixed_with_another(sissr):
    folder = capture(["IMG_0001_1", "IMG_0001_2", "IMG_0001_3"], [475, 840, 717], ATTRIBUTE)
    cube = read_cube(folder, wavelengths="475,840,717")
    assert cube.wavelengths.tolist() == cube.data[0, 0].tolist() == [475, 840, 717]
    assert "3 bands on 475-840 nm" in sissr("info", folder)[1]
    with pytest.raises(InputError, match="not those given"):
        read_cube(folder, wavelengths="475,717,840")
    with pytest.raises(InputError, match="each capture in a folder"):
        read_cube(capture(["IMG_0002_1"], [475], ATTRIBUTE))


@pytest.mark.parametrize("save", [scipy.io.savemat, hdf5storage.savemat])
def test_harvards_cubes_are_on_420_to_720_nm(sissr, refusal, save):
    grid = np.arange(420.0, 721, 10)
    save("img1.mat", {"ref": np.ones((4, 5, 1)) * grid, "lbl": np.ones((4, 5))})
    np.testing.assert_array_equal(read_cube("img1.mat").wavelengths, grid)
    assert "covers 420-720 nm" in refusal("convert", "img1.mat", "a.npz", "--resample=400:700:10")
    assert sissr("convert", "img1.mat", "a.npz", "--resample=450,455")[0] == 0
    np.testing.assert_allclose(read_cube("a.npz").data[0, 0], [450, 455])
    assert read_cube("img1.mat", wavelengths="400,700").wavelengths[0] == 400


def test_what_matters_for_a_result_shows_without_logging_set_up():
    script = """if True:
        import numpy as np, sissr_jax
        data = np.full((2, 2, 31), 0.5)
        data[0, 0, 0] = np.nan
        sissr_jax.extract(sissr_jax.calibrate(data, np.ones((2, 2, 31))), [[1, 1], [1, 1]])
    """
    err = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert all(words in err for words in ("pixel by pixel", "400-700 nm", "left out")), err


@pytest.mark.parametrize("side", [2, 200])
def test_a_file_beside_a_header_is_not_taken_for_its_data(refusal, side):
    write_cube("small.hdr", Cube(np.ones((4, 4, 31), np.float32)))
    noise = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    Image.fromarray(noise).save("small.png")
    Path("small.csv").write_text("1,2\n" * side**2)
    assert "is an image, not a cube" in refusal("view", "small.png", "-o", "a.html")
    assert "Pass small.img" in refusal("info", "small.csv")


def test_a_headers_data_may_start_with_any_bytes():
    data = np.frombuffer(b"\x89PNG\r\n\x1a\n", np.uint8).reshape(1, 1, 8)
    write_cube("a.hdr", Cube(data))
    np.testing.assert_array_equal(read_cube("a.img").data, data)
    np.testing.assert_array_equal(read_cube(Path("a.img").rename("a.refl")).data, data)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.hdr", b"#?RADIANCE\n", "Radiance picture"),
        ("a.hdr", (348).to_bytes(4, "little") + bytes(344), "Analyze"),
        ("a.hdr", b"BANDS: 3\nROWS: 2\n", "neither an ENVI nor an ESRI header"),
        ("a.hdr", b"ENVI\nfile type = TIFF\n", "describes a TIFF"),
        ("a.img", b"EHFA_HEADER_TAG\0", "ERDAS"),
        ("a.h5", b"\x0e\x03\x13\x01", "HDF4"),
        ("a.hdf", b"\x89HDF\r\n\x1a\n", "Change its suffix to .h5"),
        ("a.fits", b"SIMPLE  =  T", "FITS"),
        ("a.jdx", b"##TITLE=leaf", "JCAMP-DX"),
        ("a.dng", b"II*\0", "raw photo"),
        ("a.mat", b"# Created by Octave 8", "save -v7"),
        ("a.mat", b"<!DOCTYPE html><html>", "web page"),
        ("a.mat", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("a.mat", b"", "empty"),
        ("a.npz", b"\x93NUMPY\x01\0", "Change its suffix to .npy"),
        ("a.npy", pickle.dumps([1, 2, 3], 4), "pickle"),
        ("a.mat.gz", gzip.compress(b"a", mtime=0), "Unpack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_read_is_told_what_it_is(refusal, name, content, cause):
    Path(name).write_bytes(content)
    message = refusal("info", name)
    assert cause in message and "damaged" not in message


def test_a_folder_is_called_a_folder(refusal):
    write_cube("cubes/a.hdr", Cube(COUNTS))
    assert "is a folder" in refusal("info", "cubes")
    assert "is a folder" in refusal("extract", "cubes/a.hdr", "--mask=cubes", "-o", "s.csv")
