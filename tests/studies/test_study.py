import json
from pathlib import Path

import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.colour_tables import reflectances
from sissr_jax.studies import similarity

PAPER = json.loads((Path(__file__).parents[1] / "vectors/paper_tables.json").read_text())["cells"]


def cells(sissr, *options):
    status, out, _ = sissr("study", "--json", *options)
    assert status == 0
    return {(c["table"], c["row"], c["column"]): c["value"] for c in json.loads(out)}


@pytest.mark.parametrize(("options", "field"), [(["--as-published"], "paper"), ([], "standard")])
def test_all_cells_of_the_munsell_tables(sissr, shared, options, field):
    found = cells(sissr, "--spectra", shared / "data/munsell_1269.csv", *options)
    assert len(PAPER) == 121
    for cell in PAPER:
        key = cell["table"], cell["row"], cell["column"]
        assert found[key] == pytest.approx(cell[field], abs=1e-3), key


def test_the_default_study_shows_the_asymmetry_and_both_blind_spots(sissr, tmp_path):
    found = cells(sissr, "-o", tmp_path)
    assert found["2b", "SAM", "APPSA"] == pytest.approx(1)
    assert found["ramp", "0.001", "MRAE"] == pytest.approx(1000 * found["ramp", "1", "MRAE"], 1e-4)
    assert found["ramp", "0.001", "RMSE"] == found["ramp", "1", "RMSE"]
    for estimate, blind, seeing in (("varying gain", "SAM", "dE00"), ("metamers", "dE00", "SAM")):
        assert found["blind_spots", blind, estimate] < 1e-3
        assert found["blind_spots", seeing, estimate] > 3
    assert len(list(tmp_path.glob("*.png"))) == 6
    assert len((tmp_path / "study.csv").read_text().splitlines()) == 1 + len(found)


def test_the_text_has_every_table(sissr):
    out = sissr("study")[1]
    assert out.startswith("289 spectra")
    assert out.count("Table ") == 4


def test_pca_leaves_the_variance_of_the_other_components():
    spectra = reflectances()
    rest = np.linalg.eigvalsh(np.cov(spectra.T, bias=True))[:-6].sum()
    assert np.sum(np.var(similarity.pca_reconstruction(spectra) - spectra, 0)) == pytest.approx(
        rest
    )


def test_unusable_spectra_are_refused():
    with pytest.raises(sj.InputError, match="percent"):
        similarity.pca_reconstruction(100 * reflectances())
    with pytest.raises(sj.InputError, match="no error to study"):
        similarity.pca_reconstruction(reflectances()[:7])
