"""Reads an image with any number of channels, from a photo format or a cube format."""

import contextlib
import logging
import re
from pathlib import Path

import numpy as np
import tifffile

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.files.cubes import FORMATS, cube_files, open_cube
from sissr_jax.files.damage import quiet
from sissr_jax.files.images.develop import StoredPhoto, check_pixels
from sissr_jax.files.images.formats import read_stored, reader_of
from sissr_jax.files.images.sensors import Sensor
from sissr_jax.files.images.spaces import LINEAR

logger = logging.getLogger(__name__)

_TIFF, _NPY, _EXR = "tiff:read", "netpbm_and_npy:read_npy", "exr:read"
_ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)
_PLAIN = (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
_COLOUR_OR_ALPHA = re.compile(r"(.*\.)?([RGBAY]|red|green|blue|alpha)", re.IGNORECASE)
_SPECTRAL = re.compile(r"(.*\.)?(S0|T)\.\d.*")
# A channel definition box with two or four entries, of which one has the type of an opacity.
_JP2_ALPHA = re.compile(rb"cdef\0[\x02\x04](.{6}){0,3}..\0[\x01\x02]", re.DOTALL)


def read_channels(path: Path, count: int | None = None) -> StoredPhoto:
    """Returns an image's stored values. Only a channel that is declared as alpha counts as alpha.

    `count` is the expected number of channels, which decides what the file leaves open.
    """
    reader = reader_of(path)
    if _is_cube_file(path) or _is_spectral_exr(path):
        return _stored(_open(path, count).loaded().data)._replace(declared=LINEAR)
    if reader == _NPY and np.load(path, mmap_mode="r").shape[2:] not in [(), (1,), (3,)]:
        return _stored(_open_array(path, count).loaded().data)
    if reader == _TIFF and (values := _tiff_channels(path, count)) is not None:
        return _stored(values)
    stored = read_stored(path)
    has_extra = stored.values.shape[-1] > stored.channels
    if reader == "jpeg_2000:read" and has_extra and not _JP2_ALPHA.search(path.read_bytes()):
        return _stored(stored.values)._replace(white=stored.white)
    return stored


def read_for_camera(path: Path, count: int) -> StoredPhoto:
    """Returns the stored values of an image from a camera with `count` channels."""
    stored = read_channels(path, count)
    if isinstance(stored.declared, Sensor) and count != 3:
        raise InputError(
            f"Camera raw is read only as RGB, but the model takes {channel_count(count)}. Save the "
            "channels as a TIFF."
        )
    has_alpha = stored.values.shape[-1] > stored.channels
    is_photo_for_rgb = count == 3 and not stored.is_multichannel
    if not is_photo_for_rgb and (stored.channels != count or stored.is_cmyk):
        shape = f"{stored.values.shape}{' including alpha' * has_alpha}"
        raise InputError(
            f"It has shape {shape}, but the model takes {channel_count(count)}. Use a model for "
            "this camera, or save only the model's channels, as a TIFF or .npy."
        )
    if others := other_exr_channels(path):
        logger.warning("Ignoring the channels %s of %s.", ", ".join(others), path)
    if has_alpha and reader_of(path) == _TIFF and np.ptp(stored.values[..., -1]):
        logger.warning("The last channel of %s is declared as alpha, and is used as such.", path)
    # These formats are made for arrays, so their integers have no transfer curve by default.
    if count == 1 and stored.declared is None and reader_of(path) in (_TIFF, _NPY):
        return stored._replace(declared=LINEAR)
    return stored


def channel_count(count: int) -> str:
    """Returns a count in words, as in `1 channel` or `4 channels`."""
    return f"{count} channel{'s' * (count != 1)}"


def image_files(path: Path) -> list[Path]:
    """Returns the files that make up an image, such as an ENVI header and its data."""
    return cube_files(path) if _is_cube_file(path) else [path]


def other_exr_channels(path: Path) -> list[str]:
    """Returns the channels of an OpenEXR photo that are neither colour nor alpha."""
    names = [] if _is_spectral_exr(path) else _exr_channels(path)
    return [name for name in names if not _COLOUR_OR_ALPHA.fullmatch(name)]


def _is_spectral_exr(path: Path) -> bool:
    return any(map(_SPECTRAL.fullmatch, _exr_channels(path)))


def _exr_channels(path: Path) -> list[str]:
    if reader_of(path) != _EXR:
        return []
    import OpenEXR

    with quiet():
        parts = OpenEXR.File(str(path), header_only=True).parts
    return [channel.name for part in parts for channel in part.header["channels"]]


def _is_cube_file(path: Path) -> bool:
    """Returns whether a file is in a format that holds cubes but no photos."""
    suffix = path.suffix.lower()
    if suffix not in FORMATS or suffix in (".tif", ".tiff", ".npy", ".exr"):
        return False
    return all(file.is_file() for file in cube_files(path)) or suffix == ".hdr"


def _stored(values: np.ndarray) -> StoredPhoto:
    """Describes an array whose last axis holds only channels."""
    check_pixels(*values.shape[:2])
    count, white = values.shape[-1], None
    if values.dtype.kind != "f":  # Wider integers have no usual white level.
        white = np.iinfo(values.dtype).max if values.dtype.itemsize <= 2 else 1
    return StoredPhoto(values, white=white, colours=count, is_multichannel=count != 3)


def _open(path: Path, count: int | None) -> Cube:
    with contextlib.suppress(InputError):  # Any error but an ambiguous axis is raised again below.
        return open_cube(path, bands=count)
    return _open_array(path, count)


def _open_array(path: Path, count: int | None) -> Cube:
    """Opens an array with unnamed axes. Its channels are last, unless they can only be first."""
    cube = open_cube(path, band_axis=2)
    first, middle, last = cube.data.shape
    return open_cube(path, band_axis=0) if last != count and first < min(middle, last) else cube


def _tiff_channels(path: Path, count: int | None) -> np.ndarray | None:
    """Returns the channels of a multichannel TIFF, or None for a grey, colour or raw photo."""
    with tifffile.TiffFile(path) as file:
        pages = [page.aspage() for page in file.pages]
        pages = [page for page in pages if not (page.is_reduced or page.is_mask)]
        if not pages or pages[0].photometric not in _PLAIN or file.pages.first.is_dng:
            return None
        page, series = pages[0], file.series[0]
    if page.samplesperpixel == 1:
        is_stack = series.size > page.size or sum(x.shape == page.shape for x in pages) > 1
        is_array = series.axes == "QYX"
        if not is_stack or (is_array and series.shape[-1] == 3):
            return None
        return (_open_array if is_array else _open)(path, count).loaded().data

    extra = enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples))
    alpha = [index for index, kind in extra if kind in _ALPHA]
    # By default, writers mark the last of four channels as alpha, whatever it holds.
    may_be_channel = bool(alpha) and page.samplesperpixel == count == 4
    is_photo = page.samplesperpixel - len(alpha) in (1, 3) and page.samplesperpixel <= 4
    if is_photo and not may_be_channel:
        return None
    values = open_cube(path).loaded().data
    if may_be_channel and (values[..., -1] != 2**page.bitspersample - 1).any():
        return values
    return np.delete(values, [index for index in alpha if index < values.shape[-1]], axis=-1)
