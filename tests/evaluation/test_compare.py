import csv
import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io

from sissr_jax.measures import MEASURES

CUBE = np.random.default_rng(0).uniform(0.1, 0.9, (8, 9, 31))


@pytest.fixture
def files(tmp_path):
    def save(reference, estimate):
        np.save(tmp_path / "reference.npy", reference)
        np.save(tmp_path / "estimate.npy", estimate)
        return tmp_path / "reference.npy", tmp_path / "estimate.npy"

    return save


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_json_has_all_fifteen(sissr, files):
    status, out, err = sissr("compare", *files(CUBE, 0.9 * CUBE), "--json")
    scores = strict_json(out)
    assert (status, list(scores)) == (0, list(MEASURES))
    assert scores["mrae"] == {"value": pytest.approx(10), "unit": "%"}
    assert [scores[name]["unit"] for name in ("sam", "appsa")] == ["degree", "radian"]
    assert "taken as 400-700 nm" in err


def test_golden_colour_differences_need_no_option(sissr, files, shared):
    arrays = np.load(shared / "reference/measures/golden.npz")
    golden = json.loads((shared / "reference/measures/golden.json").read_text())["standard"]
    scores = strict_json(
        sissr("compare", *files(arrays["reference"], arrays["estimate"]), "--json")[1]
    )
    for name in ("de76", "de94", "de00", "prolab"):
        assert scores[name]["value"] == pytest.approx(golden[f"{name}_2deg"]["value"], rel=1e-4)


def test_an_infinite_psnr_is_valid_json(sissr, files):
    scores = strict_json(sissr("compare", *files(CUBE, CUBE), "--json")[1])
    assert float(scores["psnr"]["value"]) == np.inf


def test_the_table_counts_what_is_left_out_and_the_details_are_written(sissr, files, tmp_path):
    reference = CUBE.copy()
    reference[0, :2] = 0
    status, out, _ = sissr("compare", *files(reference, 0.9 * CUBE), "-o", tmp_path / "out")
    lines = out.splitlines()
    assert (status, len(lines)) == (0, 16)
    assert lines[3].endswith("62 values")
    assert lines[8].startswith("angular")
    assert lines[8].endswith("2 pixels")
    with (tmp_path / "out/bands.csv").open() as file:
        bands = np.array(list(csv.reader(file))[1:], float)
    np.testing.assert_allclose(bands[:, :2], np.c_[400:701:10, [10] * 31], rtol=1e-5)
    assert np.isnan(np.load(tmp_path / "out/maps.npz")["sam"]).sum() == 2
    assert {path.name for path in tmp_path.glob("out/*.png")} == {"maps.png", "bands.png"}


def test_integer_cubes_with_a_peak(sissr, files):
    paths = files(*((65535 * cube).astype(np.uint16) for cube in (CUBE, 0.9 * CUBE)))
    assert "see --peak" in sissr("compare", *paths)[2]
    counts = strict_json(sissr("compare", *paths, "--peak=65535", "--json")[1])
    floats = strict_json(sissr("compare", *files(CUBE, 0.9 * CUBE), "--json")[1])
    for name in ("psnr", "mssim", "de00"):
        assert counts[name]["value"] == pytest.approx(floats[name]["value"], rel=1e-3)


def test_measures_that_cannot_be_taken_are_null_with_a_reason(sissr, files):
    paths = files(CUBE[:3, :, :28], 0.9 * CUBE[:3, :, :28])
    _, out, err = sissr("compare", *paths, "--json")
    missing = [name for name, score in strict_json(out).items() if score["value"] is None]
    assert missing == ["bpmrae", "mssim", "de76", "de94", "de00", "prolab"]
    assert "--wavelengths" in err
    assert strict_json(sissr("compare", *paths, "--json", "--wavelengths=450,650")[1])["de00"][
        "value"
    ]


@pytest.mark.parametrize(
    ("estimate", "message"),
    [(np.where(CUBE > 0.5, np.nan, CUBE), "NaN"), (CUBE[:1], "shape"), (CUBE[0], "holds no cube")],
)
def test_a_broken_estimate_is_refused(refusal, files, estimate, message):
    assert message in refusal("compare", *files(CUBE, estimate), "--wavelengths=400,700")


def test_different_bands_are_refused_unless_resampled(sissr, refusal, tmp_path):
    grid, wider = np.linspace(400, 700, 31), np.linspace(380, 740, 31)
    np.savez(tmp_path / "a.npz", cube=CUBE[..., :1] * grid / 700, wavelengths=grid)
    scipy.io.savemat(tmp_path / "b.mat", {"rad": CUBE[..., :1] * wider / 700, "bands": wider})
    paths = tmp_path / "a.npz", tmp_path / "b.mat"
    assert "--resample" in refusal("compare", *paths)
    assert strict_json(sissr("compare", *paths, "--resample", "--json")[1])["mrae"]["value"] < 1e-4
    np.save(tmp_path / "c.npy", CUBE[..., :1] * np.array([400, 550, 700]) / 700)
    options = "--resample", "--estimate-wavelengths=400,700", "--json"
    out = sissr("compare", paths[0], tmp_path / "c.npy", *options)[1]
    assert strict_json(out)["mrae"]["value"] < 1e-4
    assert "covers 400-700 nm" in refusal("compare", *paths[::-1], "--resample")


def test_the_scale_and_the_peak_are_named(sissr, files):
    paths = files(CUBE, CUBE + 0.02)
    _, out, err = sissr("compare", *paths, "--peak=2")
    assert "dB, peak 2" in out and "as stored in the files, with a PSNR peak of 2" in err
    psnr = strict_json(sissr("compare", *paths, "--peak=2", "--json")[1])["psnr"]
    assert psnr == {"value": pytest.approx(40, abs=1e-3), "unit": "dB", "peak": 2}


GRID, FINE = np.arange(400, 701, 10), np.arange(380, 731, 2)
OF_EXTRACT = "photo,time,region,pixels"


def ramp(level, grid=GRID):
    return level * grid / 700


def write_rows(path, heading, rows, grid=GRID):
    lines = [",".join([labels, *map(str, ramp(level, grid))]) for labels, level in rows]
    Path(path).write_text("\n".join([",".join([heading, *map(str, grid)]), *lines]))


@pytest.fixture
def scored(sissr, tmp_path, monkeypatch):
    """Writes two photos of two regions. Returns a function that gives each pair's MRAE."""
    monkeypatch.chdir(tmp_path)
    rows = [("in/a.jpg,,Leaf,9", 0.55), ("in/a.jpg,,'=1,9", 0.24)]
    rows += [("in/b.jpg,2024-05-01 14:00:00,Leaf,9", 0.35), ("in/b.jpg,,'=1,9", 0.2)]
    write_rows("spectra.csv", OF_EXTRACT, rows)

    def compare():
        status, _, err = sissr("compare", "measured.csv", "spectra.csv", "-o=out", "--force")
        assert status == 0, err
        rows = csv.DictReader(Path("out/scores.csv").read_text().splitlines())
        return {f"{x['source']} {x['name']}": round(float(x["MRAE (%)"]), 2) for x in rows}, err

    return compare


def test_a_spectrometers_columns_in_percent_are_paired_by_name(scored, sissr):
    columns = np.c_[FINE, ramp(20, FINE), ramp(90, FINE), ramp(50, FINE)]
    np.savetxt("measured.csv", columns, "%.6f", ";", header="nm;=1;tile;leaf", comments="")
    scores, err = scored()
    assert scores == {
        "in/a.jpg Leaf": 10,
        "in/a.jpg '=1": 20,
        "in/b.jpg Leaf": 30,
        "in/b.jpg '=1": 0,
    }
    assert "'tile'" in err and "31 bands on 400-700 nm" in err
    overall = strict_json(sissr("compare", "measured.csv", "spectra.csv", "--json")[1])
    assert overall["mrae"]["value"] == pytest.approx(15, abs=0.01)


def test_a_reference_may_name_the_photo_too_and_have_fewer_bands(scored):
    rows = [("B,leaf", 0.7), ("A,leaf", 0.5)]
    write_rows("measured.csv", "Photo,Sample", rows, np.arange(420, 741, 20))
    scores, err = scored()
    assert scores == {"in/a.jpg Leaf": 10, "in/b.jpg Leaf": 50}
    assert "left out (2)" in err and "15 bands on 420-700 nm" in err


def test_photos_of_one_sample_each_are_paired_by_their_names(scored):
    write_rows("spectra.csv", OF_EXTRACT, [("in/a.jpg,,1,9", 0.55), ("in/s1.5.jpg,,1,9", 0.24)])
    write_rows("measured.csv", "name", [("s1.5", 0.2), ("a.JPG", 0.5)])
    assert scored()[0] == {"in/a.jpg 1": 10, "in/s1.5.jpg 1": 20}


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("nm,Blu\u0308te,leaf", (0, 1, 2)),
        ("nm,blüte (%R),leaf [%]", (0, 1, 2)),
        ("Blüte,,Leaf,\nWavelength (nm),%R,Wavelength (nm),%R", (0, 1, 0, 2)),
    ],
    ids=["macOS", "units", "Cary"],
)
def test_names_are_paired_as_instruments_write_them(scored, header, columns):
    write_rows("spectra.csv", OF_EXTRACT, [("a.jpg,,Leaf,9", 0.55), ("a.jpg,,Blüte,9", 0.24)])
    values = np.c_[FINE, ramp(20, FINE), ramp(50, FINE)][:, columns]
    np.savetxt("measured.csv", values, "%.6f", ",", header=header, comments="", encoding="utf-8")
    assert scored()[0] == {"a.jpg Leaf": 10, "a.jpg Blüte": 20}


@pytest.mark.usefixtures("scored")
def test_a_single_spectrum_is_named_by_its_file(sissr):
    np.savetxt("leaf.txt", np.c_[FINE, ramp(0.5, FINE)])
    out = sissr("compare", "leaf.txt", "spectra.csv", "--json", "--measures=MRAE")[1]
    assert strict_json(out)["mrae"]["value"] == pytest.approx(20, abs=0.01)


@pytest.mark.usefixtures("scored")
def test_tables_that_cannot_be_paired_are_refused(refusal):
    tables = "compare", "measured.csv", "spectra.csv"
    write_rows("measured.csv", "name", [("stem", 0.5), ("root", 0.4)])
    assert "'stem', 'root'" in refusal(*tables)
    write_rows("measured.csv", "name", [("Leaf", 0.5), ("Leaf", 0.4)])
    assert "measured.csv has several" in refusal(*tables)
    write_rows("measured.csv", "name", [("Leaf", 0.5)], GRID + 400)
    assert "overlap" in refusal(*tables)
    write_rows("measured.csv", "name", [("Leaf", 0.5)])
    assert "reference table first" in refusal("compare", "spectra.csv", "measured.csv")
    assert "sissr extract" in refusal("compare", "measured.csv", "cube.hdr")
    write_rows("spectra.csv", OF_EXTRACT, [("a.jpg,,Leaf,9", 0.5), ("a.jpg,,Leaf,9", 0.4)])
    assert "spectra.csv has several" in refusal(*tables)
