"""Training and scoring on tables of spectra."""

import json
import logging
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import sissr_jax as sj
from sissr_jax.config_files import parse_config
from sissr_jax.data.loading import open_dataset
from sissr_jax.data.surface_batches import SurfacePool, SurfaceSampler, training_illuminants
from sissr_jax.evaluation.scores import interval_scores
from sissr_jax.evaluation.scoring import EvalSetup
from sissr_jax.files.tables.spectra_sets import holds_tables, read_sets
from sissr_jax.methods import Surface
from sissr_jax.physics.bands import VISIBLE
from sissr_jax.training.validation import Validation, needed_widening

STORED = Path(__file__).parents[1] / "stored"


def write_table(path, count, seed=0, wavelengths=VISIBLE, scale=1):
    """Simulated surfaces, which all have a dip at 650 nm that the shipped model cannot expect."""
    slope, level = np.random.default_rng(seed).uniform(0.1, 0.4, (2, count, 1))
    dip = 1 - 0.6 * np.exp(-(((wavelengths - 650) / 25) ** 2))
    spectra = (level + slope * (wavelengths - 400) / 300) * dip
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.vstack([wavelengths, scale * spectra]), "%.6g", ",")
    return path


def surfaces_of(source, **settings):
    return open_dataset(parse_config(sj.load_config("photo", {"data.source": source} | settings)))


def validation_on(source, **settings):
    return Validation(EvalSetup.of(surfaces_of(source, **settings)), Surface())


def test_a_tuned_model_beats_the_shipped_one_and_keeps_its_credits(sissr, refusal, tmp_path):
    own, other = (write_table(tmp_path / f"{seed}.csv", 60, seed) for seed in (0, 1))
    run, file = tmp_path / "run", tmp_path / "own.npz"
    assert sissr("train", "--config=photo", f"--config.data.source={own}", "--workdir", run)[0] == 0
    assert sissr("export", run, "-o", file)[0] == 0
    tuned, shipped = sj.load_model(file), sj.load_model()
    last = sj.load_model(run, checkpoint="last")
    assert last.variables["calibration"] == tuned.variables["calibration"]
    assert tuned.consistent and tuned.notice == shipped.notice

    after, before = (sj.evaluate(model, source=other) for model in (tuned, shipped))
    assert after["mrae"] < before["mrae"] / 2 and after["width"] < before["width"]
    assert 0.8 < after["cover"] < 0.97
    held_out, surfaces = json.loads(sissr("evaluate", run, "--json")[1]), surfaces_of(own)
    assert held_out["spectra"] == {"0": 6}
    truth = surfaces.splits["test"]["own"]
    errors = np.abs(tuned.reconstruct(truth @ tuned.camera.response) / truth - 1)
    assert held_out["results"][0]["mrae"] == pytest.approx(100 * errors.mean(), rel=1e-4)
    assert sj.evaluate(file, source=own, split="validation").facts["spectra"] == {"0": 18}

    # Neither a rounded copy in percent on other bands nor the validation spectra give a test score.
    fine = np.arange(400.0, 701, 5)
    seen = np.concatenate([surfaces.splits["train"]["own"], surfaces.splits["validation"]["own"]])
    copy = np.vstack([fine, *(100 * np.interp(fine, VISIBLE, row) for row in seen)])
    np.savetxt(tmp_path / "copy.tsv", copy, "%.1f", "\t")
    assert "trained on all" in refusal("evaluate", file, "--source", tmp_path / "copy.tsv")
    assert "painted with spectra" in refusal("evaluate", file)
    assert "no images" in refusal("evaluate", file, "--source", other, "--stress")


@pytest.mark.parametrize(
    ("has_table", "scenes"), [(True, ["own"]), (False, ["cie13.3", "nist_cqs"])]
)
def test_a_sweep_on_tables_is_reported_as_evaluate_scores_it(sissr, tmp_path, has_table, scenes):
    source = [f"--config.data.source={write_table(tmp_path / 'own.csv', 60)}"] if has_table else []
    runs = tmp_path / "runs"
    status, _, err = sissr(
        "sweep", "--config=photo:budget=tiny", "--seeds=0,1", "--workdir", runs, *source
    )
    assert status == 0, err
    (row,) = sj.report(runs, measures="mrae,de00").rows
    expected = [sj.evaluate(run, measures="mrae,de00") for run in row.runs]
    assert (row.method, len(row.runs), expected[0].scenes) == ("surface", 2, scenes)
    for name in ("mrae", "de00"):
        mean = np.mean([scores[name] for scores in expected])
        assert row.scores[name].low < row.scores[name].mean == pytest.approx(mean, rel=1e-4)
    pictures = {path.stem for path in runs.glob("report/*.png")}
    assert pictures == {"gain", "seeds", "spectra_ideal"}
    _, *intervals = (runs / "report/intervals.csv").read_text("utf-8").splitlines()[1].split(",")
    means = [np.mean([scores[name] for scores in expected]) for name in ("cover", "width")]
    assert [*map(float, intervals)] == pytest.approx(means, abs=1e-3)


def test_a_stored_photo_run_shares_a_report_with_a_run_on_cubes(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "0.3.0/photo", tmp_path / "runs"))
    shutil.copytree(trained, "cubes")
    found = sj.report(".", split="validation")
    assert [row.method for row in found.rows] == ["ssr", "surface"] and not found.left_out
    assert found.rows[1].scores["mrae"].mean == pytest.approx(18.3374, rel=1e-3)  # As in 0.3.0.
    assert not any(row.best for row in found.rows)
    assert Path("report-validation/maps_ideal.png").exists()
    # That run held out no test spectra, so it gets no test score.
    assert "trained on all these spectra" in sj.report(".").left_out[Path("finished")]


@pytest.mark.slow
def test_a_library_trains_anew_and_goes_on_without_its_test_files(tmp_path):
    for seed, split in enumerate(("train", "validation")):
        write_table(tmp_path / f"reflectances/{split}/a.csv", 20, seed)
    (tmp_path / "reflectances/test").mkdir()
    (tmp_path / "reflectances/test/a.csv").write_bytes(b"\0damaged")
    for steps in (20, 30):
        config = sj.load_config(
            "photo:budget=tiny", {"data.source": tmp_path, "train.steps": steps}
        )
        assert not config.train.init_from
        sj.train(config, tmp_path / "run")
    assert sj.load_model(tmp_path / "run", checkpoint="last").step == 30
    with pytest.raises(sj.InputError, match="trained on all"):
        sj.evaluate(tmp_path / "run", source=tmp_path / "reflectances/train")


def test_percent_on_other_bands_reads_like_fractions(tmp_path):
    write_table(tmp_path / "plain.csv", 6)
    write_table(tmp_path / "fine.txt", 6, wavelengths=np.arange(405.0, 900, 10 / 3), scale=100)
    (tmp_path / "readme.txt").write_text("Measured on a Monday.")
    sets = read_sets(tmp_path)
    assert list(sets) == ["fine", "plain"] and holds_tables(tmp_path)
    np.testing.assert_allclose(sets["fine"], sets["plain"], atol=0.01)
    (tmp_path / "cube.hdr").touch()
    assert not holds_tables(tmp_path)


def test_the_held_out_part_does_not_depend_on_the_order_or_on_repeats(tmp_path):
    head, *rows = write_table(tmp_path / "a.csv", 20).read_text().splitlines()
    (tmp_path / "b.csv").write_text("\n".join([head, *rows[::-1], *rows]))
    first, second = (
        surfaces_of(tmp_path / name).splits["validation"]["own"] for name in ("a.csv", "b.csv")
    )
    assert len(first) == 4
    np.testing.assert_array_equal(np.unique(first, axis=0), np.unique(second, axis=0))


def test_mistakes_are_named(tmp_path):
    with pytest.raises(sj.InputError, match="covers only 450-700"):
        surfaces_of(write_table(tmp_path / "a.csv", 9, wavelengths=VISIBLE[5:]))
    with pytest.raises(sj.InputError, match="needs 5 or more"):
        surfaces_of(write_table(tmp_path / "a.csv", 3))
    with pytest.raises(sj.InputError, match=r"own\*2"):
        surfaces_of(write_table(tmp_path / "a.csv", 9), **{"data.weights": "own=2"}).probabilities()
    with pytest.raises(sj.InputError, match=r"'onw'.*own"):
        surfaces_of(tmp_path / "a.csv", **{"data.weights": "onw*4"})
    with pytest.raises(sj.InputError, match="only to tables"):
        sj.train("demo:data.weights=own*4", tmp_path / "run")
    with pytest.raises(sj.InputError, match="no file"):
        surfaces_of(tmp_path / "absent.csv")
    with pytest.raises(sj.InputError, match="learns from tables"):
        sj.train("photo:method=linear,train.init_from=", tmp_path / "run")


def test_a_batch_follows_the_odds_and_has_white_cameras(camera):
    spectra = np.float32([[1e-3] * 31, [0.5] * 31])
    curves, odds = camera.response.T[None], np.float32([0.25, 1])
    pool = SurfacePool(spectra, odds, curves, training_illuminants(), 3 * camera.response)
    batch = jax.jit(SurfaceSampler(1000))(jax.random.key(0), pool)
    assert np.mean(batch.spectra[:, 15] < 0.02) == pytest.approx(0.25, abs=0.05)
    np.testing.assert_allclose(batch.camera.response.sum(axis=1), 1, rtol=1e-5)
    seen = np.einsum("pb,pbc->pc", batch.spectra, batch.camera.response)
    np.testing.assert_allclose(batch.rgb, seen, rtol=1e-5)


def test_the_widening_of_normal_errors_is_their_quantile():
    truth, ones = np.exp(np.random.default_rng(0).normal(0, 0.1, (999, 31))), np.ones((999, 31))
    found = sj.Prediction(ones, ones * np.exp(-0.1), ones * np.exp(0.1))
    assert needed_widening({"a": truth}, {"a": found}) == pytest.approx(1.645, rel=0.02)
    assert interval_scores(truth, found, 0)["cover"] == pytest.approx(0.683, abs=0.01)


@pytest.mark.parametrize("count", [12, 30, 100])
def test_a_calibrated_interval_covers_90_percent_of_new_spectra(count):
    """The bands of a spectrum err together, so its 31 values are not 31 samples."""
    random, covers = np.random.default_rng(count), []
    for _ in range(60):
        errors = random.normal(0, 0.1, (count + 200, 1)) + random.normal(0, 0.02, (count + 200, 31))
        truth, ones = np.exp(errors[:count]), np.ones((count, 31))
        found = sj.Prediction(ones, ones * np.exp(-0.1), ones * np.exp(0.1))
        widening = needed_widening({"a": truth}, {"a": found})
        covers.append(np.mean(np.abs(errors[count:]) <= 0.1 * widening))
    assert 0.895 < np.mean(covers) < 0.91 + 1 / count


def test_too_few_spectra_keep_the_starting_calibration_or_are_refused(
    tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("sissr_jax"), "propagate", True)
    head, *rows = write_table(tmp_path / "a.csv", 5).read_text().splitlines()
    (tmp_path / "a.csv").write_text("\n".join([head, *rows * 20]))  # Repeats are no new samples.
    variables = sj.load_model().variables
    found = validation_on(tmp_path / "a.csv").calibrated(variables)
    assert found["calibration"] == variables["calibration"]
    assert "calibration is kept" in caplog.text
    with pytest.raises(sj.InputError, match="needs 12 validation spectra"):
        validation_on(tmp_path / "a.csv", **{"train.init_from": ""})


@pytest.mark.slow
@pytest.mark.parametrize("count", [5, 150])
def test_the_interval_of_a_tuned_model_covers_held_out_paints(shared, tmp_path, count):
    table = shared / "data/reflectances/test/artist_paints.csv"
    head, *rows = table.read_text("utf-8").splitlines()
    own = np.random.default_rng(0).choice(rows, count, replace=False)
    (tmp_path / "own.csv").write_text("\n".join([head, *own]), "utf-8")
    model = sj.train(sj.load_config("photo", {"data.source": tmp_path / "own.csv"}), tmp_path / "r")
    assert 0.82 < sj.evaluate(model, source=table)["cover"] < 0.96
