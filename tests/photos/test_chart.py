"""`--chart`, on simulated charts and on real photos."""

import json
import sys

import colour
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import transform

import sissr_jax as sj
from sissr_jax import colour_tables
from sissr_jax.photos.chart import read_chart, reference_spectra, score_chart
from sissr_jax.photos.chart_search import find_chart
from sissr_jax.photos.inputs import read_shot
from sissr_jax.physics.bands import VISIBLE

TABLES = colour.SDS_COLOURCHECKERS["BabelColor Average"]
SPECTRA = np.array([table[VISIBLE] for table in TABLES.values()])
SRGB = sj.load_camera("srgb")
TRUE = SPECTRA @ SRGB.response
UPRIGHT = np.array([[70, 75], [250, 75], [250, 183], [70, 183]])
SLANTED = np.array([[225, 60], [255, 195], [110, 215], [125, 70]])


def camera_like(rgb):
    """Flare, a warm cast, crosstalk and an S-shaped tone curve."""
    mixed = (rgb + 0.015) @ (0.7 * np.eye(3) + 0.1) * [0.9, 0.75, 0.55]
    return 1.3 * mixed**1.3 / (mixed**1.3 + 0.45)


def picture(colours, corners=UPRIGHT, noise=0.002):
    """A chart with a black frame, on a grey wall."""
    flat = np.full((180, 260, 3), 0.008)
    for patch, rgb in enumerate(colours):
        top, left = 40 * np.array(divmod(patch, 6)) + 14
        flat[top : top + 33, left : left + 33] = rgb
    centres = np.array([[30, 30], [230, 30], [230, 150], [30, 150]])
    to_flat = transform.estimate_transform("projective", corners, centres)
    image = transform.warp(flat, to_flat, output_shape=(260, 320), cval=0.25, clip=False)
    return np.float32(image + np.random.default_rng(0).normal(0, noise, image.shape))


def chart_in(image, corners=UPRIGHT):
    return read_chart(image, (image >= 1).any(axis=-1), corners, SRGB)


def turned(degrees):
    turn = transform.EuclideanTransform(rotation=np.radians(degrees))
    return turn(0.85 * (UPRIGHT - [160, 130])) + np.array([160, 130])


@pytest.fixture(scope="module")
def model():
    return sj.load_model()


@pytest.fixture(scope="module")
def correction():
    return chart_in(picture(camera_like(TRUE))).correction


@pytest.fixture
def detector():
    with np.printoptions():
        pytest.importorskip("colour_checker_detection", exc_type=ImportError)


def test_the_correction_holds_for_other_surfaces(correction):
    others = colour_tables.reflectances()[190:] @ SRGB.response
    errors = np.abs(correction(camera_like(others)) - others).max(axis=-1) / others.max(axis=-1)
    assert errors.mean() < 0.03 and errors.max() < 0.15


def test_a_true_photo_is_only_scaled_whatever_its_exposure():
    for gain in (1e-4, 0.3, 1):
        correction = chart_in(gain * picture(TRUE, noise=0)).correction
        np.testing.assert_allclose(correction(gain * TRUE), TRUE, atol=1e-3)


def test_greys_rise_from_black_and_stay_in_proportion_past_white(correction):
    levels = np.geomspace(1e-7, 1e4, 2000, dtype=np.float32)[:, None]
    for grey in (np.ones(3, "f4"), np.float32(camera_like(TRUE[20]))):
        corrected = correction(levels * grey)
        assert corrected.dtype == np.float32 and corrected.min() > 0
        assert (np.diff(corrected.mean(axis=-1)) > 0).all()
        np.testing.assert_allclose(corrected[-1] / levels[-1], corrected[-500] / levels[-500], 1e-2)
    assert not correction(np.zeros((1, 3))).any()


@given(st.tuples(*[st.floats(-0.3, 1)] * 3), st.floats(-20, 20))
def test_no_colour_blows_up(correction, rgb, decades):
    rgb = np.float32([rgb]) * np.float32(10**decades)
    assert np.abs(correction(rgb)).max() <= 20 * np.abs(rgb).max()


@pytest.mark.parametrize("corners", [SLANTED, *map(turned, (33, 90, 180, 290))])
def test_any_turn_or_slant_is_read(corners):
    chart = chart_in(picture(camera_like(TRUE), corners), corners)
    assert chart.used.all() and chart.misses.max() < 0.08


def test_shaded_clipped_and_unknown_patches_do_not_spoil_the_rest(model):
    colours = camera_like(TRUE)
    colours[[1, 8]] *= 0.25
    colours[18], colours[3] = 1.1, np.nan
    chart = chart_in(np.minimum(picture(colours), 1))
    assert np.flatnonzero(~chart.used).tolist() == [3, 18]
    assert np.sort(chart.misses)[-3] < 0.1
    score = score_chart(chart, model, SRGB)
    assert score.far_off == ["light skin", "moderate red"] and len(score.errors) == 22


def test_a_left_out_patch_has_no_say_in_its_own_fit(model, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "sissr_jax.photos.chart.patch_errors", lambda x, *_: seen.append(x) or np.zeros(24)
    )
    colours = TRUE.copy()
    colours[14] *= 1.15
    score_chart(chart_in(picture(colours, noise=0)), model, SRGB)
    np.testing.assert_allclose(seen[0][14, 12, 12], colours[14], atol=1e-3)


@pytest.mark.parametrize(
    "corners",
    [
        *(np.roll(UPRIGHT, turn, axis=0) for turn in (1, 2, 3)),
        *(np.roll(UPRIGHT[::-1], turn, axis=0) for turn in range(4)),
        UPRIGHT[[0, 1, 3, 2]],
        UPRIGHT[[0, 0, 2, 3]],
        *(UPRIGHT + shift for shift in ([18, 0], [0, 36], [36, 0], [100, 0], [-71, 0])),
        UPRIGHT // 10,
        UPRIGHT[:3],
        "automatic",
    ],
)
def test_corners_that_hold_no_chart_are_refused(corners):
    with pytest.raises(sj.InputError, match=r"corner|eight"):
        chart_in(picture(camera_like(TRUE)), corners)


def test_pictures_without_a_chart_there_are_refused():
    image, random = picture(TRUE), np.random.default_rng(0)
    flats = [np.full_like(image, level) for level in (0, 0.3, 1, np.nan)]
    grey = image.mean(axis=-1, keepdims=True).repeat(3, axis=-1)
    for other in (*flats, grey, image[:, ::-1], random.random(image.shape), picture(TRUE[::-1])):
        with pytest.raises(sj.InputError, match="corners"):
            chart_in(other)
    for _ in range(5):
        with pytest.raises(sj.InputError, match="colours"):
            chart_in(picture(random.permutation(TRUE)))


def test_the_command_gives_absolute_reflectance_and_says_how_good(sissr, refusal, model, tmp_path):
    photo, corners = tmp_path / "a.jpg", ",".join(map(str, UPRIGHT.ravel()))
    levels = colour.cctf_encoding(picture(camera_like(TRUE)).clip(0)) * 255
    Image.fromarray(levels.round().astype("u1")).save(photo, quality=95)
    status, out, _ = sissr("reconstruct", photo, "-o", tmp_path / "a.h5", "--chart", corners)
    assert status == 0 and "absolute reflectance" in out and "24 patches, each left out" in out

    cube = sj.read_cube(tmp_path / "a.h5")
    assert corners in cube.notes["calibration"]
    found = cube.data[75:184:36, 70:251:36].reshape(24, 31)
    best = model.reconstruct(TRUE[:, None].repeat(16, 0).repeat(16, 1))[8::16, 8]
    assert np.mean(np.abs(found - best) / best) < 0.06
    reported = float(out.partition("MRAE is ")[2].partition("%")[0]) / 100
    assert reported == pytest.approx(np.mean(np.abs(found - SPECTRA) / SPECTRA), abs=0.015)

    elsewhere = ("reconstruct", photo, "-o", tmp_path / "b.h5")
    assert "a.jpg" in refusal(*elsewhere, "--chart=1,1,30,1,30,20,1,20")
    assert "numbers" in refusal(*elsewhere, "--chart=here")
    assert "--white" in refusal(*elsewhere, "--chart=auto", "--white=5,5,3")
    assert not (tmp_path / "b.h5").exists()


@pytest.mark.usefixtures("detector")
@pytest.mark.parametrize(("corners", "portrait"), [(SLANTED, False), (turned(200), True)])
def test_a_chart_is_found(corners, portrait):
    image = picture(camera_like(TRUE), corners)
    if portrait:
        image, corners = np.rot90(image), np.c_[corners[:, 1], 319 - corners[:, 0]]
    found = find_chart(image, np.zeros(image.shape[:2], bool), SRGB)
    np.testing.assert_allclose(found.corners, corners, atol=3)


def tiled_wall(height, width, side):
    """Coloured squares on a black grid, like the chart's own."""
    colours = np.random.default_rng(0).uniform(0.03, 0.7, (height // side, width // side, 3))
    wall = np.float32(colours).repeat(side, axis=0).repeat(side, axis=1)
    wall[np.arange(height) % side < side // 6] = wall[:, np.arange(width) % side < side // 6] = (
        0.008
    )
    return wall


@pytest.mark.usefixtures("detector")
@pytest.mark.parametrize(
    ("background", "shrink"),
    [(lambda: tiled_wall(360, 504, 36), 1), (lambda: np.full((500, 3000, 3), 0.25, "f4"), 2)],
    ids=["among tiles of its size", "a thirtieth of the width"],
)
def test_a_chart_is_found_on_a_large_or_busy_background(background, shrink):
    chart = picture(camera_like(TRUE))[52:208, 48:274]
    chart, image = transform.downscale_local_mean(chart, (shrink, shrink, 1)), background()
    image[103:, 140:][: len(chart), : chart.shape[1]] = chart
    found = find_chart(image, np.zeros(image.shape[:2], bool), SRGB)
    np.testing.assert_allclose(found.corners, (UPRIGHT - (48, 52)) / shrink + (140, 103), atol=2)


@pytest.mark.usefixtures("detector")
@pytest.mark.parametrize("crop", [np.s_[:, :255], np.s_[:, :235], np.s_[:186], np.s_[:165]])
def test_a_chart_that_the_frame_cuts_off_is_refused(crop):
    image = picture(camera_like(TRUE))[crop]
    with pytest.raises(sj.InputError, match=r"cuts off|outside"):
        chart_in(image)
    with pytest.raises(sj.InputError, match="No ColorChecker"):
        find_chart(image, np.zeros(image.shape[:2], bool), SRGB)


@pytest.mark.usefixtures("detector")
def test_no_chart_is_found_where_there_is_none():
    ramp = np.linspace(0, 1, 6000, dtype="f4").reshape(40, 50, 3)
    for image in (picture(np.roll(TRUE, 7, axis=0)), 0 * ramp, ramp, ramp.reshape(1, -1, 3)):
        with pytest.raises(sj.InputError, match="No ColorChecker"):
            find_chart(image, np.zeros(image.shape[:2], bool), SRGB)


def test_without_the_extra_there_is_a_remedy(refusal, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "colour_checker_detection.detection", None)
    np.save(tmp_path / "a.npy", picture(TRUE))
    said = refusal("reconstruct", tmp_path / "a.npy", "-o", tmp_path / "b.h5", "--chart=auto")
    assert ".[chart]" in said


@pytest.fixture(scope="module")
def real(shared, model):
    folder = shared / "data" / "charts"
    listed = json.loads((folder / "corners.json").read_text())
    return [(read_shot(model, folder / name, calibration="chart"), listed[name]) for name in listed]


@pytest.mark.slow
def test_real_charts_score_within_15_percent_and_only_in_their_own_order(real, model):
    scores = []
    for shot, facts in real:
        chart = read_chart(shot.photo.rgb, shot.clipped, facts["corners"], SRGB)
        errors = list(score_chart(chart, model, SRGB).errors.values())
        scores.append(np.mean(errors, where=~np.isin(np.flatnonzero(chart.used), facts["skip"])))
        for wrong in (facts["corners"][::-1], np.roll(facts["corners"], 2, axis=0)):
            with pytest.raises(sj.InputError, match="not a ColorChecker"):
                read_chart(shot.photo.rgb, shot.clipped, wrong, SRGB)
    assert len(scores) == 7 and np.mean(scores) <= 0.15


@pytest.mark.slow
@pytest.mark.usefixtures("detector")
def test_real_charts_are_found(real):
    for shot, facts in real:
        found = find_chart(shot.photo.rgb, shot.clipped, SRGB)
        np.testing.assert_allclose(found.corners, facts["corners"], atol=1.5 * facts["half"])


@pytest.mark.parametrize("corner", range(4))
def test_a_corner_on_the_wall_is_refused(corner):
    corners = UPRIGHT.astype(float)
    corners[corner, 0] += 40 * np.sign(corners[corner, 0] - 160)
    with pytest.raises(sj.InputError, match="ColorChecker"):
        chart_in(picture(camera_like(TRUE)), corners)


@pytest.mark.slow
@pytest.mark.usefixtures("detector")
def test_a_real_chart_that_the_frame_cuts_off_is_not_found(real):
    for shot, facts in real:
        corners = np.array(facts["corners"])
        (left, top), (right, bottom) = np.int32(corners.min(axis=0)), np.int32(corners.max(axis=0))
        cut = int(0.6 * np.linalg.norm(corners[1] - corners[0]) / 5)
        crops = (
            np.s_[:, left + cut :],
            np.s_[:, : right - cut],
            np.s_[top + cut :],
            np.s_[: bottom - cut],
        )
        for crop in crops:
            with pytest.raises(sj.InputError, match="No ColorChecker"):
                find_chart(shot.photo.rgb[crop], shot.clipped[crop], SRGB)


@pytest.mark.filterwarnings("ignore::colour.utilities.ColourRuntimeWarning")
def test_the_later_edition_has_the_colours_that_its_maker_published():
    bands = np.arange(380, 731, 10)
    spectra = colour.MultiSpectralDistributions(reference_spectra("After2014", bands).T, bands)
    xyz = colour.msds_to_XYZ(spectra, illuminant=colour.SDS_ILLUMINANTS["D50"]) / 100
    published = colour.CCS_COLOURCHECKERS["ColorChecker24 - After November 2014"].data
    np.testing.assert_allclose(xyz, colour.xyY_to_XYZ(list(published.values())), atol=1.5e-3)


def test_the_chart_is_corrected_to_the_chosen_reference(sissr, refusal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", picture(0.7 * TRUE, noise=0))
    np.savetxt("faded.csv", np.r_[[VISIBLE], 80 * SPECTRA], delimiter=",")
    np.savetxt("short.csv", np.r_[[VISIBLE], SPECTRA[:18]], delimiter=",")
    words = "reconstruct", "a.npy", "-o", "a.h5", "--chart", ",".join(map(str, UPRIGHT.ravel()))
    status, out, _ = sissr(*words, "--chart-reference=faded.csv")
    assert status == 0 and "faded.csv" in out
    white = sj.read_cube("a.h5").data[183, 70] @ SRGB.response
    np.testing.assert_allclose(white, 0.8 * TRUE[18], rtol=0.01)
    assert "18 spectra" in refusal(*words, "--force", "--chart-reference=short.csv")
    assert "after2014" in refusal(*words, "--force", "--chart-reference=after2015")
