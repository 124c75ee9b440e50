"""A DNG's opcodes, compressions and colour tags, against closed forms and LibRaw."""

import struct
import sys
import zlib
from pathlib import Path

import colour
import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

import sissr_jax as sj
from sissr_jax.files.images.develop import clipped_pixels
from sissr_jax.files.images.formats import read_stored

BLACK, WHITE = 256, 16383
HEIGHT, WIDTH = 36, 48
SIGNAL = np.random.default_rng(0).uniform(0.05, 0.9, (HEIGHT, WIDTH, 3))
GREY = np.full_like(SIGNAL, 0.5)
BAYER = [[1, 0], [2, 1]]
X_TRANS = [
    [int(c) for c in row] for row in ["110112", "112110", "201021", "112110", "110112", "021201"]
]
PATTERNS = pytest.mark.parametrize("pattern", [BAYER, None], ids=["cfa", "linear"])
FOR_A = np.array([[0.79, -0.19, -0.01], [-0.49, 1.26, 0.26], [-0.03, 0.05, 0.73]])
FOR_D65 = np.array([[0.7, -0.12, -0.07], [-0.48, 1.25, 0.25], [-0.08, 0.17, 0.66]])
Y, X = np.meshgrid(*((np.arange(n) + 0.5) / n for n in (HEIGHT, WIDTH)), indexing="ij")


@pytest.fixture(autouse=True)
def _short_strips(monkeypatch, tmp_path):
    monkeypatch.setattr(sys.modules[clipped_pixels.__module__], "_STRIP_PIXELS", 5 * WIDTH)
    monkeypatch.chdir(tmp_path)


def fractions(code, values):
    parts = [part for x in np.ravel(values) for part in (round(x * 10**5), 10**5)]
    return code, "2i", np.size(values), parts


def shorts(code, *values):
    return code, "H", len(values), values


def opcodes(number, *entries, flags=0):
    content = struct.pack(">I", len(entries))
    for code, body in entries:
        content += struct.pack(">4I", code, 0x01030000, flags, len(body)) + body
    return {1: 51008, 2: 51009, 3: 51022}[number], 7, len(content), content


def area(top=0, left=0, plane=0, planes=3, pitch=1, size=(HEIGHT, WIDTH)):
    return struct.pack(">8I", top, left, *size, plane, planes, pitch, pitch)


def gain_map(grid, where=None, spacing=None, origin=(0, 0)):
    grid = np.atleast_3d(grid).astype(">f4")
    spacing = spacing or [1 / max(n - 1, 1) for n in grid.shape[:2]]
    head = struct.pack(">2I4dI", *grid.shape[:2], *spacing, *origin, grid.shape[2])
    return 9, (where or area()) + head + grid.tobytes()


NO_CHANGE = opcodes(2, gain_map([[1]]))  # It takes a file away from LibRaw.


def sampled(signal, pattern):
    if pattern is None:
        return signal
    rows, columns = np.indices(signal.shape[:2])
    return signal[rows, columns, np.array(pattern)[rows % len(pattern), columns % len(pattern)]]


def counts(signal, pattern=None):
    return np.uint16(np.round(BLACK + sampled(signal, pattern).clip(0, 1) * (WHITE - BLACK)))


def write(samples, pattern, *tags, encode=None, patch=None, **options):
    """Writes a preview with the raw image below it. `encode` compresses each 32x32 tile."""
    given = {tag[0]: tag for tag in (shorts(50714, BLACK), shorts(50717, WHITE), *tags)}
    given = {code: tag for code, tag in given.items() if tag[2]}
    first = [(50706, "B", 4, (1, 7, 0, 0)), (50708, "s", 0, "Test")]
    first += [given.pop(c) for c in list(given) if c == 274 or 50721 <= c <= 50779 or c == 50931]
    if pattern:
        side = len(pattern)
        given[33421] = shorts(33421, side, side)
        given[33422] = (33422, "B", side**2, bytes(np.uint8(pattern)))
    options["photometric"] = "minisblack" if samples.ndim == 2 else "rgb"
    if encode:
        padded = np.pad(samples, [(0, 32), (0, 32), (0, 0)][: samples.ndim], "edge")
        corners = 32 * np.argwhere(np.ones([-(-n // 32) for n in samples.shape[:2]]))
        options |= {"shape": samples.shape, "dtype": samples.dtype, "tile": (32, 32)}
        options["compression"] = "zlib"
        samples = (bytes(encode(padded[y : y + 32, x : x + 32].copy())) for y, x in corners)
    with tifffile.TiffWriter("a.dng", byteorder=options.pop("byteorder", "<")) as file:
        preview = np.zeros((8, 8, 3), np.uint8)
        file.write(preview, subfiletype=1, subifds=1, extratags=first, metadata=None)
        file.write(samples, extratags=list(given.values()), metadata=None, **options)
    with tifffile.TiffFile("a.dng", mode="r+") as file:
        for code, value in ({262: 32803 if pattern else 34892} | (patch or {})).items():
            file.pages.first.pages[0].tags[code].overwrite(value)
    return "a.dng"


def channels(*arguments, **options):
    return sj.read_photo(write(*arguments, **options), "linear").rgb


def jpeg_xl(tile, **options):
    return imagecodecs.jpegxl_encode(tile, lossless=True, effort=1, **options)


@pytest.mark.parametrize("pattern", [BAYER, X_TRANS, None], ids=["cfa", "x_trans", "linear"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_levels_demosaicing_and_orientation_agree_with_libraw(pattern, orientation):
    samples = counts(SIGNAL, pattern)
    samples = np.pad(samples, [(6, 2), (12, 4), (0, 0)][: samples.ndim])
    tags = (shorts(274, orientation), shorts(50829, 6, 12, 6 + HEIGHT, 12 + WIDTH))
    expected, found = (channels(samples, pattern, *tags, *more) for more in ((), [NO_CHANGE]))
    # The rim is filled in another way, and for X-Trans LibRaw rounds the weights to 1/256.
    tolerance = 0.015 if pattern is X_TRANS else 1e-4
    np.testing.assert_allclose(found[1:-1, 1:-1], expected[1:-1, 1:-1], atol=tolerance)


@pytest.mark.parametrize("orientation", [1, 6, 7])
def test_four_gain_maps_in_an_active_area(orientation):
    grids = np.random.default_rng(1).uniform(1, 3, (2, 2, 4, 5))
    maps, gains = [], np.empty((HEIGHT, WIDTH))
    for row, column in np.ndindex(2, 2):
        grid = grids[row, column]
        maps.append(gain_map(grid, area(row, column, 0, 1, 2), (0.25, 0.2), (0.1, 0.15)))
        points = (0.1 + 0.25 * np.arange(4), 0.15 + 0.2 * np.arange(5))
        places = tuple(z.clip(p[0], p[-1]) for z, p in zip((Y, X), points, strict=True))
        gain = RegularGridInterpolator(points, grid)(places)
        gains[row::2, column::2] = gain[row::2, column::2]
    tags = [shorts(274, orientation)]
    expected = channels(counts(SIGNAL, BAYER), BAYER, *tags, NO_CHANGE)
    tags += [shorts(50829, 3, 5, 3 + HEIGHT, 5 + WIDTH), shorts(50719, 4, 4), shorts(50720, 30, 20)]
    shaded = np.pad(counts(SIGNAL / gains[..., None], BAYER), [(3, 2), (5, 1)])
    np.testing.assert_allclose(
        channels(shaded, BAYER, *tags, opcodes(2, *maps)), expected, atol=2e-4
    )


@PATTERNS
@pytest.mark.parametrize("number", [1, 2, 3])
@pytest.mark.parametrize("kind", ["map", "vignette"])
def test_lens_shading_in_any_list(pattern, number, kind):
    if kind == "map":
        opcode, gain = gain_map([[1, 1.5], [1.25, 1.75]]), 1 + 0.5 * X + 0.25 * Y
    else:
        opcode = (3, struct.pack(">7d", 0.5, 0.2, 0, 0, 0.1, 0.4, 0.7))
        r2 = ((X - 0.4) * WIDTH) ** 2 + ((Y - 0.7) * HEIGHT) ** 2
        r2 /= (0.6 * WIDTH) ** 2 + (0.7 * HEIGHT) ** 2
        gain = 1 + 0.5 * r2 + 0.2 * r2**2 + 0.1 * r2**5
    gain = gain[..., None].repeat(3, -1)
    samples = counts(GREY / gain, pattern)
    if number == 1:  # That list acts on the stored numbers, with their black level.
        samples = np.uint16(np.round(counts(GREY, pattern) / sampled(gain, pattern)))
    found = channels(samples, pattern, opcodes(number, opcode))
    np.testing.assert_allclose(found[1:-1, 1:-1], 0.5, atol=2e-3)


def test_a_gain_map_for_each_plane_after_a_trim():
    grid = np.array([[[1, 1, 1], [1.5, 2, 3]]])
    trim = (6, struct.pack(">4I", 0, 0, HEIGHT, WIDTH // 2))
    found = channels(counts(GREY), None, opcodes(3, trim, gain_map(grid)))
    expected = 0.5 * (1 + (2 * X[..., None]).clip(0, 1) * [0.5, 1, 2])
    np.testing.assert_allclose(found, expected, atol=2e-4)


@PATTERNS
def test_only_what_the_sensor_clipped_is_clipped_after_a_gain(pattern):
    signal = np.full_like(SIGNAL, [0.6, 0.5, 0.2])
    signal[:9] = 1
    tags = (opcodes(2, gain_map([[3]])), fractions(50728, [0.5, 1, 0.8]), shorts(274, 8))
    photo = sj.read_photo(write(counts(signal, pattern), pattern, *tags), "camera:as-shot")
    np.testing.assert_allclose(photo.rgb[9, [2, 20]], [[6] * 3, [3.6, 1.5, 0.75]], atol=1e-3)
    clipped = clipped_pixels(read_stored(Path("a.dng")))
    assert clipped[:, :9].all() and not clipped[:, 10:].any()
    assert photo.clipped == clipped.mean()


def test_tables_polynomials_and_changes_by_row_and_column():
    def listed(code, numbers, kind, where):
        count = len(numbers) - (code == 8)
        return code, where + struct.pack(">I", count) + np.asarray(numbers, kind).tobytes()

    down, across = np.linspace(0.5, 1, HEIGHT), np.linspace(0, 0.1, WIDTH)
    entries = [
        listed(7, np.round(np.linspace(0, 1, 2**16) ** 2 * 65535), ">u2", area(planes=1)),
        listed(8, [0.1, 0, 0, 0.5], ">f8", area(plane=1, planes=1)),
        listed(12, down, ">f4", area()),
        listed(11, across, ">f4", area()),
        listed(13, 1 + across[1::2], ">f4", area(left=1, pitch=2)),
        listed(10, down[4:], ">f4", area(top=4, plane=2)),
    ]
    expected = np.dstack([SIGNAL[..., 0] ** 2, 0.1 + 0.5 * SIGNAL[..., 1] ** 3, SIGNAL[..., 2]])
    expected = expected * down[:, None, None] + across[:, None]
    expected[::2, 1::2] *= 1 + across[1::2, None]
    expected[4:, :, 2] += down[4:, None]
    found = channels(counts(SIGNAL), None, opcodes(2, *entries))
    np.testing.assert_allclose(found, expected, atol=2e-4)


def test_bad_pixels_are_replaced():
    signal = np.full_like(SIGNAL, [0.6, 0.5, 0.2])
    samples = counts(signal, BAYER)
    samples[0, 0] = samples[7, 8] = 0
    samples[20, 31] = samples[3:30, 11] = WHITE
    listed = (5, struct.pack(">9I", 1, 1, 1, 20, 31, 3, 11, 30, 12))
    found = channels(samples, BAYER, opcodes(1, (4, struct.pack(">2I", 0, 1)), listed))
    np.testing.assert_allclose(found, signal, atol=1e-4)


def test_only_an_unknown_mandatory_opcode_is_refused(refusal):
    for tag in (opcodes(3, (1, bytes(68))), opcodes(2, (99, b"1234"), flags=1)):
        np.testing.assert_allclose(channels(counts(SIGNAL), None, tag), SIGNAL, atol=1e-4)
    path = write(counts(SIGNAL), None, opcodes(2, (99, b"1234")))
    assert "opcode 99" in refusal("reconstruct", path, "-o", "a.npy")


@PATTERNS
@pytest.mark.parametrize("kind", ["jpeg_xl", "interleaved", "lossless_jpeg", "big_endian"])
def test_compressed_tiles_with_a_table_and_levels(pattern, kind):
    table = np.uint16(np.round(300 + 60000 * np.linspace(0, 1, 1024) ** 2))
    indices = np.uint16(sampled(SIGNAL, pattern) * 1023)[:35, :47]
    tags = [shorts(50712, *table), shorts(50714, *[300] * 3 ** (not pattern))]
    tags.append(shorts(50717, *[60300] * 3 ** (not pattern)))
    expected = channels(indices, pattern, *tags) if pattern else (table[indices] - 300) / 60000

    options = {"encode": jpeg_xl, "patch": {259: 52546}}
    if kind == "interleaved":
        indices = np.vstack([indices[::2], indices[1::2]])
        indices = np.hstack([indices[:, ::2], indices[:, 1::2]])
        tags += [shorts(50975, 2), shorts(52547, 2)]
    elif kind == "lossless_jpeg":  # A mosaic is coded as two components of half the width.
        shape = (32, 16, 2) if pattern else (32, 32, 3)
        options = {"patch": {259: 7}}
        options["encode"] = lambda tile: imagecodecs.jpeg8_encode(
            tile.reshape(shape), lossless=True, bitspersample=16
        )
        tags.append(NO_CHANGE)
    elif kind == "big_endian":
        options, tags = {"byteorder": ">"}, [*tags, NO_CHANGE]
    found = channels(indices, pattern, *tags, **options)
    np.testing.assert_allclose(found[1:-1, 1:-1], expected[1:-1, 1:-1], atol=1e-4)


@pytest.mark.parametrize("white", [1023, 65535])
def test_jpeg_xl_of_ten_bits_with_either_white_level(white):
    samples, tags = np.uint16(SIGNAL * 1023), (shorts(50714, 0), shorts(50717, white))
    options = {"encode": lambda tile: jpeg_xl(tile, bitspersample=10)}
    found = channels(samples, None, *tags, patch={258: (10,) * 3, 259: 52546}, **options)
    np.testing.assert_allclose(found, samples / 1023, atol=1e-4)


def test_levels_for_each_plane():
    black, white = np.array([1000, 1024, 1050]), np.array([4095, 4000, 3900])
    samples = np.uint16(np.round(black + SIGNAL * (white - black)))
    found = channels(samples, None, shorts(50714, *black), shorts(50717, *white))
    np.testing.assert_allclose(found, SIGNAL, atol=2e-4)


def test_a_lossy_jpeg_is_mapped_by_its_polynomial():
    samples = np.full((HEIGHT, WIDTH, 3), [200, 128, 60], np.uint8)
    tags = (shorts(50714), shorts(50717, 255, 255, 255))
    square = opcodes(2, (8, area() + struct.pack(">I3d", 2, 0, 0, 1)))
    options = {"encode": imagecodecs.jpeg8_encode, "patch": {259: 34892}}
    found = channels(samples, None, *tags, square, **options)
    np.testing.assert_allclose(found, (samples / 255) ** 2, atol=0.01)


def test_black_levels_by_place_row_and_column():
    across, down = np.arange(1100) % 7, np.arange(24) % 5
    black = np.tile([[100, 110], [120, 130]], (12, 550)) + across + down[:, None]
    tags = [shorts(50713, 2, 2), shorts(50714, 100, 110, 120, 130), shorts(50717, 4140)]
    tags += [
        fractions(50715, across),
        fractions(50716, down),
        opcodes(2, (8, area() + struct.pack(">I2d", 1, 0, 1))),
    ]
    np.testing.assert_allclose(channels(np.uint16(black + 1000), BAYER, *tags), 0.25, atol=1e-6)


@PATTERNS
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("highlight", [0.5, 4, 1000])
def test_floats_follow_the_light(pattern, dtype, highlight):
    signal = np.full_like(SIGNAL, [0.1, 0.001, 0.1])
    signal[:9] = highlight * np.array([1, 0.5, 0.25])
    tags = (shorts(50714), shorts(50717), fractions(50728, [0.5, 1, 0.8]))
    samples = sampled(signal, pattern).astype(dtype)
    path = write(samples, pattern, *tags, compression="zlib", predictor=3, tile=(32, 32))
    photo = sj.read_photo(path, "camera:as-shot")
    np.testing.assert_allclose(photo.rgb[[3, 20]], signal[[3, 20]] / [0.5, 1, 0.8], rtol=1e-3)
    assert photo.clipped == 0


def test_floats_with_the_predictor_and_levels_of_an_hdr_merge():
    def encode(tile):
        planes = tile.astype(">f2")[..., None].view("u1").swapaxes(1, 2).reshape(32, -1)
        return zlib.compress(np.hstack([planes[:, :2], planes[:, 2:] - planes[:, :-2]]).tobytes())

    samples = counts(SIGNAL, BAYER)
    expected = channels(samples, BAYER, NO_CHANGE)
    found = channels(np.float16(samples), BAYER, encode=encode, predictor=3, patch={317: 34894})
    np.testing.assert_allclose(found, expected, atol=5e-4)


def test_a_file_that_is_cut_short_is_refused():
    path = Path(write(counts(SIGNAL), None, encode=jpeg_xl, patch={259: 52546}))
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(sj.InputError, match="truncated"):
        sj.read_photo(path)


def white_at(kelvin):
    return colour.xy_to_XYZ(
        colour.UCS_uv_to_xy(colour.CCT_to_uv([kelvin, 0.003], "Robertson 1968"))
    )


def between(kelvin, for_a, for_d65):
    share = np.clip((1 / kelvin - 1 / 6500) / (1 / 2850 - 1 / 6500), 0, 1)
    return share * for_a + (1 - share) * for_d65


def srgb_to_xyz(rgb, white):
    space = colour.RGB_COLOURSPACES["sRGB"].copy()
    space.use_derived_transformation_matrices(True)
    return colour.RGB_to_XYZ(rgb, space, colour.XYZ_to_xy(white), "Bradford")


def assert_develops_to(rgb, signal, neutral, *tags):
    samples = counts(np.full_like(SIGNAL, signal / neutral.max()))
    for more in ((), [NO_CHANGE]):
        found = sj.read_photo(write(samples, None, *tags, *more)).rgb
        np.testing.assert_allclose(found[9, 9], rgb, atol=1e-3)


@given(kelvin=st.floats(2000, 12000), swapped=st.booleans(), by_xy=st.booleans())
def test_two_matrices_are_interpolated_by_the_white(kelvin, swapped, by_xy):
    rgb, white, analog = [0.6, 0.1, 0.2], white_at(kelvin), np.array([1.2, 1, 0.9])
    units = (np.diag([1.03, 1, 0.96]), np.eye(3) + 0.02)
    matrix = analog[:, None] * between(kelvin, *units) @ between(kelvin, FOR_A, FOR_D65)
    tags = [fractions(50727, analog)]
    tags.append(
        fractions(50729, colour.XYZ_to_xy(white)) if by_xy else fractions(50728, matrix @ white)
    )
    for i, (code, from_xyz, unit) in enumerate(zip((17, 21), (FOR_A, FOR_D65), units, strict=True)):
        i ^= swapped
        tags += [
            shorts(50778 + i, code),
            fractions(50721 + i, from_xyz),
            fractions(50723 + i, unit),
        ]
    assert_develops_to(rgb, matrix @ srgb_to_xyz(rgb, white), matrix @ white, *tags)


@pytest.mark.parametrize("signature", [None, "another"])
def test_forward_matrices_come_first(signature):
    rgb, kelvin, d50 = [0.6, 0.1, 0.2], 4000, colour.xy_to_XYZ([0.3457, 0.3585])
    forwards = [np.eye(3) + np.roll(np.eye(3), shift, 0) * 0.3 + 0.1 for shift in (1, 2)]
    forwards = [d50[:, None] * each / 1.6 for each in forwards]
    unit = np.array([[1, 0.05, 0], [0, 1, 0], [0.03, 0, 0.9]])
    tags = [
        shorts(50778, 17),
        shorts(50779, 21),
        fractions(50721, FOR_A),
        fractions(50722, FOR_D65),
    ]
    tags += [fractions(50964 + i, each) for i, each in enumerate(forwards)]
    tags += [fractions(50723, unit), fractions(50724, unit)]
    if signature:  # The calibration is for another profile.
        tags, unit = [*tags, (50931, "s", len(signature), signature)], np.eye(3)
    reference = between(kelvin, FOR_A, FOR_D65) @ white_at(kelvin)
    balanced = np.linalg.solve(between(kelvin, *forwards), srgb_to_xyz(rgb, d50))
    neutral = unit @ reference
    assert_develops_to(
        rgb, unit @ (balanced * reference), neutral, fractions(50728, neutral), *tags
    )


@pytest.mark.parametrize("more", [(), [NO_CHANGE]], ids=["libraw", "own"])
def test_a_missing_matrix_or_white_is_refused(more):
    for tag, cause in (
        (fractions(50728, [0.5, 1, 0.6]), "matrix"),
        (fractions(50721, FOR_A), "white"),
    ):
        path = write(counts(SIGNAL), None, tag, *more)
        with pytest.raises(sj.InputError, match=cause):
            sj.read_photo(path)
        np.testing.assert_allclose(sj.read_photo(path, "linear").rgb, SIGNAL, atol=1e-4)


def test_predicted_floats_of_24_bits_are_not_called_damaged():
    path = write(np.float32(SIGNAL[..., 0]), BAYER, compression=8, predictor=3, patch={258: 24})
    with pytest.raises(sj.InputError, match="24 bits, which sissr cannot decode"):
        sj.read_photo(path)
