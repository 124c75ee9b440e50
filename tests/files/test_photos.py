"""Reading photos, against Pillow and colour-science."""

import io
import zlib

import colour
import imagecodecs
import numpy as np
import OpenEXR
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

import sissr_jax as sj
from sissr_jax.files.cubes.band_images import read_band
from sissr_jax.files.images.linear import read_linear_rgb, write_image
from sissr_jax.physics.colour import decode_srgb
from sissr_jax.physics.sensor import compress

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


@pytest.mark.parametrize("name", ["a.npy", "a.tif", "profile.tif"])
def test_a_pixel_that_is_not_finite_stays_one_pixel(tmp_path, name):
    values = np.float32(DEEP / 65535)
    expected = values.copy()
    values[1, 2, 0], values[3, 3, 1] = np.nan, np.inf
    expected[1, 2] = expected[3, 3] = np.nan
    if name == "a.npy":
        np.save(tmp_path / name, values)
    else:
        profile = imagecodecs.cms_profile("linearrgb") if "profile" in name else None
        tifffile.imwrite(tmp_path / name, values, photometric="rgb", iccprofile=profile)
    assert_reads(tmp_path / name, expected, atol=1e-4)


@pytest.mark.parametrize("white", [1, 100, 255, 256, 1023, 4095, 65535])
@pytest.mark.parametrize("kind", "2356")
def test_netpbm_of_any_depth(tmp_path, white, kind):
    values = (DEEP if kind in "36" else DEEP[..., :1]).astype(int) % (white + 1)
    binary = values.astype("u1" if white < 256 else ">u2").tobytes()
    body = binary if kind in "56" else " ".join(map(str, values.ravel())).encode() + b"\n"
    (tmp_path / "a.ppm").write_bytes(f"P{kind}\n# 1 2\n9 6\n{white}\n".encode() + body)
    assert_reads(tmp_path / "a.ppm", np.broadcast_to(decode(values / white), DEEP.shape))


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("kind", ["jp2", "j2k", "avif", "tif"])
def test_depths_between_8_and_16_bits_keep_their_scale(tmp_path, bits, kind):
    values, path = np.tile(DEEP >> (16 - bits), (8, 8, 1)), tmp_path / "misnamed.png"
    if kind == "tif":  # tifffile writes no packed samples, so they are put in as bytes.
        packed = np.unpackbits(values.astype(">u2")[..., None].view("u1"), axis=-1)[..., -bits:]
        tifffile.imwrite(path, values, photometric="rgb")
        with tifffile.TiffFile(path, mode="r+") as file:
            file.pages.first.tags["BitsPerSample"].overwrite((bits,) * 3)
            file.pages.first.tags["StripByteCounts"].overwrite(packed.size // 8)
            file.filehandle.seek(file.pages.first.dataoffsets[0])
            file.filehandle.write(np.packbits(packed).tobytes())
    elif kind == "avif":
        path.write_bytes(imagecodecs.avif_encode(values, 100, bitspersample=bits, speed=10))
    else:
        path.write_bytes(imagecodecs.jpeg2k_encode(values, codecformat=kind, bitspersample=bits))
    assert_reads(path, values / (2**bits - 1), "linear")


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_jpeg_xl_of_any_type(tmp_path, dtype):
    white = {"uint8": 255, "uint16": 65535, "float32": 1}[dtype]
    values = (LEVELS / 255 * white).astype(dtype)
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(values, lossless=True))
    assert_reads(tmp_path / "a.jxl", values / white, "linear")


@pytest.mark.parametrize("below", [False, True])
def test_a_tiffs_preview_is_passed_over(tmp_path, below):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(LEVELS[::2, ::2], subfiletype=1, subifds=int(below), metadata=None)
        file.write(DEEP, metadata=None)
    assert_reads(tmp_path / "a.tif", decode(DEEP / 65535))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_in_ycbcr(tmp_path, orientation):
    luma_and_chroma = np.asarray(Image.fromarray(LEVELS).convert("YCbCr"))
    tags = [(274, "H", 1, orientation)]
    options = {"photometric": "ycbcr", "subsampling": (1, 1)}
    tifffile.imwrite(tmp_path / "a.tif", luma_and_chroma, extratags=tags, **options)
    tifffile.imwrite(tmp_path / "b.tif", LEVELS, extratags=tags)
    assert_reads(
        tmp_path / "a.tif", sj.read_photo(tmp_path / "b.tif", "linear").rgb, "linear", 0.02
    )


def test_openexr_layers_luminance_and_window(tmp_path):
    def write(**channels):
        window = (np.int32([5, -3]), np.int32([13, 2]))
        header = {"type": OpenEXR.scanlineimage, "dataWindow": window}
        planes = {name: np.ascontiguousarray(x, np.float32) for name, x in channels.items()}
        OpenEXR.File(header, planes).write(str(tmp_path / "a.exr"))
        return tmp_path / "a.exr"

    def layer(name, values):
        return {f"{name}.{c}": values[..., i] for i, c in enumerate("RGB")}

    light = DEEP / 8192
    assert_reads(write(Y=light[..., 0]), light[..., [0, 0, 0]])
    assert_reads(write(**layer("View.Albedo", 0 * light), **layer("View.Combined", light)), light)
    assert_reads(write(**layer("only", light), Z=light[..., 0]), light)
    with pytest.raises(sj.InputError, match="several layers"):
        sj.read_photo(write(**layer("one", light), **layer("two", light)))


def test_large_metadata_is_no_damage(tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", " " * 2**21, zip=True)
    Image.fromarray(LEVELS).save(tmp_path / "a.png", pnginfo=text)
    assert_reads(tmp_path / "a.png", decode(LEVELS / 255))
    assert read_band(tmp_path / "a.png") is None

    png = bytearray(imagecodecs.png_encode(LEVELS))
    png[16:24] = (14000).to_bytes(4) * 2
    png[29:33] = zlib.crc32(png[12:29]).to_bytes(4)
    (tmp_path / "band.png").write_bytes(png)
    with pytest.raises(sj.InputError, match=r"limit of 178"):
        read_band(tmp_path / "band.png")


@pytest.mark.parametrize("encoding", ["", "linear", "srgb"])
@pytest.mark.parametrize("name", ["8.png", "16.png", "16.tif", "8.npy", "f.npy", "f.tif"])
@pytest.mark.parametrize("channels", [3, 4])
def test_an_untagged_measured_image_keeps_every_bit(tmp_path, name, encoding, channels):
    """Runs hold a digest of these values, so the arithmetic is that of 0.2.0."""
    values = {"8": LEVELS, "1": DEEP, "f": DEEP / 5e4 - 0.1}[name[0]][..., [0, 1, 2, 0][:channels]]
    values, path = np.ascontiguousarray(values), tmp_path / name
    if path.suffix == ".tif":
        tifffile.imwrite(path, values, photometric="rgb")
    else:
        imagecodecs.imwrite(path, values)
    is_multichannel = channels == 4 and path.suffix == ".npy"  # That format declares no alpha.
    if is_multichannel and encoding == "srgb":
        with pytest.raises(sj.InputError, match="sRGB has three"):
            read_linear_rgb(path, encoding)
        return
    if name[0] == "8" and not encoding and not is_multichannel:
        with pytest.raises(sj.InputError, match="Specify which with --encoding"):
            read_linear_rgb(path)
        return
    kept = values if is_multichannel else values[..., :3]
    x = kept.astype(np.float32) / {"8": 255, "1": 65535, "f": 1}[name[0]]
    if encoding == "srgb":
        x = np.where(x > 0.04045, ((np.maximum(x, 0) + 0.055) / 1.055) ** 2.4, x / 12.92)
    assert read_linear_rgb(path, encoding).tobytes() == x.tobytes()


@pytest.mark.parametrize("encoding", ["", "srgb"])
def test_a_measured_image_is_decoded_as_a_photo(tmp_path, encoding):
    exif, profile = Image.Exif(), imagecodecs.cms_profile("adobergb")
    exif[0x112] = 6
    Image.fromarray(LEVELS).save(tmp_path / "a.jpg", exif=exif, icc_profile=profile)
    measured = read_linear_rgb(tmp_path / "a.jpg", encoding)
    assert measured.shape == (9, 6, 3) and measured.min() < 0
    np.testing.assert_array_equal(measured, sj.read_photo(tmp_path / "a.jpg").rgb)
