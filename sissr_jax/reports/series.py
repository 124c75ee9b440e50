"""Groups results that differ only in their seed into series, and compares the series."""

import collections
import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sissr_jax import measures
from sissr_jax.backbones import BACKBONES
from sissr_jax.data.surfaces import SURFACES
from sissr_jax.evaluation.cases import GAINS
from sissr_jax.evaluation.scale import describe_scale
from sissr_jax.measures import PAPER_MEASURES
from sissr_jax.methods import CLASSICAL, WRAPPERS
from sissr_jax.physics.scenarios import MEASURED, PHOTO, SCENARIOS
from sissr_jax.registry import without_folders
from sissr_jax.reports.variants import settings_of, variants
from sissr_jax.studies.analysis import Analysis
from sissr_jax.studies.result_files import Result
from sissr_jax.studies.uncertainty import Estimate, gap

NO_NETWORK = "classical"
PREDICTIONS = "predictions"
OWN_RECIPE = "own recipe"
_LONGEST_RECIPE = 60
_ROUNDING = 1e-6
# These are least-squares fits to many pixels. Sparse coding starts from random atoms.
_DETERMINISTIC = ("linear", "root_polynomial")
_Key = tuple[str, str, tuple[str, ...], str, tuple[str, ...]]
_ORDER = [*BACKBONES, NO_NETWORK, *WRAPPERS, *CLASSICAL, *SCENARIOS, PHOTO, MEASURED]


@dataclasses.dataclass(frozen=True, eq=False)
class Series:
    """One cell of a grid, with a result for each seed.

    Attributes:
        backbone: The network, `classical`, or `predictions` for stored predictions.
        method: The method that was scored, or the label of the predictions.
        differences: The settings and facts in which it differs from other runs of its backbone.
        scenario: The scenario of training and test.
        recipe: The sizes and training settings in which its backbone differs from other backbones.
        results: The result of each seed.
        title: The user's label for it, if it has one.
    """

    backbone: str
    method: str
    differences: tuple[str, ...]
    scenario: str
    recipe: tuple[str, ...]
    results: list[Result]
    title: str = ""

    @property
    def variant(self) -> str:
        """Its differences and its recipe, as text."""
        return ", ".join(self.differences + self.recipe)

    @property
    def label(self) -> str:
        """The method and its variant, for tables. A long recipe is abbreviated."""
        return self.label_beside(())

    def label_beside(self, fields: Sequence[str]) -> str:
        """Returns the label for a table that has a column for each of some fields."""
        shown = {f"{field}={self.setting(field)}" for field in fields}
        is_long = len(", ".join(self.recipe)) > _LONGEST_RECIPE
        parts = self.differences + ((OWN_RECIPE,) if is_long else self.recipe)
        return _labelled(self.method, [part for part in parts if part not in shown])

    @functools.cached_property
    def settings(self) -> dict[str, str]:
        """The config fields that apply to it, as text. `train.` is left off their names."""
        return {} if self.is_stored else settings_of(self.results[0])

    def setting(self, field: str) -> str:
        """Returns a field's value, `default` if only its variants set it, or else nothing."""
        return self.settings.get(field, "default" if f"{field}=default" in self.differences else "")

    @property
    def legend(self) -> str:
        """The method with its differences, for figures that have a panel for each backbone."""
        return _labelled(self.method, self.differences)

    @property
    def is_stored(self) -> bool:
        """Whether it consists of stored predictions, with a folder for each seed."""
        return self.results[0].predictions is not None

    @property
    def gains(self) -> Sequence[float]:
        """The gains, and the exposures, at which it was scored."""
        return [1.0] if self.is_stored else GAINS

    @property
    def needs_seeds(self) -> bool:
        """Whether its training may be random and has only one seed, so its variance is unknown."""
        return len(self.results) == 1 and (self.is_stored or self.method not in _DETERMINISTIC)

    @property
    def example(self) -> Analysis:
        """The first seed's analysis, for pictures."""
        return self.results[0].analysis

    @property
    def measured(self) -> bool:
        """Whether the RGB images come with the data set, so their exposure cannot be changed."""
        return self.scenario == MEASURED

    @property
    def has_images(self) -> bool:
        """Whether it was scored on images, as opposed to tables of spectra."""
        return self.results[0].run.config.data.name != SURFACES

    @property
    def has_sensor(self) -> bool:
        """Whether its images come from a simulated sensor, so that the exposure can be varied."""
        return self.has_images and not self.measured

    @property
    def seeds(self) -> list[int | Path]:
        """The seed of each result. That of stored predictions is unknown, so it is their folder."""
        return [result.predictions or result.run.config.seed for result in self.results]

    @functools.cached_property
    def comparison_key(self) -> tuple[object, ...]:
        """What must be equal for the scores of two series to be comparable."""
        return self.results[0].comparison_key

    @functools.cached_property
    def scale(self) -> str:
        """The scale of the cubes that it was scored on."""
        run = self.results[0].run
        return describe_scale(run.config, run.camera, bool(run.several))

    @property
    def over_wavelength(self) -> np.ndarray | None:
        """MRAE and RMSE as (seeds, scenes, 2, bands), if every seed has them."""
        return _stacked([result.analysis.over_wavelength for result in self.results])

    def is_comparable(self, other: "Series") -> bool:
        """Returns whether both series were scored on the same data in the same way."""
        return self.comparison_key == other.comparison_key

    def per_scene(self, measure: str) -> np.ndarray | None:
        """Returns a measure at gain 1 as (seeds, scenes), if every seed has it."""
        return _stacked([result.per_scene(measure) for result in self.results])

    def under_stress(self, stress: str) -> np.ndarray | None:
        """Returns MRAE in a stress test as (seeds, scenes), if every seed has it."""
        scores = _stacked([result.analysis.stress.get(stress) for result in self.results])
        return None if scores is None else scores[:, PAPER_MEASURES.index("mrae")]

    def at_gain(self, measure: str, gain: float = 1, over: str = "gain") -> np.ndarray:
        """Returns MRAE, RMSE or SAM at one `gain` or `exposure`, as (seeds, scenes)."""
        scores = (getattr(result.analysis, f"over_{over}") for result in self.results)
        return np.stack(
            [values[PAPER_MEASURES.index(measure), :, GAINS.index(gain)] for values in scores]
        )

    def curve(self, measure: str, over: str = "gain") -> np.ndarray:
        """Returns the mean over scenes against `gain` or `exposure`: (seeds, gains)."""
        return np.stack([self.at_gain(measure, gain, over).mean(axis=1) for gain in GAINS], axis=1)

    def over_threshold(self) -> np.ndarray:
        """Returns MRAE against the signal threshold, over the scenes that have such pixels."""
        curves = np.concatenate([result.analysis.over_threshold for result in self.results])
        return np.ma.masked_invalid(curves).mean(axis=0).filled(np.nan)


def group(results: Sequence[Result]) -> list[Series]:
    """Returns the series, in the order of the paper's tables, and then any stored predictions."""
    results = _with_scene_names(results)
    ordered = sorted((r for r in results if not r.predictions), key=lambda r: r.run.config.seed)
    found: dict[_Key, list[Result]] = collections.defaultdict(list)
    for result, (differences, recipe) in zip(ordered, variants(ordered), strict=True):
        config, method = result.run.config, without_folders(result.method)
        backbone = NO_NETWORK if method in CLASSICAL else without_folders(config.backbone)
        # A run that repeats a seed gets a separate series, labelled with its folder.
        folder = result.run.folder.resolve()
        for place in ((), (folder.name,), (str(result.run.folder),)):
            seeds = found[backbone, method, differences + place, config.scenario, recipe]
            if all(other.run.config.seed != config.seed for other in seeds):
                seeds.append(result)
                break
    return [Series(*key, found[key]) for key in sorted(found, key=_rank)] + _of_predictions(results)


def _of_predictions(results: Sequence[Result]) -> list[Series]:
    """Returns a series for each label. It names the run that it is scored like, if that matters."""
    found = collections.defaultdict(list)
    for result in results:
        if result.predictions:
            found[result.method, result.run.config.scenario, result.run.folder].append(result)
    series = []
    for (label, scenario, run), seeds in found.items():
        ways = {r.comparison_key for r in results if r.run.config.scenario == scenario}
        namesakes = [key for key in found if key[:2] == (label, scenario)]
        like = (f"like {run.resolve().name}",) if max(len(ways), len(namesakes)) > 1 else ()
        series.append(Series(PREDICTIONS, label, like, scenario, (), seeds))
    return series


def varied_fields(series: Sequence[Series]) -> list[str]:
    """Returns the fields that differ between runs of one backbone, or in data or scoring."""
    settings = ((x, field, value) for x in series for field, value in x.settings.items())
    return list(dict.fromkeys(f for x, f, value in settings if f"{f}={value}" in x.differences))


def distinct(series: Sequence[Series], attribute: str) -> list[str]:
    """Returns the values of an attribute, each once."""
    values = list(dict.fromkeys(getattr(entry, attribute) for entry in series))
    return sorted(values, key=_ORDER.index) if attribute == "scenario" else values


def _with_scene_names(results: Sequence[Result]) -> list[Result]:
    """Fills in missing scene names from a result with the same cubes and number of scenes."""
    known = {(r.cubes, r.scene_count): r.scenes for r in results if r.scenes}
    return [
        dataclasses.replace(r, scenes=r.scenes or known.get((r.cubes, r.scene_count)))
        for r in results
    ]


def _stacked(arrays: Sequence[np.ndarray | None]) -> np.ndarray | None:
    known = [array for array in arrays if array is not None]
    return np.stack(known) if len(known) == len(arrays) else None


def _labelled(method: str, differences: Sequence[str]) -> str:
    return f"{method} ({', '.join(differences)})" if differences else method


def _rank(key: _Key) -> list[tuple[int, str]]:
    backbone, method, differences, scenario, _ = key
    words = backbone, ", ".join(differences), method, scenario
    return [(_ORDER.index(w) if w in _ORDER else len(_ORDER), w) for w in words]


Scores = Mapping[Series, np.ndarray]
"""One measure of some series, each as (seeds, scenes)."""


class Lead(NamedTuple):
    """The runner-up, and the best score minus the runner-up's."""

    runner_up: Series
    gap: Estimate


def paired_difference(entry: Series, other: Series, scores: Scores) -> Estimate:
    """Returns the first series' score minus the other's, tested if both have enough seeds."""
    first, second = scores[entry], scores[other]
    if entry.needs_seeds or other.needs_seeds or _differ_by_sample(entry, other):
        return Estimate(float(first.mean()) - float(second.mean()))
    same_seeds = entry.seeds == other.seeds
    if same_seeds and np.allclose(first, second, rtol=10 * _ROUNDING, atol=0):
        second = first  # Ignore rounding errors, such as that of SAM after rescaling a spectrum.
    return gap(first, second, same_seeds)


def leads(scores: Scores, measure: str) -> dict[Series, Lead]:
    """Returns the best series in each group of comparable ones, with its lead.

    A group has no best if it has only one series, or one with too few seeds. Tied series all win.
    """
    sign = 1 if measures.get(measure).best == "low" else -1
    means = {entry: float(values.mean()) for entry, values in scores.items()}
    ranked = sorted((e for e in means if not math.isnan(means[e])), key=lambda e: sign * means[e])
    found = {}
    for key in {entry.comparison_key for entry in ranked}:
        comparable = [entry for entry in ranked if entry.comparison_key == key]
        if len(comparable) < 2 or any(entry.needs_seeds for entry in comparable):
            continue
        for entry in comparable:
            if math.isclose(means[entry], means[comparable[0]], rel_tol=_ROUNDING):
                runner_up = comparable[1] if entry is comparable[0] else comparable[0]
                found[entry] = Lead(runner_up, paired_difference(entry, runner_up, scores))
    return found


def _differ_by_sample(entry: Series, other: Series) -> bool:
    """Returns whether these are unrepeated fits of one regression to different pixels."""
    samples = [(s.seeds, s.results[0].run.config.train.pixels) for s in (entry, other)]
    has_one_seed = any(len(seeds) == 1 for seeds, _ in samples)
    return entry.method == other.method and has_one_seed and samples[0] != samples[1]
