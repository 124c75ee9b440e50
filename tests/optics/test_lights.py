import warnings
from pathlib import Path

import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax import colour_tables
from sissr_jax.colour_tables import reflectances
from sissr_jax.optics import illuminants
from sissr_jax.optics.illuminants import load_light
from sissr_jax.physics.bands import VISIBLE

with warnings.catch_warnings(action="ignore"), np.printoptions():
    import colour

OBSERVER = "CIE 1931 2 Degree Standard Observer"
GRIDS = {
    "10 nm": VISIBLE,
    "5 nm": np.arange(380, 781, 5),
    "7 nm": np.arange(400, 701, 7),
    "coarse": np.arange(400, 701, 50),
    "uneven": np.r_[400:500:3, 500:1001:35][::-1],
}


def difference(xyz, expected, white):
    return colour.delta_E(*(colour.XYZ_to_Lab(np.asarray(v), white) for v in (xyz, expected)))


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("light", ["FL2", "FL7", "FL11", "FL3.15", "HP1", "LED-RGB1", "D65", "A"])
def test_white_is_the_cies_on_any_grid(light, grid):
    white = colour.CCS_ILLUMINANTS[OBSERVER][light]
    found = sj.load_conditions(GRIDS[grid], light=light).xyz_weights.sum(axis=0)
    assert difference(found, colour.xy_to_XYZ(white), white) < (
        0.6 if light in ("D65", "A") else 0.25  # Those two are cut off at the ends of a fine grid.
    )


@pytest.mark.parametrize("light", ["FL2", "FL11"])
def test_colours_under_spikes_are_those_of_the_full_tables(light):
    shape, white = colour.SpectralShape(380, 780, 5), colour.CCS_ILLUMINANTS[OBSERVER][light]
    observer = colour.MSDS_CMFS[OBSERVER].copy().align(shape)
    expected = colour.msds_to_XYZ(
        reflectances(shape.wavelengths),
        observer,
        colour.SDS_ILLUMINANTS[light],
        method="Integration",
        shape=shape,
    )
    found = reflectances() @ sj.load_conditions(light=light).xyz_weights
    assert difference(found, expected / 100, white).mean() < 0.15
    srgb = sj.load_camera(f"srgb:{light}", balance=False).response.sum(axis=0)
    linear = colour.XYZ_to_sRGB(colour.xy_to_XYZ(white), apply_cctf_encoding=False)
    np.testing.assert_allclose(srgb, linear, atol=3e-3)


def test_every_light_on_offer_works_in_any_letter_case():
    with pytest.raises(sj.InputError, match="Unknown illuminant") as refusal:
        load_light("ISO 7589 Sensitometric Printer")
    assert str(refusal.value).count("Printer") == 1
    for name in colour_tables.illuminants().keys() - {"ISO 7589 Sensitometric Printer"}:
        assert load_light(name.swapcase()).mean() == pytest.approx(1)
        assert sj.load_conditions(light=name).xyz_weights[:, 1].sum() == pytest.approx(1)
    np.testing.assert_array_equal(load_light("f2"), load_light("FL2"))


@pytest.mark.parametrize(("kelvin", "name"), [(2856, "A"), ("6504K", "D65"), ("5003 k", "D50")])
def test_a_temperature_is_a_black_body_or_daylight(kelvin, name):
    np.testing.assert_allclose(load_light(kelvin), load_light(name), rtol=2e-3)


def test_lights_from_a_file(tmp_path):
    ramp = VISIBLE / VISIBLE.mean()
    np.savetxt(tmp_path / "one.txt", np.c_[VISIBLE, 80 * ramp / 2])
    np.testing.assert_allclose(load_light(tmp_path / "one.txt"), ramp)

    rows = {"name": VISIBLE, "flat": np.ones(31), "Lamp: warm": ramp}
    path = tmp_path / "two.csv"
    path.write_text("\n".join(",".join([name, *map(str, row)]) for name, row in rows.items()))
    for choice in ("lamp: warm", "2"):
        np.testing.assert_allclose(load_light(f"{path}:{choice}"), ramp)
    white = sj.load_conditions(light=f"{path}:flat").xyz_weights.sum(axis=0)
    np.testing.assert_allclose(white, 1, atol=1e-3)
    assert sj.load_camera(f"srgb:{path}:flat").response.shape == (31, 3)
    with pytest.raises(sj.InputError, match=r"has 2 spectra.*two\.csv:flat"):
        load_light(path)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("65", "1000 to 25000 K"),
        ("", "name is empty"),
        (".", "is a folder"),
        ("FL3.99", "Unknown illuminant"),
        ("none.csv", "no file none.csv"),
        ("short.csv", "covers only 500-600 nm"),
    ],
)
def test_a_light_that_cannot_be_had_is_named(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short.csv").write_text("500,1\n550,2\n600,1")
    with pytest.raises(sj.InputError, match=message):
        load_light(name)


def test_a_meter_that_saves_two_resolutions():
    path = Path(__file__).parents[1] / "cases/tables/light_sekonic.csv"
    np.testing.assert_allclose(load_light(path), load_light("3000K"), rtol=2e-3)


@pytest.mark.parametrize(
    "load",
    [
        load_light,
        lambda name: sj.load_conditions(light=name),
        lambda name: sj.load_camera(f"srgb:{name}"),
        lambda name: sj.load_camera(f"srgb:{name}", balance=False),
    ],
)
def test_a_python_caller_is_warned_of_an_extended_light(tmp_path, caplog, monkeypatch, load):
    monkeypatch.setattr(illuminants.logger, "handlers", [caplog.handler])
    (tmp_path / "lamp.csv").write_text("410,1\n550,2\n690,1")
    load("FL2")
    assert not caplog.records
    load(tmp_path / "lamp.csv")
    assert caplog.records[0].levelname == "WARNING" and "only 410-690 nm" in caplog.text
