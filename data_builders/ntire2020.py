"""The cubes of the NTIRE2020 spectral reconstruction challenge (Arad et al., 2020)."""

import functools
import re
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

from sissr_jax.errors import InputError
from sissr_jax.files.cubes import read_cube

from .base import SPLITS, CubeBuilder, Scene

TRAIN, OFFICIAL_VALIDATION = "NTIRE2020_Train_Spectral", "NTIRE2020_Validation_Spectral"
_CUBE_FILE = re.compile(r"ARAD_HS_(\d{4})\.mat", re.IGNORECASE)
_HOW = (
    "Register for CodaLab competition 22225, and set data.source to the folder that holds "
    f"{TRAIN} and {OFFICIAL_VALIDATION}, with files like ARAD_HS_0001.mat."
)


class Ntire2020(CubeBuilder):
    """NTIRE2020, as stored. Scenes 1, 11, 21, ... validate, and the official validation tests."""

    def files(self) -> list[Path]:
        return [*self._cubes(TRAIN).values(), *self._cubes(OFFICIAL_VALIDATION).values()]

    def scenes(self, downloads: tfds.download.DownloadManager) -> dict[str, list[Scene]]:
        splits: dict[str, list[Scene]] = {split: [] for split in SPLITS}
        for folder in (TRAIN, OFFICIAL_VALIDATION):
            for number, path in self._cubes(folder).items():
                split = "test" if folder != TRAIN else "validation" if number % 10 == 1 else "train"
                splits[split].append(Scene(path.stem, functools.partial(self._read, path)))
        return splits

    def _cubes(self, folder: str) -> dict[int, Path]:
        if self.source is None:
            raise InputError(f"NTIRE2020 cannot be downloaded for you. {_HOW}")
        paths = sorted((self.source / folder).glob("*"))
        cubes = {int(match[1]): p for p in paths if (match := _CUBE_FILE.fullmatch(p.name))}
        if not cubes:
            raise InputError(f"There are no cubes in {self.source / folder}. {_HOW}")
        return cubes

    def _read(self, path: Path) -> np.ndarray:
        data = read_cube(path).data
        if data.shape[-1] != len(self.wavelengths):
            raise InputError(f"{path} has shape {data.shape}, without 31 bands last. Replace it.")
        return data
