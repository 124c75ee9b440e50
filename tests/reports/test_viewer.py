"""`sissr view`, in a headless browser."""

import csv

import colour
import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.reports import viewer

GRID = np.arange(400.0, 701.0, 10.0)
DATA = np.random.default_rng(0).uniform(0.1, 0.9, (12, 20, 31)).astype(np.float32)
MARKUP = "<img src=x onerror=alert(1)>&amp;{{7}}.npz"


@pytest.fixture
def view(sissr, open_page, tmp_path):
    def show(cube, *options, name="cube.npz"):
        sj.write_cube(tmp_path / name, cube)
        assert sissr("view", tmp_path / name, "-o", tmp_path / "page.html", *options)[0] == 0
        return open_page(tmp_path / "page.html")

    return show


def drag(page, *points):
    """Presses at the first (column, row) of the picture, and lets go at the last."""
    box = page.locator("#picture").bounding_box()
    scale = box["width"] / page.evaluate("document.getElementById('picture').width")
    for index, (column, row) in enumerate(points):
        page.mouse.move(box["x"] + scale * (column + 0.5), box["y"] + scale * (row + 0.5))
        if not index:
            page.mouse.down()
    page.mouse.up()


def saved(page):
    with page.expect_download() as download:
        page.click("#save")
    header, *rows = csv.reader(download.value.path().read_text().splitlines())
    return dict(
        zip(header, np.array([[x or "nan" for x in row] for row in rows], float).T, strict=True)
    )


def shown(page, column, row):
    script = f"[...picture.getContext('2d').getImageData({column}, {row}, 1, 1).data]"
    return np.array(page.evaluate(script)[:3]) / 255


def test_a_click_and_a_drag_give_the_right_spectra(view):
    page = view(sj.Cube(DATA, GRID), name=MARKUP)
    assert page.inner_text("h1") == MARKUP and page.title().startswith(MARKUP)
    drag(page, (17, 3))
    drag(page, (5, 9), (2, 4))
    columns = saved(page)
    np.testing.assert_array_equal(columns["wavelength_nm"], GRID)
    np.testing.assert_allclose(columns["x 17 y 3"], DATA[3, 17], rtol=1e-6)
    np.testing.assert_allclose(columns["x 2-5 y 4-9"], DATA[4:10, 2:6].mean((0, 1)), rtol=1e-5)

    first, _ = (path.get_attribute("d") for path in page.locator("#plot path").all())
    heights = [float(point.split()[1]) for point in first.split("h0")[:-1]]
    assert np.corrcoef(heights, DATA[3, 17])[0, 1] == pytest.approx(-1)
    page.click("#clear")
    assert page.locator("#plot path").count() == 0


def test_colours_under_each_light_and_one_band(view):
    page = view(sj.Cube(DATA, GRID, "reflectance"))
    for label, light in (("Daylight (D65)", "D65"), ("Tungsten (A)", "A")):
        page.select_option("#light", label=label)
        weights = (
            colour.MSDS_CMFS["cie_2_1931"][GRID] * colour.SDS_ILLUMINANTS[light][GRID][:, None]
        )
        expected = colour.XYZ_to_sRGB(DATA[3, 17] @ weights / weights[:, 1].sum())
        np.testing.assert_allclose(shown(page, 17, 3), expected.clip(0, 1), atol=0.005)
    page.locator("#band").fill("4")
    assert page.inner_text("#band-name") == "440 nm"
    np.testing.assert_allclose(shown(page, 17, 3), colour.cctf_encoding(DATA[3, 17, 4]), atol=0.005)


def test_the_error_map_and_the_reference(view, tmp_path):
    reference = DATA.copy()
    reference[:, 10:] /= 1.25
    sj.write_cube(tmp_path / "true.npz", sj.Cube(reference, GRID))
    page = view(sj.Cube(DATA, GRID), "--reference", tmp_path / "true.npz")
    page.select_option("#mode", "error")
    assert "25%" in page.inner_text("#scale")
    assert (shown(page, 2, 2).max(), shown(page, 15, 2).min()) == (0, 1)
    drag(page, (15, 2))
    np.testing.assert_allclose(saved(page)["x 15 y 2 reference"], reference[2, 15], rtol=1e-6)


def test_a_large_cube_with_gaps_and_no_wavelengths_is_reduced(view, monkeypatch):
    monkeypatch.setattr(viewer, "MAX_VALUES", 150)
    data = 4000 * DATA[..., :5]
    data[3, 18, 1] = data[..., 4] = np.nan
    page = view(sj.Cube(data))
    assert "3x3" in page.inner_text("body") and "False colour" in page.inner_text("#light")
    drag(page, (6, 1))
    expected = [*np.nanmean(data[3:6, 18:, :4], axis=(0, 1)), np.nan]
    np.testing.assert_allclose(saved(page)["x 18-19 y 3-5"], expected, rtol=1e-5)


def test_mistakes(refusal, tmp_path):
    for name, data in {"a.npz": DATA, "b.npz": DATA[1:]}.items():
        sj.write_cube(tmp_path / name, sj.Cube(data, GRID))
    command = ("view", tmp_path / "a.npz", "-o")
    assert ".html" in refusal(*command, tmp_path / "a.npz", "--force")
    assert "shape" in refusal(*command, tmp_path / "a.html", "--reference", tmp_path / "b.npz")
