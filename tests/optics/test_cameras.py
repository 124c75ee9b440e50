import json
import logging
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import sissr_jax as sj
from sissr_jax.colour_tables import reflectances
from sissr_jax.optics import cameras
from sissr_jax.optics.cameras import NAMES, blind_ranges
from sissr_jax.physics.bands import VISIBLE
from sissr_jax.physics.calibration import Pair, fit_camera, fit_gains

CASES = Path(__file__).parents[1] / "cases/tables"
ROWS = [(400, 0.0, 0.1, 0.9), (500, 0.1, 0.8, 0.4), (600, 0.9, 0.3, 0.0), (700, 0.2, 0.0, 0.0)]


def table(rows=ROWS, header="nm,R,G,B\n", columns=(0, 1, 2, 3)):
    return header + "".join(",".join(str(row[i]) for i in columns) + "\n" for row in rows)


def load(tmp_path, text):
    (tmp_path / "camera.csv").write_text(text, encoding="utf-8")
    return sj.load_camera(tmp_path / "camera.csv", [400, 500, 600, 700], balance=False).response


@pytest.mark.parametrize(
    "text",
    [
        table(),
        table(header=""),
        table(ROWS[::-1]),
        table(header="B,G,R,nm\n", columns=(3, 2, 1, 0)),
        table(header="Wavelength (nm),Blue,Green,Red\n", columns=(0, 3, 2, 1)),
        table(header="Wavelength,B,G,R\nnm,a.u.,a.u.,a.u.\n", columns=(0, 3, 2, 1)),
        table(header="nm,R sd,G sd,B sd,R,G,B\n", columns=(0, 3, 1, 2, 1, 2, 3)),
        table(header="# nm,b,g,r\n", columns=(0, 3, 2, 1)),
        table(header="Wavelength[nm],R,G1,G2,B\n", columns=(0, 1, 2, 2, 3)),
        table(header="\ufeffMy camera\n\nnm,R,G,B\n").replace(",", ";").replace(".", ","),
        table().replace("\n", "\n\n"),
    ],
)
def test_curves_as_people_save_them(tmp_path, text):
    np.testing.assert_allclose(load(tmp_path, text), np.array(ROWS)[:, 1:], rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table(header="", columns=(0, 3, 2, 1)), "not in the order R, G, B"),
        (table(header="nm,R,G,B,R,G,B\n", columns=(0, 1, 2, 3, 1, 2, 3)), "several cameras"),
        (table(header="", columns=(0, 1, 2)), "has 2 curves"),
        (table().replace("500", "5oo"), "line 3: '5oo' is not a wavelength"),
    ],
)
def test_ambiguous_curves_are_refused(tmp_path, text, message):
    with pytest.raises(sj.InputError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize("name", ["NIR", "red edge", "G2", ""])
def test_a_fourth_channel_is_refused(refusal, tmp_path, name):
    rows = [(*row, extra) for row, extra in zip(ROWS, (0, 0, 0.1, 0.9), strict=True)]
    (tmp_path / "camera.csv").write_text(table(rows, f"nm,R,G,B,{name}\n", range(5)))
    sj.write_cube(tmp_path / "a.npz", sj.Cube(np.ones((2, 2, 31)), VISIBLE))
    options = "--camera", tmp_path / "camera.csv", "-o", tmp_path / "a.npy"
    assert "besides R, G and B" in refusal("simulate", tmp_path / "a.npz", *options)


def test_a_folder_or_an_empty_name_is_no_camera(tmp_path):
    for name, message in ((tmp_path, "is a folder"), ("", "name is empty"), ("srgb:", "is empty")):
        with pytest.raises(sj.InputError, match=message):
            sj.load_camera(name)


def test_dcamprof_may_have_comments_and_a_range_of_bands(tmp_path):
    _, red, green, blue = np.transpose(ROWS).tolist()
    content = {"camera_name": "a // b", "ssf_bands": [400, 700, 100]}
    content |= {"blue_ssf": blue, "green_ssf": green, "red_ssf": red}
    (tmp_path / "a.json").write_text(json.dumps(content).replace("{", '{ // a "note\n'))
    camera = sj.load_camera(tmp_path / "a.json", [400, 500, 600, 700], balance=False)
    np.testing.assert_allclose(camera.response, np.array(ROWS)[:, 1:], rtol=1e-6)


@pytest.mark.parametrize(
    "name", sorted(path.name for kind in ("camera", "table") for path in CASES.glob(f"{kind}_*"))
)
def test_curves_as_excel_and_instruments_save_them(name):
    expected = np.load(CASES / "expected.npz")[f"{Path(name).stem}/values"]
    response = sj.load_camera(CASES / name, balance=False).response
    np.testing.assert_allclose(response, expected, atol=1e-4)


@pytest.mark.parametrize("file", ["cgats_chart.txt", "chart_numbered_samples.csv"])
def test_a_fit_to_a_chart_as_instruments_save_it(sissr, tmp_path, file):
    name = Path(file).stem
    tables = CASES / file, CASES / f"{name}_rgb.csv"
    assert sissr("fit-camera", "--chart", *tables, "-o", tmp_path / "camera.csv")[0] == 0
    fitted = np.loadtxt(tmp_path / "camera.csv", delimiter=",", skiprows=1)
    case = np.load(CASES / "expected.npz")
    np.testing.assert_array_equal(fitted[:, 0], case[f"{name}/wavelengths"])
    rgb = case[f"{name}/spectra"] @ fitted[:, 1:]
    np.testing.assert_allclose(rgb, case[f"{name}/values"], atol=0.02)


def test_a_files_name_does_not_change_its_camera(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nm = np.arange(380, 781)
    rippled = np.exp(-(((nm[:, None] - [600, 540, 450]) / 50) ** 2)) * (2 + np.cos(nm))[:, None]
    for name in ("cam.csv", "srgb_cam.csv"):
        np.savetxt(name, np.c_[nm, rippled], delimiter=",")
    np.testing.assert_array_equal(
        sj.load_camera("srgb_cam.csv").response, sj.load_camera("cam.csv").response
    )


def test_every_real_camera_file(shared):
    paths = sorted((shared / "data/cameras").iterdir())
    assert len(paths) == 7
    for path in paths:
        response = sj.load_camera(path).response
        red, green, blue = VISIBLE[response.argmax(axis=0)]
        assert response.shape == (31, 3)
        assert 620 >= red > green > blue >= 440, path.name
        if path.stem == "cie_1964_w_gain":
            official = sj.load_camera(path, balance=False).response
            np.testing.assert_allclose(
                255 * sj.load_camera("cie1964").response, official, atol=1e-4
            )


@pytest.mark.parametrize("name", [*NAMES, "srgb:A", "srgb:FL11", "srgb:3200K"])
def test_a_colour_does_not_depend_on_the_grid(name):
    grids = np.arange(400, 701, 2), np.r_[400:500:3, 500:701:8][::-1]
    colours = [sj.project(grid / 700, sj.load_camera(name, grid).response) for grid in grids]
    np.testing.assert_allclose(*colours, rtol=0.01)
    np.testing.assert_allclose(sj.load_camera(name).response.sum(axis=0), 1, rtol=1e-5)


def test_srgb_is_white_under_d65_without_balance():
    response = sj.load_camera("srgb", np.arange(380, 781), balance=False).response
    np.testing.assert_allclose(response.sum(axis=0), 1, atol=2e-3)


def test_bands_that_a_camera_cannot_see_are_named():
    assert blind_ranges(sj.load_camera("cie1964", np.arange(400, 1001, 50))) == "750-1000 nm"
    with pytest.raises(sj.InputError, match="sees nothing of 900-1700 nm"):
        sj.load_camera("nikon5100", [900, 1300, 1700])


def test_a_python_caller_is_warned_of_blind_bands(caplog, monkeypatch):
    monkeypatch.setattr(cameras.logger, "handlers", [caplog.handler])
    for name in ("nikon5100", "srgb:A"):
        sj.load_camera(name)
        sj.load_camera(name, np.arange(400, 1001, 10.0), quiet=True)
    assert "cannot see" not in caplog.text
    sj.load_camera("nikon5100", np.arange(400, 1001, 10.0))
    assert caplog.records[-1].levelno == logging.WARNING
    assert "cannot see 710-1000 nm" in caplog.text


def test_a_fit_recovers_a_camera_from_noisy_colours():
    truth, spectra = sj.load_camera("nikon5100").response, reflectances()
    rgb = spectra @ truth * np.random.default_rng(0).normal(1, 0.01, (289, 3))
    camera, residual = fit_camera([Pair(spectra[::2], rgb[::2])], VISIBLE)
    assert camera.response.min() >= 0
    assert residual == pytest.approx(0.01, rel=0.25)
    assert np.linalg.norm(camera.response - truth) < 0.2 * np.linalg.norm(truth)
    assert sj.measures.mrae(spectra[1::2] @ truth, spectra[1::2] @ camera.response) < 1


def test_fits_with_unknown_gains(camera):
    parts = np.array_split(reflectances(), 3)
    pairs = [
        Pair(x, gain * x @ camera.response) for x, gain in zip(parts, (0.5, 1, 2), strict=True)
    ]
    assert fit_camera(pairs, VISIBLE).residual > 0.1
    assert fit_camera(pairs, VISIBLE, auto_exposed=True).residual < 0.005
    scaled = fit_gains([Pair(parts[0], parts[0] @ camera.response * [2, 3, 4])], camera).camera
    np.testing.assert_allclose(scaled.response, camera.response * [2, 3, 4], rtol=1e-5)


def test_fitted_curves_reproduce_the_image(sissr, refusal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grid = np.r_[400:500:8, 500:701:20]
    sj.write_cube("a.npz", sj.Cube(reflectances(grid).reshape(17, 17, -1), grid))
    assert sissr("simulate", "a.npz", "-o", "a.png", "--camera=sigma", "--white=2")[0] == 0
    assert imagecodecs.imread("a.png").dtype == np.uint16
    assert "residual 0." in sissr("fit-camera", "--pair", "a.npz", "a.png", "-o", "a.csv")[1]
    assert sissr("simulate", "a.npz", "-o", "b.npy", "--camera=a.csv", "--no-balance")[0] == 0
    np.testing.assert_allclose(np.load("b.npy"), imagecodecs.imread("a.png") / 65535, atol=2e-3)

    Image.new("RGB", (17, 17)).save("b.png")
    assert "--encoding" in refusal("fit-camera", "--pair", "a.npz", "b.png", "-o", "b.csv")


def test_a_fit_to_a_chart(sissr, refusal, camera, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spectra = reflectances()[::12]
    np.savetxt("chart.csv", np.c_[VISIBLE, spectra.T], delimiter=";")
    patches = np.c_[np.arange(75).reshape(25, 3), (spectra @ camera.response)[:, ::-1]]
    np.savetxt("rgb.csv", patches, delimiter=",", header="x,y,b*,B,G,R", comments="")
    assert sissr("fit-camera", "--chart", "chart.csv", "rgb.csv", "-o", "camera.csv")[0] == 0
    fitted = sj.load_camera("camera.csv", balance=False).response
    assert np.linalg.norm(fitted - camera.response) < 0.1 * np.linalg.norm(camera.response)
    assert "--force" in refusal("fit-camera", "--chart", "chart.csv", "rgb.csv", "-o", "camera.csv")


def test_simulate_keeps_linear_and_display_apart(sissr, refusal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("grey.npy", np.full((4, 6, 31), 0.2))
    for name, option, level in (("a.png", "--scenario=clean", 51), ("b.png", "--display", 124)):
        assert sissr("simulate", "grey.npy", "-o", name, option)[0] == 0
        np.testing.assert_array_equal(Image.open(name), np.full((4, 6, 3), level))

    sj.write_cube("counts.npz", sj.Cube(np.full((4, 6, 31), 3000), VISIBLE))
    assert "--white auto" in refusal("simulate", "counts.npz", "-o", "c.png")
    assert "white at 3000" in sissr("simulate", "counts.npz", "-o", "c.png", "--white=auto")[1]
