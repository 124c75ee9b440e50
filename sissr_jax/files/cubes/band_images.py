"""A folder with one grey image per band, each named by its band number or wavelength."""

import collections
import contextlib
import html
import io
import json
import logging
import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile

from sissr_jax.cube import MAX_VALUES_IN_MEMORY, Cube, Rows, check_size
from sissr_jax.errors import InputError
from sissr_jax.files.atomic import replacing
from sissr_jax.files.cubes import metadata
from sissr_jax.files.cubes.lazy_arrays import Hints, LazyArray
from sissr_jax.files.cubes.metadata import BandList, with_bands
from sissr_jax.files.damage import reading
from sissr_jax.files.images.formats import read_stored
from sissr_jax.files.wavelengths import (
    NUMBER,
    are_consecutive,
    has_unit,
    labelled_wavelengths,
    number_columns,
)

logger = logging.getLogger(__name__)

SIDECAR = "cube.json"

_LOSSLESS, _LOSSY = (".png", ".tif", ".tiff", ".bmp", ".pgm"), (".jpg", ".jpeg")
_FIRST_FRAME = 100

_XMP_CENTRE = "CentralWavelength"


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
    recorded = _xmp_bands(files) if is_unnamed and _has_xmp_band(files[0]) else {}
    if recorded and not _has_band_numbers(files):
        files = sorted(recorded, key=recorded.__getitem__)
    elif files:
        files, wavelengths = _in_order(files)
    elif has_sidecar and len(_image_files(path)) == 1:
        files = _image_files(path)
    elif inner := _inner_folder(path):
        return read(inner, hints)
    else:
        raise InputError(
            f"{path} is a folder, but does not contain exactly one series of band images, such as "
            "a_01.png and a_02.png. If it contains cube files, pass one of them."
        )

    data = _stacked(files)
    if has_sidecar:
        with reading(path / SIDECAR):
            known = json.loads((path / SIDECAR).read_bytes())
            if known.get("bands", len(files)) != len(files):
                raise EOFError(f"it lists {known['bands']} bands, but there are {len(files)}")
            return metadata.with_metadata(Cube(data, known.get("wavelengths")), known)
    unclear = wavelengths is None and not _has_band_numbers(files)
    names = np.array([file.stem for file in files]) if unclear else None
    white: float = np.iinfo(data.dtype).max if data.dtype.kind == "u" else 1
    if files[0].suffix.lower() == ".pgm":  # Its header gives the white level.
        white = read_stored(files[0]).white or white
    cube = Cube(data, wavelengths, band_names=names).divided(white)
    return _with_xmp_bands(cube, [recorded[file] for file in files]) if recorded else cube


def parts(folder: Path) -> list[Path]:
    """Returns the files that make up the cube in a folder."""
    if not (files := band_files(folder)) and (inner := _inner_folder(folder)):
        return parts(inner)
    if (folder / SIDECAR).is_file():
        return [*(files or _image_files(folder)), folder / SIDECAR]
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
    for other in sorted(set(_image_files(bands[0].parent)) - set(bands)):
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


def _image_files(folder: Path) -> list[Path]:
    """Returns a folder's images, without JPEG previews of the others."""
    files = sorted(path for path in folder.iterdir() if path.is_file() and path.name[0] != ".")
    lossless = [path for path in files if path.suffix.lower() in _LOSSLESS]
    stems = {path.stem.lower() for path in lossless}
    lossy = [path for path in files if path.suffix.lower() in _LOSSY]
    return lossless + [path for path in lossy if path.stem.lower() not in stems]


def band_files(folder: Path) -> list[Path]:
    """Returns the folder's single series of band images, or an empty list.

    A series has wavelengths in its names or its XMP, or names that differ only in numbers.
    """
    series = collections.defaultdict(list)
    for path in _image_files(folder):
        pattern = "" if has_unit(path.stem) else re.sub(NUMBER, "#", path.stem.lower())
        series[pattern].append(path)
    found = [paths for paths in series.values() if len({path.stem for path in paths}) > 1]
    if len(found) > 1:
        found = [paths for paths in found if any(p.suffix.lower() in _LOSSLESS for p in paths)]
    if len(found) == 1:
        return found[0]
    recorded = list(filter(_has_xmp_band, _image_files(folder)))
    return recorded if len(recorded) > 1 else []


def _in_order(files: list[Path]) -> tuple[list[Path], np.ndarray | None]:
    """Returns the files in band order, and the wavelengths if the names contain them."""
    stems = [path.stem for path in files]
    columns = [np.array(column, float) for column in number_columns(stems)]
    wavelengths = labelled_wavelengths(stems)
    if wavelengths is not None and not has_unit(stems[0]) and are_consecutive(wavelengths):
        wavelengths = None
    if wavelengths is None and not columns:
        raise InputError(f"The order of the images in {files[0].parent} is unclear. Number them.")
    places = columns[0] if wavelengths is None else wavelengths
    if wavelengths is None:
        places = next((x for x in columns if len(set(x)) == len(x)), places)
    order = np.argsort(places, kind="stable")
    if (twice := np.flatnonzero(np.diff(places[order]) == 0)).size:
        first, second = (files[i] for i in order[twice[0] : twice[0] + 2])
        raise InputError(f"{first} and {second.name} are the same band. Keep one.")
    if wavelengths is None:
        _check_gaps([files[i] for i in order], places[order])
    elif indices := [x for x in columns if x.min() in (0, 1) and are_consecutive(x)]:
        _warn_of_gaps([files[i] for i in np.argsort(indices[0])], np.sort(indices[0]))
    return [files[i] for i in order], None if wavelengths is None else wavelengths[order]


def _has_band_numbers(files: list[Path]) -> bool:
    """Returns whether the names contain band numbers. Large numbers may be frame numbers."""
    columns = number_columns([path.stem for path in files])
    return any(min(map(float, column)) < _FIRST_FRAME for column in columns)


def _check_gaps(files: list[Path], numbers: np.ndarray) -> None:
    if numbers[0] >= _FIRST_FRAME:
        _warn_of_gaps(files, numbers)
    elif (gaps := np.flatnonzero(np.diff(numbers) != 1)).size:
        before = files[gaps[0]]
        raise InputError(f"{before.parent} lacks the band after {before.name}. Copy it again.")


def _warn_of_gaps(files: list[Path], numbers: np.ndarray) -> None:
    steps = np.diff(numbers)
    if (gaps := np.flatnonzero(steps != steps.min())).size:
        logger.warning("The numbers skip after %s, so a band may be missing.", files[gaps[0]])


class _XmpBand(NamedTuple):
    """The centre, width (both in nm) and name that a drone camera records in a TIFF's XMP."""

    wavelength: float
    fwhm: float
    name: str


def _has_xmp_band(path: Path) -> bool:
    return bool(_xmp_value(_xmp_packet(path), _XMP_CENTRE))


def _xmp_bands(files: list[Path]) -> dict[Path, _XmpBand]:
    found: dict[Path, _XmpBand] = {}
    for file in files:
        packet = _xmp_packet(file)
        centre, width, name = (
            _xmp_value(packet, x) for x in (_XMP_CENTRE, "WavelengthFWHM", "BandName")
        )
        if not centre:
            raise InputError(f"{file} records no wavelength, unlike {files[0].name}. Move it away.")
        if twin := next((x for x in found if found[x].wavelength == float(centre)), None):
            raise InputError(
                f"{twin} and {file.name} are both the band at {centre} nm. Put each capture in a "
                "folder by itself."
            )
        found[file] = _XmpBand(float(centre), float(width or 0), name)
    return found


def _with_xmp_bands(cube: Cube, listed: list[_XmpBand]) -> Cube:
    centres, widths, names = zip(*listed, strict=True)
    fwhm = BandList(np.array(widths if all(widths) else []), "nm")
    return with_bands(cube, BandList(np.array(centres), "nm"), fwhm, np.empty(0), names)


def _xmp_packet(path: Path) -> str:
    if path.suffix.lower() not in (".tif", ".tiff"):
        return ""
    try:
        with reading(path), tifffile.TiffFile(path) as file:
            packet = file.pages.first.tags.valueof("XMP", "")
    except InputError:  # Damage is reported if the image is read as a band.
        return ""
    return packet if isinstance(packet, str) else bytes(packet).decode(errors="replace")


def _xmp_value(packet: str, name: str) -> str:
    """Reads a property that is written as an attribute, an element or a list of one."""
    found = re.search(rf"""\w:{name}(?:\s*=\s*["']|>(?:\s*<rdf:\w+>)*)([^<"']*)""", packet)
    return html.unescape(found[1]).strip() if found else ""
