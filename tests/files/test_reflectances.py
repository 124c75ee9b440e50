"""Tables of reflectances: percent or fractions, and other quantities beside them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sissr_jax as sj
from sissr_jax.files.tables import spectra
from sissr_jax.files.tables.spectra import read_reflectances, read_spectra
from sissr_jax.files.tables.spectra_sets import read_sets
from sissr_jax.optics.illuminants import load_light
from sissr_jax.physics.bands import VISIBLE

SPECTRA = np.round(np.outer([0.02, 0.2, 0.5, 0.7, 0.9], 0.8 + 0.2 * np.sin(VISIBLE / 40)), 4)


def write(folder, values, title="", label="{:g}", bands=VISIBLE):
    lines = [title, ",".join(["name", *map(label.format, bands)])]
    lines += [",".join([f"s{n}", *map(str, row)]) for n, row in enumerate(values)]
    (folder / "set.csv").write_text("\n".join(lines))
    return folder / "set.csv"


def changed(where, value):
    values = SPECTRA.copy()
    values[where] = value
    return values


@given(st.integers(0, 4), st.integers(0, 30), st.floats(3.01, 9), st.sampled_from([1, 100]))
def test_a_stray_cell_leaves_the_scale_alone(tmp_path_factory, row, band, stray, scale):
    folder, values = tmp_path_factory.mktemp("set"), changed((row, band), stray)
    np.testing.assert_allclose(read_sets(write(folder, scale * values))["set"], values, rtol=1e-6)
    fields = write(folder, scale * values, label="SPECTRAL_NM{:g}")
    np.testing.assert_allclose(read_spectra(fields).values, values)


def test_a_stray_cell_is_reported(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(spectra.logger, "handlers", [caplog.handler])
    read_sets(write(tmp_path, changed((2, 5), 3.2)))
    assert "'s2' has a reflectance of 3.2 at 450 nm" in caplog.text


def test_noise_outside_the_bands_does_not_count(tmp_path):
    bands, values = np.r_[VISIBLE, 1800:2000:5], np.c_[SPECTRA, np.full((5, 40), 80.0)]
    np.testing.assert_allclose(read_sets(write(tmp_path, values, bands=bands))["set"], SPECTRA)


@pytest.mark.parametrize(
    ("values", "title", "message"),
    [
        (changed(3, 70), "", "'s3' looks like percent, but 's0' like a fraction"),
        (changed(slice(3), 50), "", "ambiguous"),
        (SPECTRA + 1.5, "", "could be percent or fractions"),
        (SPECTRA, "Reflectance (%)", "look like fractions"),
        (changed((1, 0), 9999), "", "'s1' has a reflectance of 9999 at 400 nm"),
        (changed((1, 0), -1.23e34), "", "'s1' has a reflectance of -1.23e"),
        (10_000 * SPECTRA, "", "scale the table to fractions or percent"),
    ],
)
def test_an_ambiguous_scale_is_refused(tmp_path, values, title, message):
    with pytest.raises(sj.InputError, match=message):
        read_sets(write(tmp_path, values, title))


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("nm,%", "{},2.0", 0.02),
        ("nm,%R", "{},2.0", 0.02),
        ("nm;Reflectance [%]", "{};2,0", 0.02),
        ("Wavelength (nm) Reflectance (%)", "{} 2.0", 0.02),
        ("nm,R (%)", "{},2.0%", 0.02),
        ("Y Units: Reflectance (percent)\nNumber of X Values: 3", "{}\t2.0", 0.02),
        ("Wave;Sample;Dark;Reflectance\n[nm];[counts];[counts];[%]", "{};900;40;2.0", 0.02),
        ("nm,R", "{},99", 0.99),
        ("Humidity: 45 %\nnm,Spectralon 99%", "{},0.99", 0.99),
    ],
)
def test_the_reflectance_of_a_white_tile(sissr, tmp_path, monkeypatch, header, row, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tile.csv").write_text("\n".join([header, *map(row.format, (350, 550, 750))]))
    for name, level in (("scan.npz", 300), ("white.npz", 600)):
        sj.write_cube(name, sj.Cube(np.full((2, 2, 31), level), VISIBLE))
    options = "--white", "white.npz", "--white-reflectance", "tile.csv"
    assert sissr("convert", "scan.npz", "out.npz", *options)[0] == 0
    np.testing.assert_allclose(sj.read_cube("out.npz").data, expected / 2, rtol=1e-6)


def test_a_chart_headed_as_percent_gives_the_same_camera(sissr, camera, tmp_path):
    spectra = np.random.default_rng(0).random((12, 31))
    rgb, fitted = tmp_path / "rgb.csv", []
    np.savetxt(rgb, spectra @ camera.response, delimiter=",", header="R,G,B", comments="")
    for scale, title in ((1, ""), (100, "Reflectance in %")):
        chart, output = write(tmp_path, scale * spectra, title), tmp_path / f"{scale}.csv"
        assert sissr("fit-camera", "--chart", chart, rgb, "-o", output)[0] == 0
        fitted.append(np.loadtxt(output, delimiter=",", skiprows=1))
    np.testing.assert_allclose(*fitted, atol=1e-6)


def table(folder, header, row):
    (folder / "a.csv").write_text("\n".join([header, *(f"{nm},{row}" for nm in VISIBLE)]))
    return folder / "a.csv"


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("nm,leaf 1 mean,leaf 1 sd,leaf 2 mean,leaf 2 sd", "0.2,0.01,0.3,0.02", [0.2, 0.3]),
        ("nm,brick,brick_std", "0.2,0.01", [0.2]),
        ("nm,Reflectance,Uncertainty (k=2)", "0.48,0.005", [0.48]),
        ("Wvl,Rad. (Ref.),Rad. (Target),Reflect. %", "0.3,0.144,48", [0.48]),
        ("Wvl,Norm. DN (Ref.),Norm. DN (Target),Reflect. [1.0]", "300,144,0.48", [0.48]),
        ("nm,White std,radish,ABS plastic,Rad 3", "0.9,0.2,0.3,0.4", [0.9, 0.2, 0.3, 0.4]),
    ],
)
def test_only_the_reflectances_are_read(tmp_path, header, row, expected):
    spectra = read_reflectances(table(tmp_path, header, row), VISIBLE)
    np.testing.assert_allclose(spectra.values, np.outer(expected, np.ones(31)))


@pytest.mark.parametrize("heading", ["Abs", "Absorbance (AU)", "log(1/R)"])
def test_absorbance_is_refused(tmp_path, heading):
    with pytest.raises(sj.InputError, match="absorbance"):
        read_reflectances(table(tmp_path, f"nm,{heading}", "0.3"), VISIBLE)


@pytest.mark.parametrize(
    ("heading", "ratio"),
    [("Photon flux", 41 / 69), ("PFD (µmol/m2/s/nm)", 41 / 69), ("Irradiance (W/m2/nm)", 1)],
)
def test_a_photon_flux_becomes_power(tmp_path, heading, ratio):
    power = load_light(table(tmp_path, f"nm,{heading}", "2"), VISIBLE)
    assert power[-2] / power[1] == pytest.approx(ratio, rel=1e-3)
