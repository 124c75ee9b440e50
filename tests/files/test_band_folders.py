import numpy as np
import pytest
from PIL import Image

from sissr_jax import Cube, InputError, read_cube, write_cube
from sissr_jax.files.wavelengths import in_nm, labelled_wavelengths

DATA = np.random.default_rng(0).random((7, 9, 5), np.float32)
GRID = np.array([401.25, 450, 533.3, 600, 1010])
CUBE = Cube(DATA, GRID, "reflectance", 4095.0)


def test_force_never_deletes_a_folder_of_other_files(tmp_path):
    (tmp_path / "thesis.txt").write_text("")
    with pytest.raises(InputError, match="other files"):
        write_cube(tmp_path, CUBE, force=True)


def test_frame_numbers_are_no_wavelengths(tmp_path):
    for frame in range(412, 416):
        Image.new("L", (3, 2)).save(tmp_path / f"IMG_{frame:04}.png")
    assert read_cube(tmp_path).wavelengths is None


def test_a_folder_of_band_images(tmp_path):
    counts = (65535 * DATA).astype(np.uint16)
    for folder, numbers in {"numbered": range(8, 13), "named": (450, 500, 550, 900, 1000)}.items():
        (tmp_path / folder).mkdir()
        Image.new("RGB", (9, 7), "red").save(tmp_path / folder / "scene2_RGB.bmp")
        for band, number in enumerate(numbers):
            Image.fromarray(counts[..., band]).save(tmp_path / folder / f"scene2_{number}.PNG")
        cube = read_cube(tmp_path / folder)
        np.testing.assert_allclose(cube.data * cube.divisor, counts, rtol=1e-6)
    assert (cube.wavelengths.tolist(), cube.divisor) == ([450, 500, 550, 900, 1000], 65535)
    (tmp_path / "numbered/scene2_10.PNG").unlink()
    with pytest.raises(InputError, match="lacks the band after scene2_9"):
        read_cube(tmp_path / "numbered")


def folder(path, names):
    for value, name in enumerate(names.split("|")):
        Image.new("L", (8, 8), value).save(path / name)
    return path


@pytest.mark.parametrize(
    ("names", "wavelengths"),
    [
        ("b1_450nm.png|B2_550NM.PNG|b3_650 nm.tif|b4_1000nm.jpg", [450, 550, 650, 1000]),
        ("450nm_blue.png|550nm_green.png|650nm_red.png", [450, 550, 650]),
        ("a_0.45um_t20.png|a_0.55um_t10.png", [450, 550]),
        ("a_400nm.png|a_401nm.png|a_402nm.png", [400, 401, 402]),
        ("a_01_450.png|a_02_550.png|a_03_650.png", [450, 550, 650]),
        ("a_9.png|a_10.png|a_11.png", None),
        ("DSC_0412.png|DSC_0414.png|DSC_0416.png", None),
    ],
)
def test_names_give_the_order_and_the_wavelengths(tmp_path, names, wavelengths):
    cube = read_cube(folder(tmp_path, names))
    np.testing.assert_allclose(255 * cube.data[0, 0], range(names.count("|") + 1), atol=1e-4)
    np.testing.assert_array_equal(cube.wavelengths, wavelengths)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("a_1.png|a_2.png|a_2.tif", "same band"),
        ("a_1.png|a_2.png|a_02.png", "same band"),
        ("a_450nm.png|a_550nm.png|a_550nm (1).png", "same band"),
        ("a_450nm.png|a_550nm.png|a_650.png", "may be a band"),
        ("a_1.png|a_2.png|a_3_retake.png", "may be a band"),
    ],
)
def test_a_doubtful_band_is_refused(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        read_cube(folder(tmp_path, names))


def test_another_grey_image_is_named(sissr, tmp_path):
    assert "mask.png is ignored" in sissr("info", folder(tmp_path, "a_1.png|a_2.png|mask.png"))[2]


def test_our_own_folder_knows_its_last_band(tmp_path):
    write_cube(tmp_path / "a", Cube(DATA))
    (tmp_path / "a" / "band_0005.tif").unlink()
    with pytest.raises(InputError, match="5 bands"):
        read_cube(tmp_path / "a")


def test_a_gap_beside_known_wavelengths_is_named(sissr, tmp_path):
    names = "b1_400nm.png|b2_410nm.png|b3_420nm.png|b5_440nm.png"
    assert "b3_420nm.png, so a band may be missing" in sissr("info", folder(tmp_path, names))[2]


def test_31_unclear_numbers_are_not_taken_for_the_usual_bands(refusal, tmp_path):
    folder(tmp_path, "|".join(f"a_{number}.png" for number in range(900, 931)))
    assert "--wavelengths" in refusal("convert", tmp_path, tmp_path / "a.h5", "--resample=500,600")


def test_pgm_bands_are_divided_by_their_own_largest_value(tmp_path):
    for band in (1, 2):
        (tmp_path / f"a_{band}.pgm").write_bytes(b"P5 2 1 4095\n\x0f\xff\x00\x00")
    cube = read_cube(tmp_path)
    assert (cube.data[0, :, 1].tolist(), cube.divisor) == ([1, 0], 4095)


@pytest.mark.parametrize(
    "form",
    [
        "Band {n} ({nm}.0 Nanometers)",
        "{nm}",
        "B{n} - {nm} nm",
        "{um} µm",
        "{um}",
        "wavelength={nm}",
        "Resize (Band {n}:a_2020.img) ({nm}.0000)",
        "{low}-{high} nm",
        "laser 532nm, {nm}nm",
        "R{nm}",
        "c:{n}/3 - leaf_{nm}.tif",
    ],
)
def test_labels_with_wavelengths(form):
    grid = [450, 550, 1650]
    labels = [
        form.format(n=n, nm=nm, um=nm / 1000, low=nm - 20, high=nm + 20)
        for n, nm in enumerate(grid, 1)
    ]
    np.testing.assert_allclose(labelled_wavelengths(labels), grid)


@pytest.mark.parametrize(
    "labels",
    [
        "Band 1|Band 2",
        "3|5",
        "Band 201|Band 202",
        "red|nir",
        "ndvi 2001|ndvi 2002",
        "2001|2002",
        "450 nm|mask",
    ],
)
def test_labels_without(labels):
    assert labelled_wavelengths(labels.split("|")) is None


@pytest.mark.parametrize(
    ("value", "unit"),
    [(2e4, "cm^-1"), (2e4, "1/cm"), (599584.916, "GHz"), (5e3, "Å"), (5e-7, ""), (500, "Unknown")],
)
def test_units(value, unit):
    np.testing.assert_allclose(in_nm([value], unit), [500])


@pytest.mark.parametrize("unit", ["Index", "seconds", "milliseconds"])
def test_other_units_are_no_wavelengths(unit):
    assert in_nm([400, 500], unit) is None
