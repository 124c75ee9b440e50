"""Scores folders of predictions that were made elsewhere, in the same way as some runs."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sissr_jax.data.dataset import Scenes
from sissr_jax.data.surfaces import SURFACES
from sissr_jax.errors import InputError
from sissr_jax.evaluation.predictions import doubt_about_scale, find_files, open_predictions
from sissr_jax.evaluation.scoring import EvalSetup, Stored, Trial
from sissr_jax.physics.scenarios import MEASURED, PHOTO, SCENARIOS
from sissr_jax.runs.run import RECORD, Run
from sissr_jax.studies.analysis import analyse
from sissr_jax.studies.result_files import Origin, Result, score_name
from sissr_jax.studies.results import why_unscored
from sissr_jax.studies.trust import Trusted

logger = logging.getLogger(__name__)

Location = str | os.PathLike[str]
Folders = Mapping[str, Location | Sequence[Location]] | Sequence[str] | str
"""The folder or folders of each label, or texts of the form `LABEL=FOLDER`."""


class Benchmark(NamedTuple):
    """The scenes on which a run is scored, and how."""

    run: Run
    split: str
    setup: EvalSetup
    scenes: Scenes

    @property
    def key(self) -> tuple[object, ...]:
        """What is equal for benchmarks that give any predictions the same row."""
        config, scenes = self.run.config, self.scenes
        scale = config.data.white_percentile, f"{scenes.white(0):.4g}"
        rules = config.scenario, config.evaluate.protocol, config.evaluate.floor
        return scenes.digest, *scenes.names, *scale, *rules, *np.ravel(self.run.camera.wavelengths)


class Entry(NamedTuple):
    """A folder of predictions that has been checked against its benchmark."""

    label: str
    folder: Path
    benchmark: Benchmark
    stored: Stored

    def is_behind(self, result: Result) -> bool:
        """Returns whether a result was scored from this entry."""
        return self.folder == result.predictions and self.benchmark.run is result.run


def open_entries(given: Folders, workdir: Path, split: str, trusted: Trusted) -> list[Entry]:
    """Finds the benchmark of each folder among the runs in `workdir`, and checks its cubes."""
    named = list(_named_folders(given))
    runs = list(_finished_runs(workdir, split)) if named else []
    if named and not runs:
        raise InputError(
            f"Predictions are scored like the runs beside them, and {workdir} holds no finished "
            f"run with {split} cubes. Pass the workdir of a sweep or training on those scenes."
        )

    @functools.cache
    def benchmark_of(place: Path) -> Benchmark:
        run = Run.open(place)
        dataset = trusted.open_data(run)
        return Benchmark(run, split, EvalSetup.of(dataset), dataset.split(split))

    entries, first_with = list[Entry](), dict[tuple[object, ...], Benchmark]()
    for text, folder in named:
        label, chosen = _choose_runs(text, runs, workdir)
        benchmarks, errors = [], []
        for run in _with_distinct_data(chosen):
            try:
                benchmarks.append(benchmark_of(run.folder))
            except InputError as error:  # Another data set may be the one that is wanted.
                errors.append(error)
        if errors and not any(_scenes_found(folder, x) for x in benchmarks):
            raise errors[0]
        benchmark = _only_benchmark(label, folder, benchmarks, workdir)
        benchmark = first_with.setdefault(benchmark.key, benchmark)
        seeds = [x.folder for x in entries if x.label == label and x.benchmark is benchmark]
        if any(map(folder.samefile, seeds)):
            raise InputError(f"{folder} is given twice as {label}. Pass each seed's folder once.")
        bands = np.asarray(benchmark.run.camera.wavelengths)
        stored = open_predictions(folder, benchmark.scenes, bands)
        entries.append(Entry(label, folder, benchmark, stored))
    return entries


def score_entry(entry: Entry, measures: Sequence[str]) -> Result:
    """Returns the result of a folder. It is never stored, since the files may change."""
    run, split, setup, scenes = entry.benchmark
    brightness = np.empty(len(scenes))

    def note_brightness(trial: Trial) -> None:
        reference, estimate = np.abs(trial.cube), np.abs(trial.prediction.spectra)
        known = np.isfinite(reference)
        brightness[trial.scene] = np.sum(estimate, where=known) / np.sum(reference, where=known)

    analysis, _ = analyse(setup, entry.stored, {}, scenes, measures, note_brightness)
    analysis.scores.update({score_name(name): analysis.scores.pop(name) for name in measures})
    if doubt := doubt_about_scale(brightness, scenes):
        logger.warning(
            "Warning: the predictions in %s %s. They must be in the units of the scenes' source, "
            "as `sissr evaluate --save` writes them.",
            entry.folder,
            doubt,
        )
    origin = Origin.of(run, entry.label, split)
    return Result(run, origin, analysis, scenes.digest, scenes.names, predictions=entry.folder)


def _named_folders(given: Folders) -> Iterator[tuple[str, Path]]:
    if isinstance(given, Mapping):
        pairs = [
            (str(label), os.fspath(folder))
            for label, one in given.items()
            for folder in ([one] if isinstance(one, str | os.PathLike) else one)
        ]
    else:
        texts = [given] if isinstance(given, str | os.PathLike) else given
        pairs = [_label_and_folder(str(text)) for text in texts]
    for label, name in pairs:
        if not (label.strip() and label.isprintable() and name):
            raise InputError(
                f"--predictions takes LABEL=FOLDER, as in mine=outputs, but got {label!r} "
                f"as the label and {name!r} as the folder. Give a label of one line and a folder."
            )
        if not (folder := Path(name).expanduser()).is_dir():
            raise InputError(f"{folder} is not a folder. Pass the folder of {label}'s predictions.")
        yield label.strip(), folder


def _label_and_folder(text: str) -> tuple[str, str]:
    """Splits at the first = that is followed by a folder, since both parts may contain more."""
    pairs = [(text[:i], text[i + 1 :]) for i, letter in enumerate(text) if letter == "="]
    found = [pair for pair in pairs if Path(pair[1]).expanduser().is_dir()]
    return [*found, *pairs, (text, "")][0]


def _finished_runs(workdir: Path, split: str) -> Iterator[Run]:
    for record in sorted(workdir.glob(f"**/{RECORD}")):
        with contextlib.suppress(InputError, OSError):  # The report lists it as left out.
            run = Run.open(record.parent)
            if run.config.data.name != SURFACES and not why_unscored(run, split):
                yield run


def _choose_runs(text: str, runs: Sequence[Run], workdir: Path) -> tuple[str, Sequence[Run]]:
    """Reads `LABEL@SCENARIO` or `LABEL@RUN`. Any other @ is part of the label."""
    label, _, choice = text.rpartition("@")
    chosen = [
        run
        for run in runs
        if choice in (run.config.scenario, run.folder.resolve().name, _name_of(run, workdir))
    ]
    if label and not chosen and choice in (*SCENARIOS, PHOTO, MEASURED):
        scenarios = ", ".join(dict.fromkeys(run.config.scenario for run in runs))
        raise InputError(f"No run is in the scenario of {text}. Choose from: {scenarios}.")
    return (label, chosen) if label and chosen else (text, runs)


def _with_distinct_data(runs: Sequence[Run]) -> list[Run]:
    """Leaves out each run that is certainly scored like an earlier one, so its data stays shut."""
    first: dict[str, Run] = {}
    for run in runs:
        config, camera = run.config, [np.asarray(part).tolist() for part in run.camera]
        data = config.data, run.data_digest, run.provenance.scenes
        first.setdefault(
            repr((data, config.scenario, config.evaluate, camera, bool(run.several))), run
        )
    return list(first.values())


def _scenes_found(folder: Path, benchmark: Benchmark) -> float:
    """Returns the fraction of a benchmark's scenes that a folder has a cube for."""
    return float(np.mean([bool(x) for x in find_files(folder, benchmark.scenes.names).values()]))


def _only_benchmark(
    label: str, folder: Path, benchmarks: Sequence[Benchmark], workdir: Path
) -> Benchmark:
    """Returns the benchmark whose scenes a folder holds, or else the one it comes closest to."""
    found = [_scenes_found(folder, benchmark) for benchmark in benchmarks]
    if max(found) < 1:
        return benchmarks[found.index(max(found))]
    fitting: dict[tuple[object, ...], Benchmark] = {}
    for benchmark, part in zip(benchmarks, found, strict=True):
        if part == 1:
            fitting.setdefault(benchmark.key, benchmark)
    runs = [benchmark.run for benchmark in fitting.values()]
    if len(runs) > 1:
        choices = [run.config.scenario for run in runs]
        if len(set(choices)) < len(runs):
            choices = [_name_of(run, workdir) for run in runs]
        labels = " or ".join(f"{label}@{choice}" for choice in choices)
        raise InputError(
            f"The runs differ in scenario, data, scale or protocol, so say which of them {folder} "
            f"is to be scored like. Write its label as {labels}."
        )
    return next(iter(fitting.values()))


def _name_of(run: Run, workdir: Path) -> str:
    return run.folder.relative_to(workdir).as_posix()
