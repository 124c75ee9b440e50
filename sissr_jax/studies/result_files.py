"""The result of scoring a run, and the file in which it is stored."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from numpy.typing import DTypeLike

from sissr_jax.errors import InputError
from sissr_jax.files.atomic import replacing, write_text
from sissr_jax.methods import WRAPPERS, trained_as
from sissr_jax.registry import names_code
from sissr_jax.runs import migration
from sissr_jax.runs.run import Run
from sissr_jax.studies.analysis import Analysis
from sissr_jax.studies.cost import Cost
from sissr_jax.user_code import code_digest

FORMAT_VERSION = 3
_SCORED_AS = "scored_as.txt"  # Outside `results`, so that deleting them keeps it.
_IMAGES = ("rendering", "magnitude", "error_map", "truth", "error")


class Origin(NamedTuple):
    """What a result was computed from. It is stale if this no longer matches its run.

    Attributes:
        method: The method that was scored.
        split: `test` or `validation`.
        protocol: How it was scored.
        step: The step at which the training ended.
        seed: The seed of the training.
        code: The digests of the custom code, as the run records them.
        trained_on: The digest of the run's cubes.
    """

    method: str
    split: str
    protocol: str
    step: int
    seed: int
    code: dict[str, str]
    trained_on: str

    @classmethod
    def of(cls, run: Run, method: str, split: str) -> "Origin":
        """Returns the origin of a result that is up to date."""
        protocol, seed = run.config.evaluate.protocol, run.config.seed
        code, cubes = run.provenance.code, run.data_digest
        return cls(method, split, protocol, run.final_step, seed, code, cubes)


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """The analysis of a run's best weights under one method.

    Attributes:
        run: The run.
        origin: What was scored, and how.
        analysis: The scores.
        cubes: The digest of the data set that was scored.
        scenes: The names of the scored scenes, if they were recorded.
        cost: The method's size and speed, if they were recorded.
        predictions: The folder of stored predictions that was scored in place of the run's weights.
            The run then only gave the scenes and the rules, and the method is the folder's label.
    """

    run: Run
    origin: Origin
    analysis: Analysis
    cubes: str
    scenes: list[str] | None = None
    cost: Cost | None = None
    predictions: Path | None = None

    @property
    def method(self) -> str:
        """The method that was scored."""
        return self.origin.method

    @property
    def scene_count(self) -> int:
        """How many scenes were scored."""
        return len(self.analysis.scores["mrae"])

    @property
    def comparison_key(self) -> tuple[object, ...]:
        """What must be equal for the scores of two results to be comparable."""
        config = self.run.config
        rules = self.origin.protocol, config.evaluate.floor, config.data.white_percentile
        return config.scenario, self.cubes, tuple(self.scenes or ()), *rules

    def per_scene(self, measure: str) -> np.ndarray | None:
        """Returns a measure at gain 1, if it has been computed."""
        return self.analysis.scores.get(score_name(measure))


@dataclasses.dataclass(frozen=True)
class _OnDisk:
    """An array that is read when NumPy asks for it. A report shows the images of few results."""

    path: Path
    name: str
    shape: tuple[int, ...]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        with np.load(self.path) as file:
            return np.asarray(file[self.name], dtype)


def score_name(measure: str) -> str:
    """Returns the key of a measure's scores. For a custom measure, it includes a digest."""
    if not names_code(measure):
        return measure
    return f"{measure.rpartition(':')[2]}-{code_digest(measure)}"


def result_path(run: Run, method: str, split: str) -> Path:
    """Returns a result's path. A custom method never shares one with a built-in method."""
    name = method
    if names_code(method):
        name = f"{method.rpartition(':')[2]}-{hashlib.sha256(method.encode()).hexdigest()[:8]}"
    return run.folder / "results" / (f"{name}.npz" if split == "test" else f"{name}.{split}.npz")


def find_result(run: Run, method: str, split: str) -> Result | None:
    """Returns the stored result, unless it is missing, damaged or stale."""
    old_path = run.folder / "results" / migration.old_result_name(method)
    for path in dict.fromkeys([result_path(run, method, split), old_path]):
        found = _read(run, path) if path.exists() else None
        if found and found.origin == Origin.of(run, method, split):
            return found
    return None


def write_result(result: Result) -> None:
    """Stores a result atomically."""
    cost = result.cost._asdict() if result.cost else None
    header = {"origin": result.origin._asdict(), "cubes": result.cubes, "scenes": result.scenes}
    parts = {name: part for name, part in vars(result.analysis).items() if part is not None}
    arrays = flatten_dict(parts, sep="/") | {"header": json.dumps(header | {"cost": cost})}
    with replacing(result_path(result.run, result.method, result.origin.split)) as partial:
        np.savez_compressed(partial, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)


def scored_methods(run: Run) -> list[str]:
    """Returns a run's own method, and the others that its weights have been scored with."""
    trained, noted = run.config.method, _noted(run)
    others = [method for method in WRAPPERS if trained_as(method) == trained_as(trained)]
    stored = [method for method in others if result_path(run, method, "test").exists()]
    return list(dict.fromkeys([trained, *(m for m in others if m in noted or m in stored)]))


def note_method(run: Run, method: str) -> None:
    """Makes every later report score a run's weights with this method too."""
    if method not in (run.config.method, *_noted(run)):
        write_text(run.folder / _SCORED_AS, "\n".join([*_noted(run), method, ""]))


def _noted(run: Run) -> list[str]:
    path = run.folder / _SCORED_AS
    return path.read_text("utf-8", errors="replace").split() if path.exists() else []


def _read(run: Run, path: Path) -> Result | None:
    """Returns None for a damaged file. The archive has a CRC of each array."""
    with path.open("rb") as file:
        try:
            arrays = dict(np.load(file))
            if arrays.pop("format_version") <= FORMAT_VERSION:
                return _parsed(run, path, arrays)
        except Exception:  # zipfile, zlib and numpy share no type for damage.
            return None
    raise InputError(f"{path} was written by a newer sissr. Upgrade to open it.")


def _parsed(run: Run, path: Path, arrays: dict[str, np.ndarray]) -> Result:
    if "header" in arrays:
        header = json.loads(str(arrays.pop("header")))
    else:
        origin = Origin.of(run, run.config.method, "test")._asdict()
        header, arrays = migration.old_result(arrays, path.name, origin, run.extended_at)
    images = {
        name: _OnDisk(path.absolute(), name, array.shape)
        for name, array in arrays.items()
        if name.removeprefix("closeup/") in _IMAGES
    }
    analysis = Analysis(**({"stress": {}} | unflatten_dict(arrays | images, sep="/")))
    cost = Cost(**header["cost"]) if header["cost"] else None
    return Result(
        run, Origin(**header["origin"]), analysis, header["cubes"], header["scenes"], cost
    )
