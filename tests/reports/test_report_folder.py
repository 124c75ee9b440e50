"""What a report does to its folder, and with runs that it cannot score or write to."""

import errno
import logging
import os
import shutil
from pathlib import Path

import pytest

import sissr_jax
from sissr_jax.reports import plotting
from sissr_jax.runs.run import Run


@pytest.fixture(autouse=True)
def _quick_figures_and_visible_logs(monkeypatch):
    """Drawing takes most of a report's time. The command keeps its log from pytest."""
    monkeypatch.setattr(plotting, "save", lambda figure, path: path.write_bytes(b"figure"))
    monkeypatch.setattr(logging.getLogger("sissr_jax"), "propagate", True)
    monkeypatch.setattr(logging.getLogger("sissr_jax"), "handlers", [])


def warnings_of(caplog):
    return " ".join(r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING)


def test_a_second_report_removes_its_outdated_files_and_no_others(made_up, store, tmp_path, caplog):
    cells = [{}, {"method": "ssr"}, {"seed": 1}, {"scenario": "real"}]
    store(*(made_up(tmp_path / str(i), settings=cell) for i, cell in enumerate(cells)))
    folder = sissr_jax.report(tmp_path, baseline="ssr").page.parent
    before = {path.name for path in folder.iterdir()}
    for name in ("baseline.tex", "notes.csv"):
        (folder / name).write_text("mine")
    for name in "23":
        shutil.rmtree(tmp_path / name)
    sissr_jax.report(tmp_path)
    after = {path.name for path in folder.iterdir()}
    figures = {f"{x}.{y}" for x in ("seeds", "maps_real", "spectra_real") for y in ("png", "pdf")}
    assert before - after == {"baseline.csv", *figures}
    assert (folder / "baseline.tex").read_text() == (folder / "notes.csv").read_text() == "mine"
    assert "baseline.tex is out of date" in warnings_of(caplog)


def test_runs_that_cannot_be_scored_stop_no_others(made_up, store, tmp_path, caplog):
    store(made_up(tmp_path / "good"), made_up(tmp_path / "damaged"))
    (tmp_path / "damaged/run.json").write_text("{")
    made_up(tmp_path / "foreign", settings={"backbone": "my.py:Net"}).run.create()
    (tmp_path / "foreign/checkpoints/20").mkdir(parents=True)
    report = sissr_jax.report(tmp_path)
    assert [row.runs for row in report.rows] == [[tmp_path / "good"]]
    for text in (str(report), report.page.read_text("utf-8"), warnings_of(caplog)):
        assert "run.json is damaged" in text and "pass it as --backbone" in text
    with pytest.raises(sissr_jax.InputError, match="pass it as --backbone"):
        sissr_jax.report(tmp_path / "foreign")


def test_runs_from_unrecorded_weights_are_warned_of(made_up, store, tmp_path, caplog):
    for seed in (0, 1):
        store(made_up(tmp_path / str(seed), settings={"train.init_from": "/m.npz", "seed": seed}))
    assert len(sissr_jax.report(tmp_path).rows) == 2
    assert "not averaged" in warnings_of(caplog)


def test_a_read_only_run_is_reported_elsewhere(sissr, trained, tmp_path, monkeypatch):
    run = Run.open(shutil.copytree(trained, tmp_path / "run"))
    mkdir = Path.mkdir

    def refusing(path, *args, **options):  # File modes would not stop a test that runs as root.
        if run.folder in path.parents:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        mkdir(path, *args, **options)

    monkeypatch.setattr(Path, "mkdir", refusing)
    status, out, _ = sissr("report", run.folder, "-o", tmp_path / "elsewhere")
    assert status == 0 and "ssr" in out and (tmp_path / "elsewhere/report.html").exists()
    assert not (run.folder / "results").exists()
