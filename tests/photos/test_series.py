"""One calibration for a series of photos.

The photos are simulated with colour-science's tables and conversions, and not with sissr's cameras.
"""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import colour
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms

import sissr_jax as sj
from sissr_jax.files.images.capture import Exposure
from sissr_jax.files.images.develop import develop, pixel_developer
from sissr_jax.files.images.formats import read_stored
from sissr_jax.files.images.spaces import LINEAR
from sissr_jax.photos.flat_field import field_at, fit_field

ROOT = Path(__file__).parents[2]
BANDS = np.arange(400, 701, 10)
CHART = np.array([sd[BANDS] for sd in colour.SDS_COLOURCHECKERS["BabelColor Average"].values()])
PATCHES = np.array([(50 + 24 * (i % 6), 80 + 24 * (i // 6)) for i in range(24)])
CORNERS = PATCHES[[0, 5, 23, 18]]
BY_CHART = "--chart=" + ",".join(map(str, CORNERS.ravel()))
POINTS = np.array([(20, 20), (160, 20), (300, 20), (20, 220), (300, 220), (240, 120)])
NAMES = ["a", "b", "c", "d", "e", "f"]
PHOTOS = ["photos/day1.jpg", "photos/day2.JPG", "photos/day10.jpeg"]
MEASURE = "--points=points.csv", "--calibration=rig.json", "-o=s.csv"
TAG = ExifTags.Base


def surfaces(seed):
    """Returns smooth random reflectances, which no model was trained on."""
    waves = np.cos(np.outer(range(3), np.linspace(0, np.pi, 31)))
    weights = np.random.default_rng(seed).normal(0, 0.6, (len(POINTS), 3))
    return 0.85 / (1 + np.exp(0.7 - weights @ waves))


def to_rgb(spectra):
    weights = colour.MSDS_CMFS["CIE 1931 2 Degree Standard Observer"][BANDS]
    weights = weights * colour.SDS_ILLUMINANTS["D65"][BANDS][:, None]
    weights = weights / weights[:, 1].sum()
    return colour.XYZ_to_RGB(spectra @ weights, "sRGB", colour.XYZ_to_xy(weights.sum(axis=0)))


def board(level=0.6):
    return np.full((240, 320, 3), level, float)


def scene(seed=0, chart=True):
    image = board(0.25)
    for (x, y), rgb in zip(POINTS, to_rgb(surfaces(seed)), strict=True):
        image[y - 16 : y + 16, x - 16 : x + 16] = rgb
    if chart:
        image[64:168, 34:186] = 0.01
        for (x, y), rgb in zip(PATCHES, to_rgb(CHART), strict=True):
            image[y - 10 : y + 10, x - 10 : x + 10] = rgb
    return image


def vignetted(image, loss=0.4):
    y, x = np.ogrid[-0.6 : 0.6 : len(image) * 1j, -0.8 : 0.8 : image.shape[1] * 1j]
    return image * (1 - loss * (x**2 + y**2))[..., None]


def rendered(light):
    """Returns 8-bit values after flare, a warm cast, crosstalk and an S-shaped tone curve."""
    mixed = (light + 0.01) @ (0.7 * np.eye(3) + 0.1) * [0.9, 0.75, 0.55]
    toned = 1.3 * mixed**1.3 / (mixed**1.3 + 0.45)
    return np.uint8(np.round(255 * colour.cctf_encoding(toned.clip(0, 1))))


def exif(seconds=0.01, f_number=8.0, iso=100, model="One", orientation=1, minute=0):
    tags = Image.Exif()
    tags.update({TAG.Make: "Acme", TAG.Model: model, TAG.Orientation: orientation})
    details = {TAG.ExposureTime: seconds, TAG.FNumber: f_number, TAG.ISOSpeedRatings: iso}
    details[TAG.DateTimeOriginal] = f"2024:05:01 14:{minute:02}:00"
    tags.get_ifd(ExifTags.IFD.Exif).update({tag: x for tag, x in details.items() if x is not None})
    return tags


def write_rendered(path, light, **settings):
    image = Image.fromarray(rendered(light))
    image.save(path, quality=95, subsampling=0, exif=exif(**settings).tobytes())


def write_raw(path, light, seconds=100, f_number=8, iso=100, neutral=(5, 10, 7), orientation=1):
    """Writes a linear DNG. `seconds` are in 1/10,000 s. The `neutral` changes only a tag."""
    from_xyz = colour.RGB_COLOURSPACES["sRGB"].matrix_XYZ_to_RGB
    tags = [(50706, "B", 4, (1, 4, 0, 0)), (50708, "s", 0, "Test"), (50717, "H", 1, 65535)]
    tags += [(50721, "2i", 9, [part for x in from_xyz.flat for part in (round(x * 1e4), 10_000)])]
    tags += [(50728, "2I", 3, [part for x in neutral for part in (x, 10)])]
    tags += [(33434, "2I", 1, (seconds, 10_000)), (33437, "2I", 1, (f_number, 1))]
    tags += [(34855, "H", 1, iso), (274, "H", 1, orientation)]
    gain = seconds / 100 * iso / 100 * (8 / f_number) ** 2
    counts = np.uint16(np.round(65535 * np.clip(0.3 * gain * light * (0.5, 1, 0.7), 0, 1)))
    tifffile.imwrite(path, counts, photometric="rgb", extratags=tags, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["PhotometricInterpretation"].overwrite(34892)


def rows_of(path="s.csv"):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def spectra_in(path="s.csv"):
    return np.array([[row[str(nm)] for nm in BANDS] for row in rows_of(path)], float)


def mrae(found, truth):
    return 100 * np.mean(np.abs(found - truth) / truth)


def assert_same_cube(first, second):
    first, second = sj.read_cube(first), sj.read_cube(second)
    np.testing.assert_array_equal(first.data, second.data)
    assert (first.notes, first.quantity) == (second.notes, second.quantity)


@pytest.fixture(scope="module")
def model():
    return sj.load_model()


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, model):
    """A folder with three photos, a board, their calibration and a table of points."""
    folder = tmp_path_factory.mktemp("series")
    (folder / "photos").mkdir()
    for seed, name in enumerate(PHOTOS):
        write_rendered(folder / name, vignetted(scene(seed, chart=seed == 0)), minute=seed)
    write_rendered(folder / "board.jpg", vignetted(board(0.8)))
    options = {"chart": CORNERS, "flat": folder / "board.jpg"}
    calibration = sj.calibrate_photo(folder / PHOTOS[0], model, **options)
    sj.write_calibration(folder / "rig.json", calibration)
    rows = [f"{name},{x},{y},15" for name, (x, y) in zip(NAMES, POINTS, strict=True)]
    (folder / "points.csv").write_text("\n".join(["name,x,y,size", *rows]))
    return folder


@pytest.fixture(autouse=True)
def _folder(prepared, tmp_path, monkeypatch):
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_one_calibration_is_as_good_as_an_even_light_and_a_chart_in_every_photo(sissr, model):
    truth, ideal = np.concatenate([surfaces(seed) for seed in range(3)]), []
    write_rendered("ideal.jpg", scene())
    even = sj.calibrate_photo("ideal.jpg", model, chart=CORNERS)  # Every photo would give this.
    for seed in range(3):
        write_rendered("ideal.jpg", scene(seed))
        ideal.append(sj.extract_photos("ideal.jpg", points="points.csv", calibration=even).mean)
    assert sissr("extract", "photos", *MEASURE)[::2] == (0, "")
    assert mrae(spectra_in(), truth) < mrae(np.concatenate(ideal), truth) + 1.5 < 12

    rows = rows_of()
    assert list(rows[0])[:5] == ["photo", "time", "region", "pixels", "400"]
    assert [(row["photo"], row["time"]) for row in rows[::6]] == [
        (name, f"2024-05-01 14:0{minute}:00") for minute, name in enumerate(PHOTOS)
    ]
    assert [row["region"] for row in rows] == NAMES * 3


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("jpg", []),
        ("jpg", [BY_CHART, "--flat=flat.jpg", "--light=lamp.csv", "--chart-reference=after2014"]),
        ("png", ["--white=240,60,9,0.25", "--flat=flat.png", "--linear"]),
        ("dng", ["--camera=nikon5100", "--light=A", "--flat=flat.dng"]),
        ("npy", ["--camera=nikon5100", "--unbalanced"]),
    ],
)
def test_a_saved_calibration_gives_exactly_what_its_options_give(sissr, suffix, options):
    write = {"dng": write_raw, "npy": np.save}.get(suffix, write_rendered)
    write(f"a.{suffix}", vignetted(scene()))
    write(f"flat.{suffix}", vignetted(board()))
    Path("lamp.csv").write_text("380,1\n550,2\n780,3")
    command = "reconstruct", f"a.{suffix}", "-o"
    assert sissr(*command, "first.npz", *options, "--save-calibration=new.json")[0] == 0
    for needed_once in ("lamp.csv", f"flat.{suffix}"):
        Path(needed_once).unlink()
    assert sissr(*command, "again.npz", "--calibration=new.json")[::2] == (0, "")
    assert_same_cube("first.npz", "again.npz")
    sj.write_calibration("copy.json", sj.read_calibration("new.json"))
    assert Path("copy.json").read_text() == Path("new.json").read_text()


def test_a_simulated_image_keeps_its_camera_and_refuses_another(sissr, refusal):
    sj.write_cube("truth.npz", sj.Cube(np.tile(surfaces(0), (5, 1, 1)), BANDS, "reflectance"))
    sissr("simulate", "truth.npz", "-o", "a.tif", "--camera=nikon5100", "--no-balance")
    sissr("simulate", "truth.npz", "-o", "b.tif", "--camera=cie1964")
    assert sissr("reconstruct", "a.tif", "-o", "first.npz", "--save-calibration=new.json")[0] == 0
    assert sissr("reconstruct", "a.tif", "-o", "again.npz", "--calibration=new.json")[0] == 0
    assert_same_cube("first.npz", "again.npz")
    assert "camera" in refusal("reconstruct", "b.tif", "-o", "b.npz", "--calibration=new.json")


@pytest.mark.parametrize("scale", [1, 3], ids=["by the network", "by the lookup table"])
def test_extract_equals_reconstruct_and_extract(sissr, scale):
    def enlarged(image):
        return vignetted(image.repeat(scale, axis=0).repeat(scale, axis=1)).astype("f4")

    image = enlarged(scene())
    image[:9, :9], image[10:12, :9] = (0.6, -0.02, 0.01), np.nan  # No table covers that red.
    Path("large").mkdir()
    np.save("large/a.npy", image)
    np.save("large/b.npy", 0.5 * image[::-1])
    np.save("flat.npy", enlarged(board()))
    mask = np.random.default_rng(0).integers(2, 6, image.shape[:2]) * (image[..., 0] > 0.2)
    mask[:9, :9], mask[10:12, :9] = 1, 6
    np.save("large/mask.npy", mask)
    white = 240 * scale, 60 * scale, 9, 0.25
    sj.write_calibration(
        "new.json", sj.calibrate_photo("large/a.npy", white=white, flat="flat.npy")
    )
    where = "--mask=large/mask.npy", "--spread", "--delta-e", "-o"
    assert sissr("extract", "large", "--calibration=new.json", *where, "direct.csv")[0] == 0
    photos = "large/a.npy", "large/b.npy"
    assert (
        sissr("reconstruct", *photos, "-o", "cubes", "--calibration=new.json", "--interval")[0] == 0
    )
    assert sissr("extract", "cubes", *where, "by_cubes.csv")[0] == 0
    direct = np.float64([list(row.values())[2:] for row in rows_of("direct.csv")])
    by_cubes = np.float64([list(row.values())[1:] for row in rows_of("by_cubes.csv")])
    assert direct.shape == (12, 68) and np.isnan(direct[5, 2:]).all()
    np.testing.assert_allclose(direct, by_cubes, rtol=1e-4, atol=1e-5)


def test_only_the_regions_of_a_large_photo_are_computed(monkeypatch):
    sizes, lookup = [], sj.models.lut.Lut.__call__
    monkeypatch.setattr(
        "sissr_jax.models.lut.Lut.__call__", lambda lut, x: sizes.append(len(x)) or lookup(lut, x)
    )
    Image.new("RGB", (1000, 800), "tan").save("large.png")
    sj.extract_photos(["large.png"] * 2, points=POINTS, size=3)
    assert sizes == [54, 54]


def test_the_colour_difference_is_from_the_first_photo(sissr):
    assert sissr("extract", "photos", *MEASURE, "--delta-e")[0] == 0
    lab = np.float64([[row[name] for name in ("L*", "a*", "b*")] for row in rows_of()])
    expected = colour.delta_E(np.tile(lab[:6], (3, 1)), lab, "CIE 2000")
    assert expected[6:].min() > 1
    np.testing.assert_allclose([float(row["dE00"]) for row in rows_of()], expected, atol=1e-3)


def test_raw_files_are_scaled_to_the_first_exposure_and_keep_its_white_balance(sissr):
    changes = [{}, {"seconds": 50}, {"iso": 200}, {"f_number": 16}, {"neutral": (9, 10, 3)}]
    changes += [{"orientation": code} for code in range(2, 9)]
    Path("raw").mkdir()
    for number, change in enumerate(changes):
        write_raw(f"raw/{number}.dng", scene(), **change)
    sj.write_calibration("rig.json", sj.calibrate_photo("raw/0.dng"), force=True)
    status, _, err = sissr("extract", "raw", *MEASURE)
    assert status == 0 and err.count("is turned") == 7 and "10 of 12 photos are done" in err
    first, *others = spectra_in().reshape(len(changes), 6, 31)
    np.testing.assert_allclose(others, [first] * len(others), rtol=5e-3)


def test_a_linear_image_is_scaled_too():
    for name, seconds in {"a.png": 0.02, "b.png": 0.005}.items():
        image = Image.new("RGB", (8, 6), (round(seconds * 1e4),) * 3)
        image.save(name, exif=exif(seconds).tobytes())
    photo = sj.calibrate_photo("a.png", linear=True).read_photo("b.png")
    np.testing.assert_allclose(photo.rgb, 200 / 255, rtol=1e-6)
    assert "multiplied by 4" in photo.decoding


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
def test_the_exif_of_each_format_is_read(suffix):
    Image.new("RGB", (8, 6)).save(f"a.{suffix}", exif=exif(0.5, 5.6, 400, orientation=6).tobytes())
    capture = read_stored(Path(f"a.{suffix}")).capture
    assert capture == ("Acme One", (0.5, 5.6, 400), 6, "2024-05-01 14:00:00")


def test_a_photo_with_unreadable_exif_is_still_read():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    content = exif(orientation=6).tobytes()
    for end in range(6, len(content), 5):
        Image.new("RGB", (8, 6), "tan").save("a.jpg", exif=content[:end], icc_profile=profile)
        assert sj.read_photo("a.jpg").rgb.size == 8 * 6 * 3


@given(st.tuples(*[st.none() | st.floats(1e-3, 1e3)] * 6))
def test_exposure_ratios_are_reciprocal(settings):
    first, second = Exposure(*settings[:3]), Exposure(*settings[3:])
    assert first.relative_to(second) * second.relative_to(first) == pytest.approx(1)


def test_a_bad_photo_stops_no_other(sissr):
    light = vignetted(scene(1, chart=False))
    write_rendered("photos/e1.jpg", light, seconds=0.02)
    write_rendered("photos/e2.jpg", light, model="Two")
    write_rendered("photos/e3.jpg", light[:, :-2])
    write_raw("photos/e4.dng", light)
    Path("photos/e5.jpg").write_bytes(Path(PHOTOS[1]).read_bytes()[:2000])
    write_rendered("photos/ok1.jpg", light, seconds=0.005, iso=200)
    write_rendered("photos/ok2.jpg", light, seconds=None, iso=0)
    write_rendered("photos/ok3.jpg", light, orientation=8)
    reasons = "e1.jpg has another exposure", "Acme Two", "318x240", "a raw image", "e5.jpg is trunc"
    for command in (("extract", *MEASURE), ("reconstruct", "--calibration=rig.json", "-o=cubes")):
        status, _, err = sissr(*command, "photos")
        assert status == 1 and all(reason in err for reason in reasons) and "5 of 11" in err
        assert "ok2.jpg records f/8," in err and "ok3.jpg is turned" in err
    spectra = spectra_in().reshape(6, 6, 31)
    np.testing.assert_array_equal(spectra[3:], [spectra[1]] * 3)
    assert len(list(Path("cubes").glob("*.hdr"))) == 6

    status, _, err = sissr("extract", "photos/e1.jpg", "photos/e2.jpg", *MEASURE[:-1], "-o=t.csv")
    assert status == 1 and "No photo was measured" in err and not Path("t.csv").exists()


def test_a_folder_holds_more_than_its_photos(sissr, refusal):
    command = "reconstruct", PHOTOS[0], "--calibration=rig.json", "--interval", "-o"
    for name in ("first.tif", "first.hdr", "first.npy"):
        assert sissr(*command, f"photos/{name}")[0] == 0
    for name in ("._day1.jpg", "day1.jpg.xmp", "Thumbs.db", "notes.txt", "clip.mov"):
        Path("photos", name).write_text("Not a photo")
    shutil.copytree("photos", "photos/rejected")
    tifffile.imwrite("photos/scan.TIF", rendered(scene()), photometric="rgb")
    assert sissr("extract", "photos", *MEASURE)[0] == 0
    assert [row["photo"] for row in rows_of()[::6]] == [*PHOTOS, "photos/scan.TIF"]
    assert "one kind" in refusal("extract", "photos", "--points=points.csv", "-o=t.csv")

    Path("empty").mkdir()
    assert "no photos" in refusal("reconstruct", "empty", "-o=cubes")
    shutil.copy(PHOTOS[0], "photos/DAY1.png")
    assert "2 photos" in refusal("reconstruct", "photos", "-o=cubes")


def test_photos_need_no_calibration_and_a_folder_of_bands_is_still_a_cube(sissr):
    where = "--points=points.csv", "--force", "-o=s.csv"
    status, _, err = sissr("extract", "photos", *where)
    assert status == 0 and "relative" in err
    direct = spectra_in()
    assert sissr("reconstruct", "photos", "-o=cubes", "--format=bands")[0] == 0
    assert sissr("extract", "cubes", *where)[0] == 0
    np.testing.assert_array_equal(spectra_in(), direct)
    Path("cubes/day1/cube.json").unlink()
    assert sissr("extract", "cubes/day1", *where)[0] == 0
    np.testing.assert_array_equal(spectra_in(), direct[:6])


def test_the_board_and_the_raw_twins_of_a_memory_card_are_skipped(sissr):
    shutil.copy("board.jpg", "photos/0001.jpg")
    write_raw("photos/day1.DNG", scene())
    status, _, err = sissr("extract", "photos", *MEASURE, "--delta-e")
    assert status == 0 and [row["photo"] for row in rows_of()[::6]] == PHOTOS
    assert "0001.jpg is the calibration's board" in err and f"are from {PHOTOS[0]}" in err
    assert sissr("reconstruct", "photos", "--calibration=rig.json", "-o=cubes")[0] == 0
    assert len(list(Path("cubes").glob("*.hdr"))) == 3
    assert sissr("extract", "board.jpg", *MEASURE, "--force")[0] == 0


def test_what_may_move_the_regions_gives_a_warning(sissr):
    write_rendered("photos/turned.jpg", scene(), orientation=3)
    Path("points.csv").write_text("Photo,name,x,y\nday1.jpg,a,20,20\nday2.JPG,b,160,20")
    status, _, err = sissr("extract", "photos", "--points=points.csv", "-o=s.csv")
    assert status == 0 and "turned.jpg is turned unlike" in err and "'Photo' is ignored" in err


@pytest.mark.slow
def test_an_overexposed_chart_is_called_so(refusal):
    with np.printoptions():
        pytest.importorskip("colour_checker_detection", exc_type=ImportError)
    write_rendered("bright.jpg", 5 * scene())
    assert "are clipped" in refusal("reconstruct", "bright.jpg", "-o=a.npz", "--chart=auto")


def test_names_stay_text_and_clipping_is_reported(sissr):
    write_rendered("=1+1.jpg", 9 * scene())
    status, _, err = sissr("extract", "=1+1.jpg", *MEASURE)
    assert status == 0 and "clipped, in 'a', 'b'" in err and rows_of()[0]["photo"] == "'=1+1.jpg"


def test_the_fit_can_be_checked(sissr, refusal):
    light = scene()
    light[70:90, 64:84] *= 0.25
    light[142:162, 40:60] = 50
    write_rendered("photos/chart.jpg", light)
    command = "reconstruct", "photos/chart.jpg", BY_CHART
    Path("photos/a_patches.png").write_text("Mine")
    assert "--force" in refusal(*command, "-o=photos/a.npz")
    status, out, _ = sissr(*command, "-o=photos/a.npz", "--save-calibration=new.json", "--force")
    assert status == 0 and "photos/a_patches.png" in out
    stored = json.loads(Path("new.json").read_text())["chart"]
    assert stored["far_off"] == ["light skin"] and len(stored["errors"]) == 23
    error = f"{stored['mrae']:.1%}"
    assert error in out and error in sj.read_cube("photos/a.npz").notes["chart_error"]

    picture = np.asarray(Image.open("photos/a_patches.png"))
    zoom, corner = picture.shape[1] / 216, CORNERS[0] - 48.5
    for patches, ink in {(1,): (255, 165, 0), (18,): (255, 0, 0), (0, 23): (0, 255, 0)}.items():
        marked = np.argwhere((picture == ink).all(axis=-1))[:, ::-1] / zoom + corner
        centre = (marked.min(axis=0) + marked.max(axis=0)) / 2
        np.testing.assert_allclose(centre, PATCHES[list(patches)].mean(axis=0), atol=1)
    assert sissr("extract", "photos", *MEASURE)[0] == 0 and len(rows_of()) == 4 * 6


def test_options_that_conflict_or_would_lose_a_file_are_refused(refusal, trained):
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    batch = "reconstruct", "photos", "-o=cubes"
    for option in ("--light=A", "--chart=auto", "--flat=board.jpg", "--no-linear", "--unbalanced"):
        assert option.partition("=")[0] in refusal(*batch, "--calibration=rig.json", option)
    assert "one photo" in refusal(*batch, "--save-calibration=new.json")
    assert "--model" in refusal(*batch, "--calibration=rig.json", "--model", trained)
    one = "reconstruct", PHOTOS[0], "-o=a.npz"
    assert "--force" in refusal(*one, "--save-calibration=rig.json")
    assert "JSON" in refusal(*one, "--save-calibration=board.jpg", "--force")
    assert "--save" in refusal(*one, "--save-calibration=new.json", "--calibration=rig.json")
    assert "only for --lab" in refusal("extract", "photos", *MEASURE, "--light=A")
    assert "one photo of a blank" in refusal(*one, "--flat=photos")
    assert "for cubes" in refusal("extract", "photos", *MEASURE, "--band-axis=0")
    assert "nonesuch" in refusal("extract", "photos", *MEASURE, "--lab", "--light=nonesuch")
    with pytest.raises(sj.InputError, match="outside"):
        sj.extract_photos("photos", points=[(320, 0)], calibration="rig.json")
    assert before == {path: path.read_bytes() for path in Path().rglob("*.*")}


def test_a_calibration_file_that_is_newer_or_damaged_is_refused(refusal):
    text = Path("rig.json").read_text()
    for content, cause in [
        (text.replace('"format_version": 1', '"format_version": 2'), "newer sissr"),
        (text[:900], "damaged"),
        (text.replace('"flare"', '"glare"'), "'flare'"),
        (re.sub(r'"powers": \[', '"powers": [1, ', text), "'knots'"),
        (re.sub(r'"top": [\d.]+', '"top": NaN', text), "'top'"),
        (text.replace('"rendered"', '"cooked"'), "'kind'"),
        ("[1, 2]", "not a calibration"),
        ("", "not a calibration"),
    ]:
        Path("rig.json").write_text(content)
        assert cause in refusal("extract", "photos", *MEASURE)
    Path("rig.json").write_text(text, "utf-16")
    assert sj.read_calibration("rig.json").frame.size == (240, 320)


@given(st.integers(0, 99), st.floats(0, 0.6), st.integers(60, 200), st.integers(60, 200))
def test_a_flat_field_follows_the_light_but_not_noise_or_specks(seed, loss, height, width):
    random = np.random.default_rng(seed)
    tilt = 1 + random.uniform(-0.2, 0.2, 3) * np.linspace(-1, 1, width)[:, None]
    light = vignetted(np.ones((height, width, 3)), loss) * tilt * random.uniform(0.1, 0.6, 3)
    photo = light * random.normal(1, 0.03, light.shape)
    photo[20:25, 30:35] = 0.02
    field = fit_field(photo, np.zeros((height, width), bool))
    errors = field_at(field, *np.ogrid[:height, :width], (height, width)) / light - 1
    assert errors.std() < 0.006 and np.abs(errors).max() < 0.06


def test_the_exposure_and_the_colour_of_a_board_do_not_matter():
    write_raw("a.dng", vignetted(board(0.5)))
    write_raw("flat.dng", vignetted(board()) * (1, 0.9, 0.6), seconds=30, neutral=(9, 10, 3))
    rgb = sj.calibrate_photo("a.dng", flat="flat.dng").read_photo("a.dng").rgb
    np.testing.assert_allclose(rgb, 0.15, rtol=0.005)


def test_an_unusable_board_is_refused(refusal):
    shadowed, with_card = board(), board()
    shadowed[:, 200:] *= 0.7
    with_card[60:160, 100:220] *= 0.6
    for light, cause in [
        (scene(), "not a blank board"),
        (shadowed, "not a blank board"),
        (with_card, "not a blank board"),
        (vignetted(board(5)), "clipped"),
        (board(-0.01), "black"),
        (board()[:200], "320x200"),
    ]:
        write_rendered("flat.jpg", light)
        said = refusal("reconstruct", PHOTOS[0], "-o=a.npz", "--flat=flat.jpg")
        assert "flat.jpg" in said and cause in said


@pytest.mark.parametrize("name", ["dng_gain_map.dng", "p3_turned_10_bits.avif", "raw_dim.dng"])
def test_some_pixels_develop_as_in_the_whole_photo(name):
    stored = read_stored(ROOT / "tests/cases/photos" / name)._replace(orientation=6)
    whole = develop(stored, LINEAR)
    y, x = np.indices(stored.size).reshape(2, -1)[:, ::-1]
    some = pixel_developer(stored, LINEAR)(y, x)
    np.testing.assert_array_equal(some.rgb[0], whole.rgb[y, x])
    assert some.clipped == whole.clipped


@pytest.mark.slow
def test_the_page_leads_from_a_folder_to_a_table(sissr, model):
    with np.printoptions():
        pytest.importorskip("colour_checker_detection", exc_type=ImportError)
    page = (ROOT / "docs/series.md").read_text("utf-8")
    blocks = {
        kind: re.findall(rf"```{kind}\n(.*?)```", page, re.S) for kind in ("sh", "csv", "python")
    }
    Path("rig.json").unlink()
    Path("samples.csv").write_text(*blocks["csv"])
    truth = surfaces(0)[[1, 4]]
    np.savetxt(
        "measured.csv", np.c_[BANDS, 100 * truth.T], "%g", ";", header="nm;leaf;petal", comments=""
    )
    outputs = {}
    for program, *words in map(shlex.split, "".join(blocks["sh"]).splitlines()):
        if program == "sissr":
            status, outputs[words[0]], err = sissr(*words)
            assert status == 0, err
    assert Path("first_patches.png").exists() and len(list(Path("cubes").glob("*.hdr"))) == 3
    assert_same_cube("first.hdr", "cubes/day1.hdr")
    spectra = spectra_in("spectra.csv")
    assert mrae(spectra[:2], model.reconstruct(to_rgb(truth))) < 5
    printed = re.search(r"day1.jpg +leaf +(\S+)", outputs["compare"])[1]
    assert float(printed) == pytest.approx(mrae(spectra[0], truth[0]), rel=1e-3)

    exec(*blocks["python"], names := {})
    np.testing.assert_allclose(names["table"].mean, spectra, atol=1e-6)
