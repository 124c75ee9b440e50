"""The folder of a run: its record, its lock and its checkpoints."""

import contextlib
import dataclasses
import importlib.metadata
import json
import math
import os
import platform
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import filelock
import jax
import numpy as np
from jaxtyping import PyTree

from sissr_jax.config import Config, Plain
from sissr_jax.errors import InputError
from sissr_jax.files.atomic import BACKUPS, RUN_PARTS, refuse_url, remove, write_text, writing
from sissr_jax.methods import CLASSICAL
from sissr_jax.physics.camera import Camera
from sissr_jax.runs import migration
from sissr_jax.runs.camera_sets import CameraSet
from sissr_jax.runs.divergence import describe_divergence
from sissr_jax.runs.model_encodings import encoding_of
from sissr_jax.runs.provenance import Provenance

FORMAT_VERSION = 3
RECORD = "run.json"
BACKUP_RECORD = "run_backup.json"  # A search for runs does not find it.
_PACKAGES = ("sissr", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


class Checkpoint(NamedTuple):
    """The whole state of a run. Best and last weights are saved together, so they always agree.

    Attributes:
        step: The number of finished steps.
        last: The variables after them, or their average.
        optimizer: The leaves of the optimiser's state, and of the weights behind an average.
        best: The variables that have validated best so far, or `last` before any.
        best_step: Their step.
        best_score: Their validation score.
    """

    step: int
    last: PyTree
    optimizer: list[np.ndarray]
    best: PyTree
    best_step: int
    best_score: float = math.inf

    @property
    def is_validated(self) -> bool:
        """Whether any weights have been scored."""
        return not math.isinf(self.best_score)


@dataclasses.dataclass(frozen=True)
class Run:
    """A run folder and its record.

    Attributes:
        folder: Where it is.
        config: The resolved config.
        camera: The camera that it simulates, or its default among several.
        data_digest: Identifies the cubes by their content; empty for imported weights.
        provenance: The custom code and the data that its weights come from.
        encoding: How to read photos for it, as recorded when the run was created.
        extended_at: The steps at which it was given a longer schedule.
        kept: Settings that it keeps, although their defaults have changed since it began.
        several: Its cameras, if it has several.
    """

    folder: Path
    config: Config
    camera: Camera
    data_digest: str
    provenance: Provenance = dataclasses.field(default_factory=Provenance)
    encoding: str = ""
    extended_at: list[int] = dataclasses.field(default_factory=list)
    kept: Plain = dataclasses.field(default_factory=dict)
    several: CameraSet = dataclasses.field(default_factory=CameraSet)

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Run":
        """Reads the record of an existing run, or of one of its backups."""
        refuse_url(Path(folder))
        path = next(filter(Path.is_file, (Path(folder, RECORD), Path(folder, BACKUP_RECORD))), None)
        if not path:
            raise InputError(
                f"{folder} is not a run: it has no {RECORD}. Pass a training's workdir."
            )
        try:
            record = json.loads(path.read_bytes())
            if record["format_version"] > FORMAT_VERSION:
                raise InputError(f"{folder} was written by a newer sissr. Upgrade to open it.")
            wavelengths, response = (record["camera"][field] for field in Camera._fields)
            camera = Camera(np.array(wavelengths, float), np.array(response, np.float32))
            config, kept = migration.run_config(record)
            start = {"init_digest": record.get("init_digest", "")}
            provenance = Provenance(**start | record.get("provenance", {}))
            later = {name: record[name] for name in ("encoding", "extended_at") if name in record}
            later["several"] = CameraSet.read(record.get("cameras", {}), camera.wavelengths)
            digest = record["data_digest"]
            return cls(Path(folder), config, camera, digest, provenance, kept=kept, **later)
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
            "cameras": self.several.stored(),
            "provenance": self.provenance.stored(),
            "init_digest": self.provenance.init_digest,
        }
        write_text(self.folder / RECORD, json.dumps(record, indent=2) + "\n")

    def update(self) -> None:
        """Writes the config and `extended_at` to the record, and keeps the rest of it."""
        record = json.loads((self.folder / RECORD).read_bytes())
        record |= {"config": self.config.nested(), "extended_at": self.extended_at}
        write_text(self.folder / RECORD, json.dumps(record, indent=2) + "\n")

    def is_empty(self) -> bool:
        """Returns whether the run has no checkpoint, log or result yet."""
        log = self.folder / "metrics.jsonl"
        has_log = log.exists() and log.stat().st_size > 0
        has_more = any((self.folder / name).exists() for name in ("results", BACKUPS))
        return self.saved_step() is None and not has_log and not has_more

    def discard(self) -> None:
        """Removes an empty run, so that its folder can be used again."""
        for name in reversed(RUN_PARTS):
            remove(self.folder / name)

    @property
    def final_step(self) -> int:
        """The step at which it is finished. A classical fit counts as one."""
        return 1 if self.config.method in CLASSICAL else self.config.train.steps

    def saved_step(self) -> int | None:
        """Returns the step of the newest finished checkpoint, if there is one."""
        # orbax renames a checkpoint to its bare step number once it is complete.
        steps = (int(path.name) for path in self._checkpoints.glob("*") if path.name.isdigit())
        return max(steps, default=None)

    def restore(self) -> Checkpoint:
        """Reads the newest checkpoint, as numpy arrays, and verifies its checksum."""
        if (step := self.saved_step()) is None:
            if divergence := describe_divergence(self.folder):
                raise InputError(f"{self.folder} has no checkpoint, since it {divergence}.")
            raise InputError(f"{self.folder} has no checkpoint yet. Train it further.")
        # orbax is slow to import, and a model file does not need it.
        from sissr_jax.runs.checkpoints import read_tree

        try:
            return Checkpoint(**read_tree(self._checkpoints / str(step)))
        except Exception as error:  # orbax and tensorstore wrap read failures in many types.
            raise InputError(
                f"The checkpoint {self._checkpoints / str(step)} is damaged. Restore it from a "
                "copy, or delete it to go back to the one before."
            ) from error

    @contextlib.contextmanager
    def saver(self) -> Iterator[Callable[[Checkpoint], None]]:
        """Yields a function that saves in the background. Exiting waits for it to finish."""
        from sissr_jax.runs.checkpoints import tree_saver

        with tree_saver(self._checkpoints) as save:
            yield lambda checkpoint: save(checkpoint.step, checkpoint._asdict())

    @property
    def backup(self) -> Path:
        """Where the run is kept while its folder holds one with other `train.steps`."""
        return self.folder / BACKUPS / str(self.config.train.steps)

    @property
    def files(self) -> Path:
        """The folder of its checkpoints: the backup, if a change of `train.steps` was cut short."""
        is_cut_short = (self.folder / BACKUPS).exists() and self.backup.exists()
        return self.backup if is_cut_short else self.folder

    @property
    def _checkpoints(self) -> Path:
        return self.files.resolve() / "checkpoints"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other processes out of a folder. The system frees the lock if this one dies.

    A folder that this creates is removed again if nothing is written to it.
    """
    created = [place for place in (folder, *folder.parents) if not place.exists()]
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
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # A parent may hold other runs by now.
                if created and [*folder.iterdir()] == [path]:
                    path.unlink()
                    for place in created:
                        place.rmdir()
