"""A measured image keeps every channel that is not declared as alpha."""

import imagecodecs
import numpy as np
import OpenEXR
import pytest
import tifffile
from PIL import Image

import sissr_jax as sj
from sissr_jax.config import DataConfig
from sissr_jax.data.sets import Split, prepare
from sissr_jax.files.images.linear import read_linear_rgb
from sissr_jax.physics.bands import VISIBLE

VALUES = np.random.default_rng(0).integers(1, 2**16, (8, 8, 5), np.uint16)
FOUR = np.ascontiguousarray(VALUES[..., :4])


def tiff(values, **options):
    return "a.tif", lambda path: tifffile.imwrite(path, values, **options)


def exr(*names):
    channels = {name: np.float32(VALUES[..., i] / 65535) for i, name in enumerate(names)}
    return "a.exr", lambda path: OpenEXR.File({}, channels).write(str(path))


def bare_jpeg_2000():
    content = imagecodecs.jpeg2k_encode(FOUR, codecformat="j2k", reversible=True)
    return "a.jp2", lambda path: path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", lambda path: np.save(path, FOUR)),
        tiff(FOUR, photometric="rgb", extrasamples=["unspecified"]),
        tiff(FOUR, photometric="minisblack", planarconfig="contig"),
        tiff(FOUR, photometric="minisblack"),
        tiff(VALUES[..., [0, 1, 2, 4, 3]], photometric="rgb", extrasamples=[2, 0]),
        bare_jpeg_2000(),
    ],
)
def test_an_undeclared_channel_is_kept(tmp_path, name, write):
    write(tmp_path / name)
    np.testing.assert_allclose(read_linear_rgb(tmp_path / name, "linear"), FOUR / 65535, rtol=1e-6)


def test_openexr_has_no_order_for_a_fourth_channel(tmp_path):
    name, write = exr("R", "G", "B", "NIR")
    write(tmp_path / name)
    with pytest.raises(sj.InputError, match="not declared as alpha"):
        read_linear_rgb(tmp_path / name, "linear")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.png", lambda path: imagecodecs.imwrite(path, FOUR)),
        tiff(FOUR, photometric="rgb", extrasamples=["assocalpha"]),
        exr("R", "G", "B", "A"),
    ],
)
def test_alpha_is_dropped(tmp_path, name, write):
    write(tmp_path / name)
    rgb = read_linear_rgb(tmp_path / name, "linear")
    np.testing.assert_allclose(rgb, VALUES[..., :3] / 65535, rtol=1e-6)


def test_alpha_is_dropped_from_jpeg_2000(tmp_path):
    """Pillow writes the file, since older releases of imagecodecs do not declare alpha."""
    values = np.uint8(FOUR >> 8)
    Image.fromarray(values).save(tmp_path / "a.jp2")
    rgb = read_linear_rgb(tmp_path / "a.jp2", "linear")
    np.testing.assert_allclose(rgb, values[..., :3] / 255, rtol=1e-6)


def write_scenes(folder, counts):
    for name, count in zip("abc", counts, strict=True):
        sj.write_cube(folder / f"{name}.npz", sj.Cube(np.ones((8, 8, 31)), VISIBLE))
        np.save(folder / f"{name}_rgb.npy", VALUES[..., :count])
    return DataConfig(name="folder", source=str(folder), encoding="linear")


@pytest.mark.parametrize("count", [1, 3, 4])
def test_a_prepared_set_has_the_channels_of_its_images(tmp_path, count):
    data = write_scenes(tmp_path, [count] * 3)
    for builder in (prepare(data, measured=True), prepare(data, measured=True)):
        assert builder.image_channels == count
        _, image = Split.of(builder, "train").as_stored(0)
        np.testing.assert_allclose(image, VALUES[..., :count] / 65535, rtol=1e-6)
    assert prepare(data).image_channels == 0


def test_all_images_need_the_same_channels(tmp_path):
    with pytest.raises(sj.InputError, match="one camera"):
        prepare(write_scenes(tmp_path, [4, 4, 3]), measured=True)
