import csv
import json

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
