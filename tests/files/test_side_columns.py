"""Other quantities beside reflectances and illuminants."""

import numpy as np
import pytest

from sissr_jax import InputError
from sissr_jax.files.tables.spectra import read_reflectances
from sissr_jax.optics.illuminants import load_light
from sissr_jax.physics.bands import VISIBLE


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
    with pytest.raises(InputError, match="absorbance"):
        read_reflectances(table(tmp_path, f"nm,{heading}", "0.3"), VISIBLE)


@pytest.mark.parametrize(
    ("heading", "ratio"),
    [("Photon flux", 41 / 69), ("PFD (µmol/m2/s/nm)", 41 / 69), ("Irradiance (W/m2/nm)", 1)],
)
def test_a_photon_flux_becomes_power(tmp_path, heading, ratio):
    power = load_light(table(tmp_path, f"nm,{heading}", "2"), VISIBLE)
    assert power[-2] / power[1] == pytest.approx(ratio, rel=1e-3)
