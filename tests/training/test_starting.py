"""Weights that were trained earlier: the function that they belong to, and their digest."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.runs.run import Run

EARLIER = Path(__file__).parents[1] / "stored" / "0.2.0"


def assert_gives_the_stored_spectra(model, name):
    with np.load(EARLIER / "spectra.npz") as file:
        np.testing.assert_allclose(model.reconstruct(file["rgb"]), file[name], atol=1e-5)


@pytest.mark.parametrize("source", ["finished", "models/sissr_plus.npz"])
def test_the_function_sissr_plus_means_the_one_that_the_weights_had(source):
    model = sj.load_model(EARLIER / source, method=sj.methods.sissr_plus)
    assert_gives_the_stored_spectra(model, Path(source).stem)


def test_fine_tuning_keeps_the_function_that_the_weights_had(tiny, tmp_path):
    start = EARLIER / "models/sissr_plus.npz"
    settings = {"train__init_from": start, "train__learning_rate": 1e-12, "train__steps": 1}
    for _ in ("start", "resume"):
        model = sj.train(tiny(method="sissr_plus", **settings), tmp_path)
        assert model.config.computed_as == "sissr_plus_even"
    rgb = np.random.default_rng(0).random((8, 8, 3))
    expected = sj.load_model(start)
    found = model.method.bind(expected.camera)(model.variables, rgb)
    np.testing.assert_allclose(found, expected.reconstruct(rgb), atol=1e-5)


def test_a_run_records_a_digest_of_the_weights_that_it_started_from(trained, tiny, tmp_path):
    def digest(start, name):
        sj.train(tiny(method="ssr", train__init_from=start, train__steps=1), tmp_path / name)
        return Run.open(tmp_path / name).provenance.init_digest

    sj.export_model(trained, file := tmp_path / "start.npz")
    assert Run.open(trained).provenance.init_digest == ""
    assert digest(trained, "of_run") == digest(file, "of_file") != ""
    sj.export_model(tmp_path / "of_run", file, force=True)
    assert digest(file, "of_other") != digest(file, "of_file")

    record = json.loads((tmp_path / "of_file/run.json").read_text())
    assert record["provenance"].keys() == {"code", "scenes", "spectra", "cameras", "notice"}
    shutil.rmtree(tmp_path / "of_file/checkpoints")
    with pytest.raises(sj.InputError, match="init_from has other weights"):
        digest(file, "of_file")
