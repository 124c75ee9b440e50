"""Camera raw, on DNGs made from known light."""

import numpy as np
import pytest
import rawpy
import tifffile

import sissr_jax as sj
from sissr_jax.files.photos.formats.raw import _to_srgb
from sissr_jax.physics.colour import XYZ_TO_SRGB

BLACK, WHITE = 256, 4096 + 256
FROM_XYZ = np.array([[0.7, -0.12, -0.07], [-0.48, 1.25, 0.25], [-0.08, 0.17, 0.66]])
NEUTRAL = np.array([0.5, 1, 0.625])
PATTERNS = {
    "bayer": [[0, 1], [1, 2]],
    "x_trans": [
        [int(c) for c in row]
        for row in ["110112", "112110", "201021", "112110", "110112", "021201"]
    ],
    "linear": None,
}


def rationals(values):
    return [part for x in np.ravel(values) for part in (round(x * 10000), 10000)]


def write_dng(path, signal, pattern=PATTERNS["bayer"], orientation=1, tags=()):
    tags = [
        *tags,
        (50706, "B", 4, (1, 4, 0, 0)),
        (50708, "s", 0, "Test"),
        (274, "H", 1, orientation),
    ]
    tags += [(50714, "H", 1, BLACK), (50717, "H", 1, WHITE)]
    if signal.shape[-1] == 3:
        tags += [(50721, "2i", 9, rationals(FROM_XYZ)), (50728, "2I", 3, rationals(NEUTRAL))]
    counts = np.uint16(np.round(BLACK + signal.clip(0, 1) * (WHITE - BLACK)))
    if pattern:
        side, (rows, columns) = len(pattern), np.indices(signal.shape[:2])
        counts = counts[rows, columns, np.array(pattern)[rows % side, columns % side]]
        tags += [(33421, "H", 2, (side, side)), (33422, "B", side**2, bytes(np.uint8(pattern)))]
    kind = "rgb" if counts.shape[2:] == (3,) else "minisblack"
    tifffile.imwrite(path, counts.squeeze(), photometric=kind, extratags=tags, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["PhotometricInterpretation"].overwrite(32803 if pattern else 34892)
    return path


def signal_of(rgb):
    from_srgb = FROM_XYZ @ np.linalg.inv(XYZ_TO_SRGB.T)
    return rgb @ (from_srgb / from_srgb.sum(axis=1, keepdims=True)).T * NEUTRAL


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_colour_outside_srgb_and_above_white_comes_back(tmp_path, pattern):
    rgb = np.full((36, 48, 3), [2.2, 0.3, -0.05])
    photo = sj.read_photo(write_dng(tmp_path / "a.tif", signal_of(rgb), PATTERNS[pattern]))
    # For X-Trans, LibRaw rounds the weights of the neighbours to 1/256.
    np.testing.assert_allclose(photo.rgb, rgb, atol=0.012 if pattern == "x_trans" else 2e-3)
    assert (photo.decoding, photo.clipped) == ("linear", 0)


@pytest.mark.parametrize("encoding", ["srgb", "linear", "camera:as-shot"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_every_pixel_follows_the_light(tmp_path, encoding, pattern):
    signal = np.random.default_rng(0).integers(0, 1900, (36, 48, 3)) / 4096
    dim, bright = (
        sj.read_photo(write_dng(tmp_path / "a.dng", gain * signal, PATTERNS[pattern]), encoding).rgb
        for gain in (1, 2)
    )
    np.testing.assert_allclose(bright, 2 * dim, atol=3e-4)


def test_blown_highlights_are_counted_and_stay_white(tmp_path):
    light = np.full((36, 48, 3), 0.2)
    light[:9], light[9:18] = 5, 1.2
    photo = sj.read_photo(write_dng(tmp_path / "a.dng", signal_of(light)))
    assert photo.clipped == pytest.approx(0.5, abs=0.03)
    np.testing.assert_allclose(
        photo.rgb[[4, 13, 30], 9], [[2] * 3, [1.2] * 3, [0.2] * 3], atol=2e-3
    )


def test_a_monochrome_sensor_turned_upright(tmp_path):
    signal = np.random.default_rng(0).random((36, 48, 1)) * 0.9
    photo = sj.read_photo(write_dng(tmp_path / "a.dng", signal, None, orientation=6))
    np.testing.assert_allclose(photo.rgb, np.rot90(signal, -1).repeat(3, -1), atol=2e-4)


def test_a_sensor_of_four_colours(tmp_path):
    matrix = [[0.1, 0.6, 0.5], [0.6, -0.1, 0.5], [0.5, 0.7, -0.1], [-0.3, 1.1, 0.1]]
    tags = [(50710, "B", 4, (3, 4, 5, 1)), (50721, "2i", 12, rationals(matrix))]
    tags.append((50728, "2I", 4, rationals([0.9, 0.8, 1, 0.7])))
    from_srgb, rgb = matrix @ np.linalg.inv(XYZ_TO_SRGB.T), [0.3, 0.2, 0.5]
    balanced = from_srgb @ rgb / from_srgb.sum(axis=1)
    signal = np.full((36, 48, 4), balanced * [0.9, 0.8, 1, 0.7])
    path = write_dng(tmp_path / "a.dng", signal, [[0, 1], [2, 3]], tags=tags)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[33422].overwrite(bytes([3, 4, 5, 1]))
    np.testing.assert_allclose(sj.read_photo(path).rgb[9, 9], rgb, atol=2e-3)


def by_libraw(path):
    options = {"gamma": (1, 1), "no_auto_bright": True, "adjust_maximum_thr": 0, "output_bps": 16}
    with rawpy.imread(str(path)) as raw:
        return raw.postprocess(use_camera_wb=True, **options) / 65535


def test_a_real_camera_agrees_with_libraw(shared):
    path = shared / "data/samples/colorchart.dng"
    assert np.median(np.abs(sj.read_photo(path).rgb - by_libraw(path))) < 3e-3


def test_the_matrix_of_a_known_camera_is_derived_as_libraw_does(tmp_path):
    class Known:
        num_colors, color_matrix, rgb_xyz_matrix = 3, np.zeros((3, 4)), FROM_XYZ

    path = write_dng(tmp_path / "a.dng", np.zeros((36, 48, 3)))
    with rawpy.imread(str(path)) as raw:
        np.testing.assert_allclose(_to_srgb(Known, path), raw.color_matrix[:, :3].T, atol=1e-3)
