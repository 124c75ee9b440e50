"""The folder of a run: its record, its lock and its checkpoints."""

import contextlib
import dataclasses
import importlib.metadata
import json
import os
import platform
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import filelock
import jax
import numpy as np
from jaxtyping import PyTree

from sissr_jax.config import Config
from sissr_jax.errors import InputError
from sissr_jax.files.atomic import RUN_PARTS, refuse_url, write_text, writing
from sissr_jax.files.model_encodings import encoding_of
from sissr_jax.physics.camera import Camera

FORMAT_VERSION = 1
RECORD = "run.json"
_PACKAGES = ("sissr", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


class Checkpoint(NamedTuple):
    """The whole state of a run. Best and last weights are saved together, so they always agree.

    Attributes:
        step: The number of finished steps.
        last: The variables after them.
        optimizer: The leaves of the optimiser's state.
        best: The variables that have validated best so far, or `last` before any.
        best_step: Their step.
        best_score: Their validation score.
    """

    step: int
    last: PyTree
    optimizer: list[np.ndarray]
    best: PyTree
    best_step: int
    best_score: float = float("inf")


@dataclasses.dataclass(frozen=True)
class Run:
    """A run folder and its record.

    Attributes:
        folder: Where it is.
        config: The resolved config.
        camera: The camera that it simulates.
        data_digest: Identifies the cubes by their content; empty for imported weights.
        encoding: How to read photos for it, as recorded while its camera's file was at hand.
    """

    folder: Path
    config: Config
    camera: Camera
    data_digest: str
    encoding: str = ""

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Run":
        """Reads the record of an existing run."""
        refuse_url(Path(folder))
        path = Path(folder) / RECORD
        if not path.is_file():
            raise InputError(
                f"{folder} is not a run: it has no {RECORD}. Name a training's workdir."
            )
        try:
            record = json.loads(path.read_bytes())
            if record["format_version"] > FORMAT_VERSION:
                raise InputError(f"{folder} was written by a newer sissr. Upgrade to open it.")
            wavelengths, response = (record["camera"][field] for field in Camera._fields)
            camera = Camera(np.array(wavelengths, float), np.array(response, np.float32))
            config, encoding = Config.parse(record["config"]), record.get("encoding", "")
            return cls(Path(folder), config, camera, record["data_digest"], encoding)
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error

    def create(self) -> None:
        """Starts the run in a locked folder: writes the record, with the versions in use."""
        for name in RUN_PARTS:
            if os.path.lexists(self.folder / name):
                raise InputError(f"{self.folder} already has {name}. Use a new workdir.")
        versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
        record = {
            "format_version": FORMAT_VERSION,
            "config": self.config.nested(),
            "versions": {"python": platform.python_version(), **versions},
            "device": jax.devices()[0].device_kind,
            "data_digest": self.data_digest,
            "encoding": encoding_of(self.config, self.camera),
            "camera": {k: np.asarray(v).tolist() for k, v in self.camera._asdict().items()},
        }
        write_text(self.folder / RECORD, json.dumps(record, indent=2) + "\n")

    def with_config(self, config: Config) -> "Run":
        """Replaces the config in the record, and keeps the rest of it."""
        record = json.loads((self.folder / RECORD).read_bytes()) | {"config": config.nested()}
        write_text(self.folder / RECORD, json.dumps(record, indent=2) + "\n")
        return dataclasses.replace(self, config=config)

    def saved_step(self) -> int | None:
        """Returns the step of the newest finished checkpoint, if there is one."""
        # orbax renames a checkpoint to its bare step number once it is whole.
        steps = (int(path.name) for path in self._checkpoints.glob("*") if path.name.isdigit())
        return max(steps, default=None)

    def restore(self) -> Checkpoint:
        """Reads the newest checkpoint, as numpy arrays, and verifies its checksum."""
        if (step := self.saved_step()) is None:
            raise InputError(f"{self.folder} has no checkpoint yet. Train it further.")
        # orbax is slow to import, and a model file does without.
        from sissr_jax.files.checkpoints import read_tree

        try:
            return Checkpoint(**read_tree(self._checkpoints / str(step)))
        except Exception as error:  # orbax and tensorstore wrap read failures in many types.
            raise InputError(
                f"The checkpoint {self._checkpoints / str(step)} is damaged. Restore it from a "
                "copy, or delete it to go back to the one before."
            ) from error

    @contextlib.contextmanager
    def saver(self) -> Iterator[Callable[[Checkpoint], None]]:
        """Yields a function that saves in the background. Leaving waits for it to finish."""
        from sissr_jax.files.checkpoints import tree_saver

        with tree_saver(self._checkpoints) as save:
            yield lambda checkpoint: save(checkpoint.step, checkpoint._asdict())

    @property
    def _checkpoints(self) -> Path:
        return self.folder.resolve() / "checkpoints"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other processes out of a folder. The system frees the lock if this one dies."""
    path = folder / ".lock"
    if path.is_symlink() or (path.is_file() and path.stat().st_size):  # Locking would empty it.
        raise InputError(f"{path} belongs to another program. Use a new workdir.")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(path.resolve()).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another process is using {folder}. Wait for it, or choose another workdir."
            ) from None
    with lock:
        yield
