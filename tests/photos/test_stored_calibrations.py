"""Calibration files of every format version must open, and give the same spectra.

The files in tests/cases/calibrations are from simulated photos. Never write them anew.
"""

from pathlib import Path

import numpy as np
import pytest

import sissr_jax as sj

STORED = Path(__file__).parents[1] / "cases" / "calibrations"
POINTS = np.array([(20, 20), (160, 20), (300, 20), (20, 220), (300, 220), (240, 120)])


@pytest.mark.usefixtures("full_precision")
@pytest.mark.parametrize(("photo", "shrink"), [("chart_1.png", 1), ("white_1.dng", 10)])
def test_a_stored_calibration_gives_the_stored_spectra(photo, shrink):
    path = STORED / photo
    table = sj.extract_photos(path, points=POINTS // shrink, calibration=path.with_suffix(".json"))
    with np.load(STORED / "spectra.npz") as stored:
        np.testing.assert_allclose(table.mean, stored[path.stem], atol=1e-4)
