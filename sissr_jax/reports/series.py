"""Groups results that differ only in their seed."""

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sissr_jax.backbones import BACKBONES
from sissr_jax.config import Plain
from sissr_jax.measures import USUAL
from sissr_jax.methods import CLASSICAL, WRAPPERS
from sissr_jax.physics.scenarios import MEASURED, PHOTO, SCENARIOS
from sissr_jax.studies.analysis import GAINS, Analysis
from sissr_jax.studies.results import Result

NO_NETWORK = "classical"
_NOT_A_VARIANT = {"backbone", "method", "scenario", "seed", "data.source", "data.download"}
_NOT_A_VARIANT |= {"train.micro_batch"}
_ORDER = [*BACKBONES, NO_NETWORK, *WRAPPERS, *CLASSICAL, *SCENARIOS, PHOTO, MEASURED]


@dataclasses.dataclass(frozen=True, eq=False)
class Series:
    """One cell of a grid, with a result for each seed.

    Attributes:
        backbone: The network, or `classical`.
        method: The method that was scored.
        variant: The config fields that set it apart from other runs of its network, if any.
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
    peers = collections.defaultdict(list)
    for result in results:
        peers[_family(result)].append(result.run.config.flat())

    digests = {result.run.data_digest for result in results} - {""}
    found: dict[tuple[str, str, str, str], list[Result]] = collections.defaultdict(list)
    for result in sorted(results, key=lambda result: result.run.config.seed):
        fields = result.run.config.flat()
        marks = [
            f"{key.removeprefix('train.')}={value}"
            for key, value in fields.items()
            if key not in _NOT_A_VARIANT and _stands_out(key, value, peers[_family(result)])
        ]
        if len(digests) > 1:  # Scores on different cubes must never pass for comparable.
            source = Path(fields["data.source"] or fields["data.name"]).name
            marks.append(f"on {source} {result.run.data_digest[:6]}")
        backbone = NO_NETWORK if result.method in CLASSICAL else fields["backbone"]
        twins = found.get((backbone, result.method, ", ".join(marks), fields["scenario"]), [])
        if any(twin.run.config.seed == fields["seed"] for twin in twins):  # So no other seed.
            marks.append(result.run.folder.name)
        found[backbone, result.method, ", ".join(marks), fields["scenario"]].append(result)
    return [Series(*key, found[key]) for key in sorted(found, key=_rank)]


def distinct(series: Sequence[Series], attribute: str) -> list[str]:
    """Returns the values of an attribute, each once."""
    values = list(dict.fromkeys(getattr(entry, attribute) for entry in series))
    return sorted(values, key=_ORDER.index) if attribute == "scenario" else values


def _family(result: Result) -> str:
    return result.method if result.method in CLASSICAL else result.run.config.backbone


def _stands_out(key: str, value: object, peers: list[Plain]) -> bool:
    """Tells whether a value is not the one that most peers have, alone."""
    counts = collections.Counter(repr(fields.get(key)) for fields in peers)
    own = counts.pop(repr(value))
    return any(count >= own for count in counts.values())


def _rank(key: tuple[str, ...]) -> list[tuple[int, str]]:
    backbone, method, variant, scenario = key
    words = backbone, variant, method, scenario
    return [(_ORDER.index(w) if w in _ORDER else len(_ORDER), w) for w in words]
