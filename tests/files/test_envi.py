import numpy as np
import pytest
import spectral

from sissr_jax import Cube, InputError, read_cube, write_cube
from sissr_jax.files.cubes import cube_files
from sissr_jax.files.wavelengths import known_or_assumed

DATA = np.random.default_rng(0).random((7, 9, 5), np.float32)
GRID = np.array([401.25, 450, 533.3, 600, 1010])
CUBE = Cube(DATA, GRID, "reflectance", 4095.0)


def envi(folder, header, data=b""):
    (folder / "a.hdr").write_text(f"ENVI\n{header}\n")
    (folder / "a.raw").write_bytes(data)
    return folder / "a.hdr"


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


@pytest.mark.parametrize("header", ["a.hdr", "a.bil.hdr"])
@pytest.mark.parametrize("output", ["a.img", "a.bip"])
def test_writing_never_takes_over_the_header_of_another_file(tmp_path, header, output):
    write_cube(tmp_path / "a.bil", CUBE, interleave="bil")
    (tmp_path / "a.hdr").rename(tmp_path / header)
    with pytest.raises(InputError, match=r"that of .*a\.bil"):
        write_cube(tmp_path / output, CUBE, force=True)
    np.testing.assert_array_equal(read_cube(tmp_path / "a.bil").data, DATA)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig", "utf-16", "utf-16-le"])
def test_envi_headers_in_other_encodings(tmp_path, encoding):
    write_cube(tmp_path / "a.hdr", CUBE)
    text = (tmp_path / "a.hdr").read_text() + "description = {at 25 °C}\n"
    (tmp_path / "a.hdr").write_text(text, encoding)
    np.testing.assert_array_equal(read_cube(tmp_path / "a.hdr").data, DATA)


LAYOUT = "samples=3\nlines=2\nbands=2\ndata type=2\ninterleave=bip\nheader offset=0\n"
STORED = np.arange(12, dtype="<i2").reshape(2, 3, 2)
GAINS = "data gain values={2, 3}\ndata offset values={1, 0}\n"
REFLECTANCE = "data reflectance gain values={0.1, 0.2}\n"


@pytest.mark.parametrize(
    ("fields", "variable", "expected"),
    [
        (
            GAINS + "data ignore value=3",
            None,
            np.where(STORED == 3, np.nan, STORED * [2, 3] + [1, 0]),
        ),
        (GAINS + REFLECTANCE, None, STORED * [0.1, 0.2]),
        (GAINS + REFLECTANCE, "radiance", STORED * [2, 3] + [1, 0]),
        ("data gain values={0.01, 0.01}\nreflectance scale factor=100", None, STORED / 100),
    ],
)
def test_gains_apply_once_and_after_the_ignored_value(tmp_path, fields, variable, expected):
    cube = read_cube(envi(tmp_path, LAYOUT + fields, STORED.tobytes()), variable=variable)
    np.testing.assert_allclose(cube.data, expected, rtol=1e-6)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_widths_take_the_unit_of_the_wavelengths(tmp_path, encoding):
    path = envi(tmp_path, "", STORED.tobytes())
    fields = "wavelength units=µm\nwavelength={40, 50}\nfwhm={0.01, 0.02}"
    path.write_text(f"ENVI\n{LAYOUT}{fields}", encoding)
    cube = read_cube(path)
    assert (cube.wavelengths.tolist(), cube.fwhm.tolist()) == ([40000, 50000], [10, 20])


@pytest.mark.parametrize(
    ("fields", "assumed"),
    [
        ("band names={" + ",".join(f"Band {i}" for i in range(31)) + "}", True),
        ("band names={" + ",".join(f"PC {i}" for i in range(31)) + "}", False),
        ("wavelength units=Index\nwavelength={" + ",".join(map(str, range(50, 81))) + "}", False),
    ],
)
def test_31_bands_are_visible_only_if_the_file_does_not_say_otherwise(tmp_path, fields, assumed):
    layout = "samples=1\nlines=1\nbands=31\ndata type=1\ninterleave=bip\n"
    cube = read_cube(envi(tmp_path, layout + fields, bytes(31)))
    assert (known_or_assumed(cube, "it") is not None) == assumed


@pytest.mark.parametrize("surplus", [bytes(8), b"end"])
def test_padding_or_a_trailer_is_left_out(tmp_path, surplus):
    cube = read_cube(envi(tmp_path, LAYOUT, STORED.tobytes() + surplus))
    np.testing.assert_array_equal(cube.data, STORED)


def test_a_further_band_than_declared_is_refused(tmp_path):
    with pytest.raises(InputError, match="36 bytes, but its header declares 24"):
        read_cube(envi(tmp_path, LAYOUT, bytes(range(36))))


@pytest.mark.parametrize("stale_header", [False, True])
@pytest.mark.parametrize("stranger", ["P1.RAW", "P1", "P1.img", "P1.dat"])
def test_force_spares_a_file_that_is_not_the_headers_data(tmp_path, stranger, stale_header):
    (tmp_path / stranger).write_text("a photo")
    if stale_header:
        (tmp_path / "P1.hdr").write_text(f"ENVI\n{LAYOUT}")
    with pytest.raises(InputError, match="another name"):
        write_cube(tmp_path / "P1.hdr", CUBE, force=True)
    assert (tmp_path / stranger).read_text() == "a photo"


def test_force_spares_a_radiance_picture(tmp_path):
    (tmp_path / "sky.hdr").write_text("#?RADIANCE")
    with pytest.raises(InputError, match=r"sky\.hdr does not belong to"):
        write_cube(tmp_path / "sky.img", CUBE, force=True)


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_the_suffix_tells_the_interleave(tmp_path, interleave):
    path = tmp_path / f"a.{interleave}"
    assert cube_files(path) == [tmp_path / "a.hdr", path]
    write_cube(path, CUBE)
    image = spectral.open_image(str(tmp_path / "a.hdr"))
    assert image.metadata["interleave"] == interleave
    np.testing.assert_array_equal(image.open_memmap(), DATA)
    with pytest.raises(InputError, match="would hold"):
        write_cube(path, CUBE, force=True, interleave="bil" if interleave == "bip" else "bip")
