"""Spectra that are recognised after rounding and resampling, and new ones that are not."""

import numpy as np
import pytest
from scipy.interpolate import interp1d

import sissr_jax as sj
from sissr_jax.colour_tables import reflectances
from sissr_jax.data.spectrum_fingerprints import are_recorded, extended
from sissr_jax.files.tables.spectra_sets import read_sets
from sissr_jax.physics.bands import VISIBLE

COPIES = {
    "three decimals": (VISIBLE, "linear", 1, "%.3f"),
    "whole percent": (VISIBLE, "linear", 100, "%.0f"),
    "5 nm": (np.arange(400, 701, 5), "linear", 1, "%.3f"),
    "1 nm in percent": (np.arange(400, 701), "cubic", 100, "%.2f"),
    "between the bands": (np.arange(405, 700, 10), "linear", 1, "%.4f"),
    "20 nm": (np.arange(400, 701, 20), "linear", 1, "%.4f"),
    "cut": (np.arange(420, 681, 10), "linear", 1, "%.4f"),
}


@pytest.fixture(scope="module", params=["cie224", "artist_paints"])
def halves(request):
    if request.param == "cie224":
        spectra = np.maximum(reflectances()[190:], 0)
    else:
        table = request.getfixturevalue("shared") / "data/reflectances/test/artist_paints.csv"
        (spectra,) = read_sets(table).values()
    return spectra[::2], spectra[1::2]


def saved_again(path, spectra, grid, kind, scale, number_format):
    rows = scale * interp1d(VISIBLE, spectra, kind)(grid)
    np.savetxt(path, rows, number_format, ",", header=",".join(map(str, grid)), comments="")
    return read_sets(path)[path.stem]


@pytest.mark.parametrize("kind", COPIES)
def test_a_copy_is_recognised_either_way_and_other_spectra_are_not(halves, tmp_path, kind):
    own, other = halves
    copy, new = (saved_again(tmp_path / "a.csv", half, *COPIES[kind]) for half in halves)
    record = extended("", {"train": {"a": own}})
    assert are_recorded(copy, record).all()
    assert are_recorded(own, extended("", {"train": {"a": copy}})).all()
    assert are_recorded(other, record).mean() < 0.02
    # Many paints differ by less than the rounding to whole percent.
    assert are_recorded(new, record).mean() < (0.15 if kind == "whole percent" else 0.02)


def test_a_few_rounded_rows_are_found_among_new_ones(halves):
    own, other = halves
    table = np.concatenate([own[:3].round(3), own[3:6].round(2), other])
    assert are_recorded(table, extended("", {"train": {"a": own}}))[:6].all()


def test_a_record_keeps_its_splits_apart_and_extends_the_shipped_one(halves):
    own, _ = halves
    record = extended(sj.load_model().provenance.spectra, {"validation": {"a": own}})
    assert are_recorded(0.5 * own, record, ["validation"]).all()
    assert not are_recorded(own, record, ["test"]).any()
    assert are_recorded(np.maximum(reflectances(), 0).astype("f4"), record).all()
