"""The base class for the NTIRE data sets: numbered .mat files, and linear 8-bit images."""

import abc
import functools
import os
import re
from pathlib import Path
from typing import ClassVar

import tensorflow_datasets as tfds

from sissr_jax.errors import InputError
from sissr_jax.files.cubes import open_cube
from sissr_jax.files.images.linear import read_linear_rgb

from .base import SPLITS, CubeBuilder, Scene


class ChallengeBuilder(CubeBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Validates on training scenes 1, 11, 21, ..., and tests on the official validation scenes."""

    PREFIX: ClassVar[str]
    IMAGE_ENDING: ClassVar[str]
    LAST_TRAINING_SCENE: ClassVar[int]
    HOW_TO_GET: ClassVar[str]

    @property
    def follows_rules(self) -> bool:  # type: ignore[override]
        return self.reading.measured

    @abc.abstractmethod
    def cube_folders(self, source: Path) -> list[Path]:
        """Returns the folders that contain the cubes."""

    def files(self) -> list[Path]:
        return [*self._cubes.values(), *self._images.values()]

    def scenes(self, downloads: tfds.download.DownloadManager) -> dict[str, list[Scene]]:
        splits: dict[str, list[Scene]] = {split: [] for split in SPLITS}
        for number, path in self._cubes.items():
            image = self._images.get(number)
            read_image = functools.partial(read_linear_rgb, image, "linear") if image else None
            split = "validation" if number % 10 == 1 else "train"
            splits["test" if number > self.LAST_TRAINING_SCENE else split].append(
                Scene(path.stem, functools.partial(open_cube, path, band_axis=2), read_image)
            )
        return splits

    @functools.cached_property
    def _cubes(self) -> dict[int, Path]:
        if self.source is None:
            raise InputError(f"{self.name} cannot be downloaded for you. {self.HOW_TO_GET}")
        cubes: dict[int, Path] = {}
        for folder in self.cube_folders(self.source):
            if not (found := self._numbered(folder, ".mat")):
                raise InputError(f"There are no cubes in {folder}. {self.HOW_TO_GET}")
            cubes |= found
        return cubes

    @functools.cached_property
    def _images(self) -> dict[int, Path]:
        wanted = self.source and self.reading.measured
        return self._numbered(self.source, self.IMAGE_ENDING) if self.source and wanted else {}

    def _numbered(self, folder: Path, ending: str) -> dict[int, Path]:
        pattern = re.compile(rf"{self.PREFIX}_(\d{{4}}){re.escape(ending)}", re.IGNORECASE)
        found: dict[int, Path] = {}
        for top, _, names in os.walk(folder, followlinks=True):
            for match in filter(None, map(pattern.fullmatch, names)):
                if found.setdefault(int(match[1]), Path(top, match[0])) != Path(top, match[0]):
                    raise InputError(f"{folder} holds {match[0]} twice. Keep one copy.")
        return dict(sorted(found.items()))
