"""Reading photos, against Pillow and colour-science."""

import io

import colour
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import sissr_jax as sj
from sissr_jax.files.images import write_image
from sissr_jax.physics.colour import decode_srgb
from sissr_jax.physics.jpeg import compress

LEVELS = np.random.default_rng(0).integers(0, 255, (6, 9, 3), np.uint8)
DEEP = np.random.default_rng(0).integers(0, 65535, (6, 9, 3), np.uint16)
decode = colour.models.eotf_sRGB


def assert_reads(path, expected, encoding="srgb", atol=1e-6):
    np.testing.assert_allclose(sj.read_photo(path, encoding).rgb, expected, atol=atol)


@pytest.mark.parametrize("name", ["a.png", "a.PNG", "a.tif", "a.bmp", "a.webp", "misnamed.jpg"])
def test_the_srgb_curve_is_undone_unless_the_model_is_linear(tmp_path, name):
    Image.fromarray(LEVELS).save(tmp_path / name, "png" if "mis" in name else None, lossless=True)
    assert_reads(tmp_path / name, decode(LEVELS / 255))
    assert_reads(tmp_path / name, LEVELS / 255, "linear")


def test_all_16_bits_are_kept(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(DEEP))
    (tmp_path / "grey.png").write_bytes(imagecodecs.png_encode(DEEP[..., 0].copy()))
    tifffile.imwrite(tmp_path / "a.tif", DEEP, photometric="rgb", compression="lzw")
    planes = np.moveaxis(DEEP, -1, 0)
    tifffile.imwrite(tmp_path / "b.tiff", planes, photometric="rgb", planarconfig="separate")
    for name in ("a.png", "a.tif", "b.tiff"):
        assert_reads(tmp_path / name, decode(DEEP / 65535))
    assert_reads(tmp_path / "grey.png", decode(DEEP[..., [0, 0, 0]] / 65535))


@pytest.mark.parametrize("name", ["a.npy", "a.tif", "a.png"])
def test_what_simulate_writes_is_read_as_linear(tmp_path, name):
    write_image(tmp_path / name, np.float32(DEEP / 65535))
    assert_reads(tmp_path / name, DEEP / 65535)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "1"])
def test_grey_palette_and_alpha(tmp_path, mode, suffix):
    image = Image.fromarray(np.dstack([LEVELS, LEVELS[::-1, :, 0]]) if "A" in mode else LEVELS)
    image.convert(mode).save(tmp_path / f"a{suffix}")
    rgba = np.asarray(image.convert(mode).convert("RGBA")) / 255
    assert_reads(tmp_path / f"a{suffix}", decode(rgba[..., :3]) * rgba[..., 3:], atol=0.01)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_display_p3_becomes_linear_srgb(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    profile = imagecodecs.cms_profile(
        "rgb",
        whitepoint=(0.3127, 0.329, 1),
        primaries=(0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1),
        transferfunction=np.uint16(65535 * decode(np.linspace(0, 1, 1024))),
    )
    Image.fromarray(LEVELS).save(path, icc_profile=profile)
    linear = decode(np.asarray(Image.open(path)) / 255)
    assert_reads(path, colour.RGB_to_RGB(linear, "Display P3", "sRGB"), atol=1e-3)


def test_a_grey_profile(tmp_path):
    profile = imagecodecs.cms_profile("gray", gamma=1.8)
    Image.fromarray(LEVELS[..., 0]).save(tmp_path / "a.png", icc_profile=profile)
    assert_reads(tmp_path / "a.png", (LEVELS[..., [0, 0, 0]] / 255) ** 1.8, atol=1e-3)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[0x112] = orientation
    Image.fromarray(LEVELS).save(path, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes())))
    assert_reads(path, np.asarray(upright) / 255, "linear")


def test_clipped_pixels_are_counted(tmp_path):
    levels = LEVELS.copy()
    levels[:3, :, 1] = 255
    Image.fromarray(levels).save(tmp_path / "a.png")
    assert sj.read_photo(tmp_path / "a.png").clipped == 0.5


def test_camera_raw_is_linear_and_white_balanced(shared):
    import rawpy

    path = shared / "data/samples/colorchart.dng"
    photo = sj.read_photo(path)
    with rawpy.imread(str(path)) as raw:
        shown = raw.postprocess(use_camera_wb=True, no_auto_bright=True, gamma=(2.4, 12.92))
    assert photo.decoding == "linear"
    assert np.median(photo.rgb / decode(shown / 255).clip(1e-3)) == pytest.approx(1, abs=0.1)


def test_bad_files_are_explained(tmp_path):
    Image.fromarray(LEVELS).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:-40])
    (tmp_path / "text.jpg").write_text("no photo")
    Image.fromarray(LEVELS).convert("CMYK").save(tmp_path / "print.jpg")
    Image.new("1", (14000, 14000)).save(tmp_path / "huge.png")
    np.save(tmp_path / "nan.npy", np.full((2, 2, 3), np.nan))
    np.save(tmp_path / "cube.npy", np.ones((2, 2, 31)))
    np.save(tmp_path / "long.npy", np.ones((2, 2, 3), int))
    causes = {"cut.jpg": "truncated", "text.jpg": "not a JPEG", "print.jpg": "CMYK"}
    causes |= {"huge.png": "limit", "nan.npy": "NaN", "cube.npy": "shape", "long.npy": "white"}
    for name, cause in (causes | {"none.png": "no file"}).items():
        with pytest.raises(sj.InputError, match=cause) as error:
            sj.read_photo(tmp_path / name)
        assert name in str(error.value)


@pytest.mark.parametrize("quality", [40, 90])
def test_simulated_jpeg_loses_what_pillows_does(quality):
    from skimage.data import astronaut

    levels, file = astronaut()[100:164, 150:230], io.BytesIO()
    Image.fromarray(levels).save(file, "jpeg", quality=quality, subsampling="4:2:0")
    real = np.asarray(Image.open(file), float)
    simulated = 255 * np.asarray(compress(levels / 255, quality))
    assert np.abs(simulated - real).mean() < 0.35 * np.abs(levels - real).mean()
    np.testing.assert_allclose(decode_srgb(levels / 255), decode(levels / 255), atol=1e-6)
