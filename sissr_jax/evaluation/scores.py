"""What an evaluation returns."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sissr_jax import measures

OF_INTERVALS = ("cover", "width")


@dataclasses.dataclass(frozen=True, eq=False)
class Scores(Mapping[str, float]):
    """`scores["mrae"]` is the mean over the scenes at a factor of 1, or else in the first case.

    Attributes:
        per_scene: Each measure, with shape (scenes, cases).
        scenes: The name of each scene, or of each table of spectra.
        axis: What the cases are: `gain`, `exposure` or `stress`.
        cases: The factors, or the names of the stresses.
        facts: What was scored, and how.
    """

    per_scene: dict[str, np.ndarray]
    scenes: list[str]
    axis: str
    cases: Sequence[float | str]
    facts: dict[str, object]

    def rows(self) -> list[dict[str, float | str]]:
        """Returns, for each case, the mean of each measure over the scenes."""
        means = {name: np.mean(values, axis=0) for name, values in self.per_scene.items()}
        return [
            {self.axis: case} | {name: float(values[i]) for name, values in means.items()}
            for i, case in enumerate(self.cases)
        ]

    def as_dict(self) -> dict[str, object]:
        """Returns what `sissr evaluate --json` prints."""
        units = {name: "" if name in OF_INTERVALS else measures.get(name).unit for name in self}
        scenes = {
            scene: {name: values[i].tolist() for name, values in self.per_scene.items()}
            for i, scene in enumerate(self.scenes)
        }
        return self.facts | {"units": units, "results": self.rows(), "scenes": scenes}

    def __getitem__(self, measure: str) -> float:
        case = self.cases.index(1) if 1 in self.cases else 0
        return float(self.per_scene[measure][:, case].mean())

    def __iter__(self) -> Iterator[str]:
        return iter(self.per_scene)

    def __len__(self) -> int:
        return len(self.per_scene)

    def __repr__(self) -> str:
        means = ", ".join(f"{name}={value:.4g}" for name, value in self.items())
        return f"Scores({means}; {len(self.scenes)} {self.facts['split']} scenes)"
