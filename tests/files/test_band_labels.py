import numpy as np
import pytest

from sissr_jax.files.wavelengths import in_nm, labelled_wavelengths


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
