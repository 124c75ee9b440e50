"""Finds the photos or the cubes in a folder, and works through a batch of photos."""

import contextlib
import logging
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from sissr_jax.errors import InputError
from sissr_jax.files.cubes import FORMATS, band_images, open_cube
from sissr_jax.files.cubes.envi_header import DATA_SUFFIXES
from sissr_jax.files.images.formats import RAW_SUFFIXES
from sissr_jax.photos.intervals import interval_files

logger = logging.getLogger(__name__)

PICTURE_MARK = "Patches sampled by sissr"
"""The text in a picture of a chart that tells it from a photo."""

_PHOTO_OR_CUBE = (".tif", ".tiff", ".exr", ".npy")
_PHOTO = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".heic", ".heif", ".hif", ".avif"),
    *(".jxl", ".jp2", ".j2k", ".jpx", ".bmp", ".ppm", ".pgm", ".pnm", *RAW_SUFFIXES),
)
_MAX_PHOTO_CHANNELS = 4
_REPORTS = 10  # A log gets up to this many lines of progress, each for as many photos or more.


def list_photos(
    paths: Iterable[str | os.PathLike[str]], channels: int = 3, skip: Iterable[object] = ()
) -> list[Path]:
    """Replaces each folder by its photos, without the files in `skip`, such as a mask."""
    photos = []
    for path in map(Path, paths):
        found = _contents(path, channels, skip)[0] if path.is_dir() else [path]
        if not found:
            raise InputError(f"The folder {path} has no photos. Pass the one that holds them.")
        photos += found
    return photos


def photos_or_cubes(paths: Iterable[Path], skip: Iterable[object]) -> tuple[list[Path], bool]:
    """Replaces each folder by its contents. Returns the files, and whether they are photos.

    A folder of band images is one cube, and so is a named file whose format may hold a cube.
    """
    photos: list[Path] = []
    cubes: list[Path] = []
    for path in paths:
        found = ([path], []) if path.suffix.lower() in _PHOTO else ([], [path])
        if path.is_dir():
            inside = ([], []) if _holds_bands(path) else _contents(path, 3, skip)
            found = inside if any(inside) else ([], [path])
        photos, cubes = photos + found[0], cubes + found[1]
    if photos and cubes:
        raise InputError(
            f"{photos[0]} is a photo, and {cubes[0]} is taken as a cube. Pass only one kind, or "
            "add --calibration or --model to measure photos."
        )
    return photos or cubes, bool(photos)


def picture_path(cube: Path) -> Path:
    """Returns the path for the picture of a cube's chart."""
    cube = cube.resolve() if cube.name in ("", "..") else cube
    return cube.with_name(f"{cube.stem}_patches.png")


def is_picture(path: Path) -> bool:
    """Returns whether a file is the picture of a chart that `reconstruct` wrote."""
    if not (path.name.endswith("_patches.png") and path.is_file()):
        return False
    with path.open("rb") as file:
        return PICTURE_MARK.encode() in file.read(256)


def for_each_photo(photos: Sequence[Path], work: Callable[[Path], None]) -> dict[str, str]:
    """Calls `work` on each photo. Logs the failures, and returns their reasons by path.

    The error of a single photo is raised. A long batch shows its progress even in a log file.
    """
    from tqdm import tqdm

    failures: dict[str, str] = {}
    if len(photos) == 1:
        work(photos[0])
        return failures
    bar = tqdm(photos, unit="photo", leave=False, mininterval=1, disable=None)
    for done, path in enumerate(bar):
        if bar.disable and done and done % max(len(photos) // _REPORTS, _REPORTS) == 0:
            logger.info("%d of %d photos are done.", done, len(photos))
        try:
            work(path)
        except (InputError, OSError) as error:
            if str(error) not in failures.values():  # A wrong option fails for every photo alike.
                with tqdm.external_write_mode():
                    logger.error("sissr: %s", error)
            failures[str(path)] = str(error)
    if failures:
        logger.error("sissr: %d of %d photos failed.", len(failures), len(photos))
    return failures


def _contents(folder: Path, channels: int, skip: Iterable[object]) -> tuple[list[Path], list[Path]]:
    """Returns a folder's photos and its cubes, in the order of the numbers in their names."""
    skipped = {Path(name).resolve() for name in skip if isinstance(name, str | os.PathLike)}
    photos, cubes = [], []
    for path in sorted(folder.iterdir(), key=_natural_order):
        suffix = path.suffix.lower()
        if path.name.startswith(".") or path.resolve() in skipped or is_picture(path):
            continue
        if path.is_dir():
            cubes += [path] * (path / band_images.SIDECAR).is_file()
        elif suffix in _PHOTO or (suffix in _PHOTO_OR_CUBE and not _is_cube(path, channels)):
            photos.append(path)
        elif suffix in FORMATS and suffix not in DATA_SUFFIXES:
            cubes.append(path)
    bounds = {bound for cube in cubes for bound in interval_files(cube)}
    return photos, [cube for cube in cubes if cube not in bounds]


def _is_cube(path: Path, channels: int) -> bool:
    with contextlib.suppress(InputError, OSError):  # It fails again, with a message, as a photo.
        return open_cube(path).data.shape[-1] > max(channels, _MAX_PHOTO_CHANNELS)
    return False


def _holds_bands(folder: Path) -> bool:
    if (folder / band_images.SIDECAR).is_file():
        return True
    for path in band_images.band_files(folder):
        with contextlib.suppress(InputError):
            return band_images.read_band(path) is not None
    return False


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name
