"""What the builders share: one cube a record, and a prepared folder that belongs to its source."""

import abc
import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np
import tensorflow_datasets as tfds
from tqdm import tqdm

from sissr_jax.errors import InputError
from sissr_jax.files.colour_tables import VISIBLE

SPLITS = ("train", "validation", "test")


class Scene(NamedTuple):
    """A name, and a function that reads the cube of shape (height, width, bands)."""

    name: str
    read: Callable[[], np.ndarray]


class CubeBuilder(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A data set of cubes with the splits `train`, `validation` and `test`.

    A subclass gives its `files` and `scenes`. The prepared folder is named after the files' paths,
    sizes and times, so a different or changed source is prepared anew. Each cube is a shard of
    its own, since tfds would otherwise hold a gigabyte of them to shuffle.

    The metadata has the `wavelengths`, each split's `scenes` with name and size, and a `digest` of
    the content. `VERSION` is the format version of the prepared set.
    """

    VERSION = tfds.core.Version("1.0.0")
    wavelengths = VISIBLE

    def __init__(self, *, source: str = "", download: bool = False, **kwargs: Any) -> None:
        self.source = Path(source).expanduser().resolve() if source else None
        self.download = download
        if self.source and not self.source.exists():
            raise InputError(f"The data folder {self.source} does not exist. Check data.source.")
        stats = [(path, path.stat()) for path in sorted(self.files())]
        stamps = [(os.fspath(p), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for p, s in stats]
        name = hashlib.sha256(repr(stamps).encode()).hexdigest()[:16] if stamps else "default"
        kwargs = {
            "config": tfds.core.BuilderConfig(name=name),
            "file_format": "array_record",
        } | kwargs
        super().__init__(**kwargs)

    @abc.abstractmethod
    def files(self) -> Iterable[Path]:
        """Returns every file of the user's that `scenes` reads."""

    @abc.abstractmethod
    def scenes(self, downloads: tfds.download.DownloadManager) -> Mapping[str, list[Scene]]:
        """Returns the scenes of each split, in a fixed order."""

    def prepare(self) -> None:
        """Prepares the set unless that is done. Other processes that want it wait."""
        if not self.is_prepared():
            Path(self.data_dir).parent.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(f"{self.data_dir}.lock"):
                config = tfds.download.DownloadConfig(try_download_gcs=False)
                self.download_and_prepare(download_config=config)
                self.info.read_from_directory(self.data_dir)

    def _info(self) -> tfds.core.DatasetInfo:
        cube = tfds.features.Tensor(
            shape=(None, None, len(self.wavelengths)),
            dtype=np.float32,
            encoding=tfds.features.Encoding.BYTES,
        )
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict({"name": tfds.features.Text(), "cube": cube}),
            metadata=tfds.core.MetadataDict(),
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Any]]]:
        scenes, digest, metadata = self.scenes(dl_manager), hashlib.sha256(), self.info.metadata
        if empty := [split for split in SPLITS if not scenes.get(split)]:
            raise InputError(
                f"{self.source} has no {empty[0]} scene. See docs/data.md for the splits."
            )
        metadata.update(wavelengths=self.wavelengths.tolist(), scenes={s: [] for s in SPLITS})
        total = sum(map(len, scenes.values()))
        progress = tqdm(desc=f"Preparing {self.name}", total=total, leave=False, disable=None)

        def shard(split: str, scene: Scene) -> Iterator[tuple[str, dict[str, Any]]]:
            cube = np.ascontiguousarray(scene.read(), np.float32)
            if not np.isfinite(cube).all():
                raise InputError(f"The scene {scene.name} has NaN or infinite values. Remove it.")
            digest.update(f"{split}/{scene.name}/{cube.shape}".encode())
            digest.update(cube.data)
            metadata["digest"] = digest.hexdigest()
            metadata["scenes"][split].append({"name": scene.name, "size": cube.shape[:2]})
            progress.update()
            if progress.n == total:
                progress.close()
            yield scene.name, {"name": scene.name, "cube": cube}

        return {s: [functools.partial(shard, s, scene) for scene in scenes[s]] for s in SPLITS}

    def _log_download_bytes(self) -> None:
        """Is silent: tfds would announce a download on stdout."""

    def _log_download_done(self) -> None:
        """Is silent, likewise."""
