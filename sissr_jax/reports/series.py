"""Groups results that differ only in their seed."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from sissr_jax.backbones import BACKBONES
from sissr_jax.measures import USUAL
from sissr_jax.methods import CLASSICAL, WRAPPERS
from sissr_jax.physics.scenarios import MEASURED, PHOTO, SCENARIOS
from sissr_jax.reports.variants import variants
from sissr_jax.studies.analysis import GAINS, Analysis
from sissr_jax.studies.names import without_folders
from sissr_jax.studies.result_files import Result

NO_NETWORK = "classical"
_ORDER = [*BACKBONES, NO_NETWORK, *WRAPPERS, *CLASSICAL, *SCENARIOS, PHOTO, MEASURED]


@dataclasses.dataclass(frozen=True, eq=False)
class Series:
    """One cell of a grid, with a result for each seed.

    Attributes:
        backbone: The network, or `classical`.
        method: The method that was scored.
        variant: What sets it apart from other runs of its network, if anything.
        scenario: The scenario of training and test.
        results: One for each seed.
    """

    backbone: str
    method: str
    variant: str
    scenario: str
    results: list[Result]

    @property
    def label(self) -> str:
        """The method with its variant."""
        return f"{self.method} ({self.variant})" if self.variant else self.method

    @property
    def example(self) -> Analysis:
        """The first seed's analysis, for pictures."""
        return self.results[0].analysis

    @property
    def measured(self) -> bool:
        """Whether the images are real, so that their exposure cannot be changed."""
        return self.scenario == MEASURED

    @property
    def seeds(self) -> list[int]:
        """The seed of each result."""
        return [result.run.config.seed for result in self.results]

    @property
    def contest(self) -> tuple[object, ...]:
        """What must be the same for two series' scores to be set against each other."""
        first = self.results[0]
        rules = first.origin.protocol, first.run.config.evaluate.floor
        return self.scenario, first.cubes, tuple(first.scenes or ()), *rules

    def per_scene(self, measure: str) -> np.ndarray | None:
        """Returns a measure at gain 1 as (seeds, scenes), if every seed has it."""
        return _stacked([result.per_scene(measure) for result in self.results])

    def under_stress(self, stress: str) -> np.ndarray | None:
        """Returns each seed's MRAE under a stress, if every seed was put under it."""
        scores = _stacked([result.analysis.stress.get(stress) for result in self.results])
        return None if scores is None else scores[:, USUAL.index("mrae")].mean(axis=-1)

    def curve(self, measure: str, over: str = "gain") -> np.ndarray:
        """Returns the mean over scenes against `gain` or `exposure`: (seeds, gains)."""
        scores = (getattr(result.analysis, f"over_{over}") for result in self.results)
        return np.stack([values[USUAL.index(measure)].mean(axis=0) for values in scores])

    def score(self, measure: str) -> np.ndarray:
        """Returns each seed's mean over scenes at gain 1."""
        return self.curve(measure)[:, GAINS.index(1)]

    def over_threshold(self) -> np.ndarray:
        """Returns MRAE against the signal threshold, over the scenes that have such pixels."""
        curves = np.concatenate([result.analysis.over_threshold for result in self.results])
        return np.ma.masked_invalid(curves).mean(axis=0).filled(np.nan)


def group(results: Sequence[Result]) -> list[Series]:
    """Returns the series, in the order of the paper's tables."""
    ordered = sorted(_with_scene_names(results), key=lambda result: result.run.config.seed)
    found: dict[tuple[str, str, str, str], list[Result]] = collections.defaultdict(list)
    for result, marks in zip(ordered, variants(ordered), strict=True):
        config, method = result.run.config, without_folders(result.method)
        backbone = NO_NETWORK if method in CLASSICAL else without_folders(config.backbone)
        # A run with the same seed as another is no further seed, and is told apart by its folder.
        folder = result.run.folder.resolve()
        for place in ([], [folder.name], [str(result.run.folder)]):
            seeds = found[backbone, method, ", ".join(marks + place), config.scenario]
            if all(other.run.config.seed != config.seed for other in seeds):
                seeds.append(result)
                break
    return [Series(*key, found[key]) for key in sorted(found, key=_rank)]


def distinct(series: Sequence[Series], attribute: str) -> list[str]:
    """Returns the values of an attribute, each once."""
    values = list(dict.fromkeys(getattr(entry, attribute) for entry in series))
    return sorted(values, key=_ORDER.index) if attribute == "scenario" else values


def _with_scene_names(results: Sequence[Result]) -> list[Result]:
    """A result that does not name its scenes has those of any other with as many of its cubes."""
    known = {(r.cubes, r.scene_count): r.scenes for r in results if r.scenes}
    return [
        dataclasses.replace(r, scenes=r.scenes or known.get((r.cubes, r.scene_count)))
        for r in results
    ]


def _stacked(arrays: Sequence[np.ndarray | None]) -> np.ndarray | None:
    known = [array for array in arrays if array is not None]
    return np.stack(known) if len(known) == len(arrays) else None


def _rank(key: tuple[str, ...]) -> list[tuple[int, str]]:
    backbone, method, variant, scenario = key
    words = backbone, variant, method, scenario
    return [(_ORDER.index(w) if w in _ORDER else len(_ORDER), w) for w in words]
