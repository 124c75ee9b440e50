"""Camera raw, as LibRaw reads it, on files made from known light."""

import struct

import numpy as np
import pytest
import rawpy
import tifffile

import sissr_jax as sj
from sissr_jax.files.images.develop import develop
from sissr_jax.files.images.encodings import ENCODINGS, parse_encoding
from sissr_jax.files.images.formats import read_stored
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


def directory(entries, start):
    """A TIFF directory of (code, type, count, bytes), with its long values behind it."""
    head, tail = struct.pack("<H", len(entries)), b""
    for code, kind, count, value in sorted(entries):
        if len(value) > 4:
            offset = start + 6 + 12 * len(entries) + len(tail)
            tail, value = tail + value, struct.pack("<I", offset)
        head += struct.pack("<HHI4s", code, kind, count, value)
    return head + bytes(4) + tail


def write_nef(path, signal, model="D7200", gains=(2, 1.6), balanced=False, compressed=None):
    """`balanced` marks a multiple exposure, whose channels are stored balanced."""
    height, width, _ = signal.shape
    rows, columns = np.indices((height, width))
    mosaic = signal[rows, columns, rows % 2 + columns % 2]
    pixels = compressed or np.round(16383 * mosaic.clip(0, 1)).astype("<u2").tobytes()
    notes = [(0xB0, 7, 16, b"0100" + struct.pack("<3I", balanced, 2, 0))]
    if gains:
        notes.append((0x0C, 5, 4, struct.pack("<8I", *rationals([*gains, 1, 1]))))
    note = b"Nikon\0\2\x10\0\0II*\0\x08\0\0\0" + directory(notes, 8)
    exif = directory([(37500, 7, len(note), note)], 8)
    numbers = {256: width, 257: height, 258: 14, 259: 34713 if compressed else 1, 262: 32803}
    numbers |= {273: 8 + len(exif), 277: 1, 278: height, 279: len(pixels), 34665: 8}
    entries = [(code, 4, 1, struct.pack("<I", value)) for code, value in numbers.items()]
    texts = {271: b"NIKON CORPORATION\0", 272: f"NIKON {model}\0".encode()}
    entries += [(code, 2, len(text), text) for code, text in texts.items()]
    entries += [(33421, 3, 2, b"\2\0\2\0"), (33422, 1, 4, b"\0\1\1\2")]
    start = 8 + len(exif) + len(pixels)
    path.write_bytes(
        b"II*\0" + struct.pack("<I", start) + exif + pixels + directory(entries, start)
    )
    return path


def flat(*channels):
    return np.full((48, 64, 3), channels, float)


def test_the_matrix_of_a_known_camera_is_derived_as_libraw_does(tmp_path):
    path = write_nef(tmp_path / "a.nef", flat(0.2, 0.3, 0.15))
    np.testing.assert_allclose(sj.read_photo(path).rgb, by_libraw(path), atol=5e-4)


def test_the_channels_of_an_unknown_camera_are_not_called_srgb(tmp_path, refusal):
    path = write_nef(tmp_path / "a.nef", flat(0.2, 0.3, 0.15), "Q 99")
    message = refusal("reconstruct", path, "-o", tmp_path / "a.npy")
    assert "No colour matrix" in message and "--camera" in message
    np.testing.assert_allclose(sj.read_photo(path, "linear").rgb, flat(0.2, 0.3, 0.15), atol=1e-4)
    for rule in (parse_encoding("camera:as-shot"), ENCODINGS["srgb"]._replace(calibration="chart")):
        photo = read_by(rule, path)
        np.testing.assert_allclose(photo.rgb, flat(0.4, 0.3, 0.24), atol=2e-4)
        assert "sensor's channels" in photo.decoding


def read_by(rule, path):
    stored = read_stored(path)
    return develop(stored, rule.space_of(stored))


def test_a_file_without_a_white_balance_needs_one_from_the_caller(tmp_path, refusal):
    path, tungsten = tmp_path / "a.nef", np.array([1.0985, 1, 0.3558])
    with rawpy.imread(str(write_nef(path, flat(0, 0, 0)))) as raw:
        grey = 0.3 * raw.rgb_xyz_matrix[:3] @ tungsten
    write_nef(path, flat(*grey), gains=None)
    assert "no white balance" in refusal("reconstruct", path, "-o", tmp_path / "a.npy")
    with pytest.raises(sj.InputError, match="no white balance"):
        sj.read_photo(path, "camera:as-shot")
    gained = sj.read_photo(path, "camera:1.5,1,2").rgb
    np.testing.assert_allclose(gained, flat(*grey * [1.5, 1, 2]), atol=2e-4)
    for name in ("srgb", "camera:as-shot"):
        lit = read_by(parse_encoding(name)._replace(illuminant=tungsten), path).rgb
        np.testing.assert_allclose(lit, grey.max(), atol=5e-4)
        assert read_by(parse_encoding(name)._replace(calibration="white"), path).rgb.min() > 0


def test_channels_that_were_stored_balanced_are_not_balanced_twice(tmp_path):
    signal = flat(0.8, 0.9, 0.7)
    stored = write_nef(tmp_path / "a.nef", signal, balanced=True)
    plain = write_nef(tmp_path / "b.nef", signal / [2, 1, 1.6])
    np.testing.assert_allclose(sj.read_photo(stored).rgb, by_libraw(stored), atol=5e-4)
    for encoding in ("srgb", "linear"):
        found, expected = (sj.read_photo(path, encoding) for path in (stored, plain))
        np.testing.assert_allclose(found.rgb, expected.rgb, atol=5e-4)
        assert found.clipped == 0


@pytest.mark.skipif(not hasattr(rawpy.RawPy, "auto_whitebalance"), reason="needs rawpy 0.26")
def test_a_balanced_channel_clips_at_the_white_level(tmp_path):
    path = write_nef(tmp_path / "a.nef", flat(1, 0.5, 0.3), balanced=True)
    assert sj.read_photo(path).clipped == 1


@pytest.mark.parametrize("light", [(1.9, 0.92, 0.32), (1.7, 0.9, 1.45)])
def test_a_channel_past_the_linear_limit_is_counted_but_kept(tmp_path, light):
    signal, limit = flat(*light) * NEUTRAL, (50734, "2I", 1, (8, 10))
    path = write_dng(tmp_path / "a.dng", signal, tags=[limit])
    photo = sj.read_photo(path, "camera:as-shot")
    np.testing.assert_allclose(photo.rgb, flat(*light), atol=1e-3)
    assert photo.clipped == 1


def test_a_nikon_keeps_a_bright_colour_and_a_blown_white(tmp_path):
    for signal, expected in (((0.95, 0.96, 0.2), (1.9, 0.96, 0.32)), ((0.96,) * 3, (1.92,) * 3)):
        photo = sj.read_photo(write_nef(tmp_path / "a.nef", flat(*signal)), "camera:as-shot")
        np.testing.assert_allclose(photo.rgb, flat(*expected), atol=1e-3)
        assert photo.clipped == 1


def test_sound_files_that_cannot_be_decoded_are_not_called_damaged(tmp_path, refusal):
    gopro, black = write_dng(tmp_path / "a.gpr", flat(0, 0, 0)), flat(0, 0, 0)
    tifffile.imwrite(odd := tmp_path / "a.tif", np.uint8(black))
    for path in (gopro, odd):
        with tifffile.TiffFile(path, mode="r+") as file:
            file.pages.first.tags["Compression"].overwrite(9)
    jpeg_xs = b"\xff\x10\xff\x50" + bytes(996)
    causes = {
        gopro: "GoPro",
        odd: "compression",
        write_nef(tmp_path / "a.nef", black, "Z 9", compressed=jpeg_xs): "High Efficiency",
        write_nef(tmp_path / "b.nef", black, "Z 99", compressed=jpeg_xs): "High Efficiency",
        write_nef(tmp_path / "c.nef", black, "D810", compressed=bytes(black.size)): "small raw",
    }
    for path, cause in causes.items():
        message = refusal("reconstruct", path, "-o", tmp_path / "a.npy")
        assert cause in message and "damaged" not in message
    with pytest.raises(sj.InputError, match="is a folder"):
        sj.reconstruct_photo(tmp_path, tmp_path.with_suffix(".npy"))
