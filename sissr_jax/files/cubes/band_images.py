"""A folder with one grey image per band, each named by its band number or wavelength."""

import contextlib
import io
import json
import logging
import os
import re
import tempfile
from pathlib import Path

import numpy as np
import tifffile

from sissr_jax.cube import MAX_VALUES_IN_MEMORY, Cube, Rows, check_size
from sissr_jax.errors import InputError
from sissr_jax.files.atomic import replacing
from sissr_jax.files.cubes import metadata
from sissr_jax.files.cubes.band_order import (
    band_files,
    has_band_numbers,
    has_xmp_band,
    image_files,
    in_order,
    with_xmp_bands,
    xmp_bands,
)
from sissr_jax.files.cubes.lazy_arrays import Hints, LazyArray
from sissr_jax.files.damage import reading
from sissr_jax.files.images.formats import read_stored
from sissr_jax.files.wavelengths import labelled_wavelengths

logger = logging.getLogger(__name__)

SIDECAR = "cube.json"


def read_band(path: Path) -> np.ndarray | None:
    """Returns a grey image, even if it was saved as RGB or RGBA. Returns None for any other."""
    with reading(path):
        if path.suffix.lower() in (".tif", ".tiff"):  # It may be a cube, or have false colours.
            with tifffile.TiffFile(path) as file:
                check_size((*file.series[0].shape, 1), MAX_VALUES_IN_MEMORY)
                image = np.atleast_3d(file.asarray())
        else:
            image = read_stored(path).values[:]
    if image.ndim > 3 or image.shape[-1] > 4:
        return None
    is_grey = image.shape[-1] < 3 or (image[..., :3] == image[..., :1]).all()
    return image[..., 0] if is_grey else None


def read(path: Path, hints: Hints) -> Cube:
    has_sidecar = (path / SIDECAR).is_file()
    files, wavelengths = band_files(path), None
    is_unnamed = files and labelled_wavelengths([file.stem for file in files]) is None
    recorded = xmp_bands(files) if is_unnamed and has_xmp_band(files[0]) else {}
    if recorded and not has_band_numbers(files):
        files = sorted(recorded, key=recorded.__getitem__)
    elif files:
        files, wavelengths = in_order(files)
    elif has_sidecar and len(image_files(path)) == 1:
        files = image_files(path)
    elif inner := _inner_folder(path):
        return read(inner, hints)
    else:
        raise InputError(
            f"The folder {path} does not contain exactly one series of band images, such as "
            "a_01.png and a_02.png. If it contains cube files, pass one of them."
        )

    data = _stacked(files)
    if has_sidecar:
        with reading(path / SIDECAR):
            known = json.loads((path / SIDECAR).read_bytes())
            if known.get("bands", len(files)) != len(files):
                raise EOFError(f"it lists {known['bands']} bands, but there are {len(files)}")
            return metadata.with_metadata(Cube(data, known.get("wavelengths")), known)
    unclear = wavelengths is None and not has_band_numbers(files)
    names = np.array([file.stem for file in files]) if unclear else None
    white: float = np.iinfo(data.dtype).max if data.dtype.kind == "u" else 1
    if files[0].suffix.lower() == ".pgm":  # Its header gives the white level.
        white = read_stored(files[0]).white or white
    cube = Cube(data, wavelengths, band_names=names).divided(white)
    return with_xmp_bands(cube, [recorded[file] for file in files]) if recorded else cube


def parts(folder: Path) -> list[Path]:
    """Returns the files that make up the cube in a folder."""
    if not (files := band_files(folder)) and (inner := _inner_folder(folder)):
        return parts(inner)
    if (folder / SIDECAR).is_file():
        return [*(files or image_files(folder)), folder / SIDECAR]
    return files


def _inner_folder(path: Path) -> Path | None:
    """Returns a folder's only subfolder, if it has just one, as each scene of CAVE does."""
    inner = [entry for entry in path.iterdir() if entry.is_dir() and entry.name[0] not in "._"]
    return inner[0] if len(inner) == 1 else None


def _stacked(files: list[Path]) -> Rows:
    def band(file: Path, like: np.ndarray | None = None) -> np.ndarray:
        image = read_band(file)
        if image is None:
            raise InputError(f"{file} is not a grey image, so it cannot be a band. Remove it.")
        if like is not None and (image.shape, image.dtype) != (like.shape, like.dtype):
            raise InputError(f"{file} differs from {files[0].name} in size or depth. Replace it.")
        return image

    def load() -> np.ndarray:
        return np.stack([band(file, first) for file in files], axis=-1)

    first = band(files[0])
    _check_other_images(files, first.shape)
    return LazyArray.whole((*first.shape, len(files)), first.dtype, load).bands_last(2)


def _check_other_images(bands: list[Path], size: tuple[int, ...]) -> None:
    """Warns of other grey images of the same size, and rejects one that is named like a band."""
    stems = [path.stem.lower() for path in bands]
    start = os.path.commonprefix(stems).rstrip("0123456789_- ")  # noqa: RUF071
    for other in sorted(set(image_files(bands[0].parent)) - set(bands)):
        try:
            image = read_band(other)
        except InputError:
            logger.warning("%s cannot be read, and is ignored.", other)
            continue
        if image is None or image.shape != size:
            continue
        if re.match(rf"{re.escape(start)}[ _-]*\d", other.stem.lower()):
            raise InputError(
                f"{other} may be a band, but is not named like {bands[0].name}. Rename or move it."
            )
        logger.warning("%s is ignored, since it is not named like %s.", other, bands[0].name)


def write(path: Path, cube: Cube) -> None:
    """Writes a TIFF for each band. An existing folder is replaced only if it holds such a cube."""
    if path.exists() and any(
        not re.fullmatch(rf"band_\d+\.tif|{re.escape(SIDECAR)}", entry.name)
        for entry in path.iterdir()
    ):
        raise InputError(f"{path} contains other files, so it is not replaced. Pass a new folder.")
    data = cube.loaded().data
    known = metadata.metadata_fields(cube) | {"bands": data.shape[-1]}
    with contextlib.ExitStack() as afterwards, replacing(path) as new:
        new.mkdir()
        for band in range(data.shape[-1]):
            tifffile.imwrite(encoded := io.BytesIO(), data[..., band])
            (new / f"band_{band + 1:04}.tif").write_bytes(encoded.getvalue())
        (new / SIDECAR).write_text(json.dumps(known, default=np.ndarray.tolist))
        if path.exists():
            aside = tempfile.TemporaryDirectory(dir=path.parent, prefix=".")
            path.rename(Path(afterwards.enter_context(aside), "old"))
