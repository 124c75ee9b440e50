"""Each way in which a photo declares its colour, against colour-science."""

import io
import json
import struct
import zlib
from pathlib import Path

import colour
import imagecodecs
import numpy as np
import OpenEXR
import pytest
import tifffile
from colour import models
from PIL import ExifTags, Image, PngImagePlugin

import sissr_jax as sj
from sissr_jax.files.images import profiles

FOLDER = Path(__file__).parents[1] / "cases" / "photos"
CASES = json.loads((FOLDER / "cases.json").read_text())
SQUARES = np.array(
    [
        [[0.8, 0.1, 0.1], [0.1, 0.7, 0.2], [0.1, 0.2, 0.9]],
        [[0.5, 0.5, 0.5], [0.02, 0.02, 0.02], [0.9, 0.8, 0.1]],
    ]
)
LEVELS = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)
X = LEVELS / 255
ADOBE, BT2020 = "Adobe RGB (1998)", "ITU-R BT.2020"


def in_srgb(linear, space):
    source = colour.RGB_COLOURSPACES[space].copy()
    target = colour.RGB_COLOURSPACES["sRGB"].copy()
    for each in (source, target):
        each.use_derived_transformation_matrices(True)
    return colour.RGB_to_RGB(linear, source, target, "Bradford")


def assert_reads(path, expected, atol=1e-3):
    np.testing.assert_allclose(sj.read_photo(path).rgb, expected, atol=atol, rtol=1e-4)


def png_with(path, values=LEVELS, **chunks):
    png, extra = imagecodecs.png_encode(values), io.BytesIO()
    for kind, body in chunks.items():
        PngImagePlugin.putchunk(extra, kind.encode(), body)
    path.write_bytes(png[:33] + extra.getvalue() + png[33:])
    return path


@pytest.mark.parametrize("name", CASES)
def test_files_as_people_bring_them(name):
    with np.load(FOLDER / "expected.npz") as stored:
        expected, size = stored[f"{name}/values"], int(stored[f"{name}/square"])
    photos = [sj.read_photo(FOLDER / file).rgb for file in CASES[name]["files"]]
    found = np.vstack([rgb[size // 2 :: size, size // 2 :: size] for rgb in photos])
    if name.startswith(("raw", "dng", "nef")):
        found = found * expected.sum() / found.sum()
    np.testing.assert_allclose(found, expected, atol=CASES[name]["tolerance"])


@pytest.mark.parametrize("path", sorted(FOLDER.glob("[pbg][3tr][_2e]*")), ids=lambda p: p.name)
def test_heic_avif_and_jpeg_xl_of_other_writers(path):
    space = {"p3": "Display P3", "bt2020": BT2020}.get(path.name.split("_")[0])
    expected = in_srgb(SQUARES, space) if space else SQUARES[..., [1, 1, 1]]
    np.testing.assert_allclose(sj.read_photo(path).rgb[16::32, 16::32], expected, atol=0.02)


@pytest.mark.parametrize(
    ("transfer", "light"),
    [
        (1, models.oetf_inverse_BT709(X)),
        (4, X**2.2),
        (7, models.eotf_SMPTE240M(X)),
        (8, X),
        (13, models.eotf_sRGB(X)),
        (16, models.eotf_ST2084(X) / 203),
        (18, models.oetf_inverse_BT2100_HLG(X) / models.oetf_inverse_BT2100_HLG(0.75)),
    ],
    ids=lambda x: x if isinstance(x, int) else "",
)
@pytest.mark.parametrize(("primaries", "space"), [(1, "sRGB"), (9, BT2020), (11, "DCI-P3")])
def test_coded_primaries_and_curves(tmp_path, primaries, space, transfer, light):
    path = png_with(tmp_path / "a.png", cICP=bytes([primaries, transfer, 0, 1]))
    assert_reads(path, in_srgb(light, space))


def test_the_ranks_of_png_chunks(tmp_path):
    points = (31270, 32900, 70800, 29200, 17000, 79700, 13100, 4600)
    chunks = {"gAMA": struct.pack(">I", 50000), "cHRM": struct.pack(">8I", *points)}
    assert_reads(png_with(tmp_path / "a.png", **chunks), in_srgb(X**2, BT2020))
    chunks["sRGB"] = b"\0"
    assert_reads(png_with(tmp_path / "a.png", **chunks), models.eotf_sRGB(X))
    chunks["iCCP"] = b"a\0\0" + zlib.compress(imagecodecs.cms_profile("adobergb"))
    assert_reads(png_with(tmp_path / "a.png", **chunks), in_srgb(X ** (563 / 256), ADOBE))
    chunks["cICP"] = bytes([1, 8, 0, 0])
    assert_reads(png_with(tmp_path / "a.png", **chunks), (LEVELS - 16.0).clip(0) / 219)


def test_significant_bits_whether_shifted_or_scaled(tmp_path):
    levels = np.round(X * 1023)
    for stored in (levels * 64, np.round(levels * 65535 / 1023)):
        path = png_with(tmp_path / "a.png", np.uint16(stored), sBIT=bytes([10] * 3))
        assert_reads(path, models.eotf_sRGB(levels / 1023), atol=2e-5)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_exif_names_adobe_rgb_or_gives_primaries(tmp_path, suffix):
    def saved(details, **tags):
        exif, path = Image.Exif(), tmp_path / f"a{suffix}"
        exif.update({ExifTags.Base[name]: value for name, value in tags.items()})
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF} | details
        Image.fromarray(LEVELS).save(path, exif=exif.tobytes())
        return path, np.asarray(Image.open(path)) / 255

    path, x = saved({ExifTags.IFD.Interop: {ExifTags.Interop.InteropIndex: "R03"}})
    if suffix != ".tif":  # There, Pillow does not write that folder of tags.
        assert_reads(path, in_srgb(x ** (563 / 256), ADOBE))
    points = {"PrimaryChromaticities": (0.708, 0.292, 0.17, 0.797, 0.131, 0.046)}
    path, x = saved({ExifTags.Base.Gamma: 1.8}, WhitePoint=(0.3127, 0.329), **points)
    assert_reads(path, in_srgb(x**1.8, BT2020))


@pytest.mark.parametrize("options", [{}, {"bigtiff": True}, {"byteorder": ">"}])
def test_tiff_chromaticities_and_transfer_function(tmp_path, options):
    primaries = [part for x in (708, 292, 170, 797, 131, 46) for part in (x, 1000)]
    table = np.uint16(np.round(np.linspace(0, 1, 256) ** 2 * 65535))
    tags = [(319, "2I", 6, primaries), (301, "H", 768, np.tile(table, 3).tolist())]
    tifffile.imwrite(tmp_path / "a.tif", LEVELS, extratags=tags, **options)
    assert_reads(tmp_path / "a.tif", in_srgb(X**2, BT2020))


def test_a_profile_in_jpeg_2000_keeps_colours_outside_srgb(tmp_path):
    file = imagecodecs.jpeg2k_encode(np.uint16(LEVELS) * 257, codecformat="jp2")
    start, outer = file.index(b"colr") - 4, file.index(b"jp2h") - 4
    body = b"colr\2\0\0" + imagecodecs.cms_profile("adobergb")
    size = int.from_bytes(file[outer : outer + 4]) + len(body) - 11
    parts = (file[:outer], size.to_bytes(4), file[outer + 4 : start], (len(body) + 4).to_bytes(4))
    (tmp_path / "a.jp2").write_bytes(b"".join((*parts, body, file[start + 15 :])))
    assert_reads(tmp_path / "a.jp2", in_srgb(X ** (563 / 256), ADOBE))


def test_openexr_chromaticities(tmp_path):
    aces = (0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, 0.32168, 0.33767)
    header = {"type": OpenEXR.scanlineimage, "chromaticities": aces}
    OpenEXR.File(header, {"RGB": np.float32(4 * X)}).write(str(tmp_path / "a.exr"))
    assert_reads(tmp_path / "a.exr", in_srgb(4 * X, "ACES2065-1"))


def test_a_profile_for_other_pixels(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(profiles.logger, "handlers", [caplog.handler])
    grey, path = imagecodecs.cms_profile("gray", gamma=1.8), tmp_path / "a.webp"
    Image.fromarray(LEVELS[..., 0]).save(path, icc_profile=grey, lossless=True)
    assert_reads(path, X[..., [0, 0, 0]] ** 1.8)
    adobe = imagecodecs.cms_profile("adobergb")
    Image.fromarray(LEVELS[..., 0]).save(tmp_path / "a.png", icc_profile=adobe)
    assert_reads(tmp_path / "a.png", X[..., [0, 0, 0]] ** (563 / 256))
    assert "does not fit" not in caplog.text
    Image.fromarray(LEVELS).save(path, icc_profile=grey, lossless=True)
    assert_reads(path, models.eotf_sRGB(X))
    assert "does not fit" in caplog.text


@pytest.mark.parametrize("gamma", [1, 2])
def test_floats_keep_their_range_under_a_tabulated_curve(tmp_path, gamma):
    profile = imagecodecs.cms_profile(
        "rgb",
        whitepoint=(0.3127, 0.329, 1),
        primaries=(0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1),
        transferfunction=np.uint16(np.round(65535 * np.linspace(0, 1, 1024) ** gamma)),
    )
    tifffile.imwrite(tmp_path / "a.tif", np.float32(4 * X), photometric="rgb", iccprofile=profile)
    assert_reads(tmp_path / "a.tif", (4 * X) ** gamma, atol=0.01)


def profile_with_codes(*codes):
    """An ordinary profile, whose copyright tag is made a `cicp` tag."""
    profile = imagecodecs.cms_profile("srgb")
    entry = profile.index(b"cprt")
    tag = b"cicp" + struct.pack(">2I", len(profile), 12)
    body = profile[4:entry] + tag + profile[entry + 12 :] + b"cicp" + bytes([0, 0, 0, 0, *codes])
    return (len(body) + 4).to_bytes(4) + body


@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_pq_and_hlg_named_in_a_profile(tmp_path, suffix):
    hlg = models.oetf_inverse_BT2100_HLG
    narrow = (LEVELS - 16.0).clip(0) / 219
    for codes, expected in {
        (9, 16, 0, 1): in_srgb(models.eotf_ST2084(X) / 203, BT2020),
        (12, 18, 0, 1): in_srgb(hlg(X) / hlg(0.75), "Display P3"),
        (1, 18, 0, 0): hlg(narrow) / hlg(0.75),
        (1, 1, 0, 1): models.eotf_sRGB(X),  # Without HDR, the profile's own curves hold.
    }.items():
        path = tmp_path / f"a{suffix}"
        Image.fromarray(LEVELS).save(path, icc_profile=profile_with_codes(*codes))
        assert_reads(path, expected)


def test_the_dci_curve_of_jpeg_xl_is_a_plain_power():
    ramp = np.linspace(0, 1, 256).reshape(16, 16, 1).repeat(3, -1)
    assert_reads(FOLDER / "dci_ramp.jxl", ramp**2.6)


@pytest.mark.parametrize("encoding", ["camera", "camera8", "camera:as-shot"])
def test_a_linear_file_with_primaries_is_no_cameras_signal(tmp_path, encoding):
    def exr(name, **header):
        header["type"] = OpenEXR.scanlineimage
        OpenEXR.File(header, {"RGB": np.float32(X)}).write(str(tmp_path / name))
        return tmp_path / name

    srgb, gamma = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329), struct.pack(">I", 100000)
    points = struct.pack(">8I", *(round(x * 10**5) for x in (*srgb[6:], *srgb[:6])))
    profile = b"a\0\0" + zlib.compress(imagecodecs.cms_profile("linearrgb"))
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(np.float32(X), lossless=True))
    for path in (
        exr("srgb.exr", chromaticities=srgb),
        exr("xyz.exr", chromaticities=(1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1 / 3, 1 / 3)),
        png_with(tmp_path / "srgb.png", cICP=bytes([1, 8, 0, 1])),
        png_with(tmp_path / "bt2020.png", cICP=bytes([9, 8, 0, 1])),
        png_with(tmp_path / "points.png", gAMA=gamma, cHRM=points),
        png_with(tmp_path / "profile.png", iCCP=profile),
        tmp_path / "a.jxl",
    ):
        with pytest.raises(sj.InputError, match="--linear"):
            sj.read_photo(path, encoding)
        np.testing.assert_allclose(sj.read_photo(path, "linear").rgb, X, atol=1e-6)
    for path in (exr("bare.exr"), png_with(tmp_path / "bare.png", gAMA=gamma)):
        np.testing.assert_allclose(sj.read_photo(path, encoding).rgb, X, atol=1e-6)
