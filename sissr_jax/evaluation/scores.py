"""The scores that an evaluation can take, and the object that it returns them in."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from sissr_jax import measures
from sissr_jax.evaluation.scale import scale_line
from sissr_jax.losses import Prediction

INTERVAL_SCORES = ("cover", "width")
_WIDTH_OFFSET = 0.003


@dataclasses.dataclass(frozen=True, eq=False)
class Scores(Mapping[str, float]):
    """The result of `evaluate`, as a mapping from each measure to its mean over the scenes.

    The mean is taken at a factor of 1, or in the first case if there is no such factor. If the
    cases are cameras, it is taken over all of them.

    Attributes:
        per_scene: Each measure, with shape (scenes, cases).
        scenes: The name of each scene, or of each table of spectra.
        axis: What the cases are: `gain`, `exposure`, `stress` or `camera`.
        cases: The factors, or the names of the stresses or cameras.
        facts: What was scored, and how. With several cameras, `cameras` says of each whether it
            is a `train` or `validation` camera of the model, or `unseen`.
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

    @property
    def scale_line(self) -> str:
        """The line that says which scale and which PSNR these scores use."""
        factors = {self.axis, *self.facts} & {"gain", "exposure"}
        factor = "" if "spectra" in self.facts else "".join(factors)  # Tables have no gains.
        return scale_line(str(self.facts["scale"]), str(self.facts["protocol"]), self, factor)

    def as_dict(self) -> dict[str, object]:
        """Returns what `sissr evaluate --json` prints."""
        units = {name: "" if name in INTERVAL_SCORES else measures.get(name).unit for name in self}
        scenes = {
            scene: {name: values[i].tolist() for name, values in self.per_scene.items()}
            for i, scene in enumerate(self.scenes)
        }
        mean = {"mean": dict(self)} if self.axis == "camera" else {}
        facts = self.facts | {"scale_line": self.scale_line, "units": units}
        return facts | {"results": self.rows(), **mean, "scenes": scenes}

    def __getitem__(self, measure: str) -> float:
        if self.axis == "camera":
            return float(self.per_scene[measure].mean())
        case = self.cases.index(1) if 1 in self.cases else 0
        return float(self.per_scene[measure][:, case].mean())

    def __iter__(self) -> Iterator[str]:
        return iter(self.per_scene)

    def __len__(self) -> int:
        return len(self.per_scene)

    def __repr__(self) -> str:
        means = ", ".join(f"{name}={value:.4g}" for name, value in self.items())
        return f"Scores({means}; {len(self.scenes)} {self.facts['split']} scenes)"


def measure_names(given: Sequence[str] | str) -> list[str]:
    """Parses a list of measures, which may be comma-separated or hold `all`, and checks them."""
    words = given.split(",") if isinstance(given, str) else given
    words = [str(x).lower() if str(x).lower() in measures.BUILT_IN else x for x in words]
    names = [name for word in words for name in (measures.MEASURES if word == "all" else [word])]
    for name in names:
        measures.get(str(name))
    return list(dict.fromkeys(names))


def interval_scores(truth: Array, prediction: Prediction, floor: ArrayLike) -> dict[str, Array]:
    """Returns the coverage of prediction intervals, and their mean logarithmic width."""
    low, high = jnp.asarray(prediction.low), jnp.asarray(prediction.high)
    widths = jnp.log((high + _WIDTH_OFFSET) / (low + _WIDTH_OFFSET))
    return {
        "cover": jnp.mean((low <= truth) & (truth <= high), where=truth >= floor),
        "width": jnp.mean(widths, where=jnp.isfinite(truth)),
    }
