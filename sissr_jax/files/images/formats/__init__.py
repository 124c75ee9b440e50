"""Detects a photo's format from its first bytes, since suffixes are often wrong."""

import logging
import pkgutil
import re
import warnings
from collections.abc import Callable
from pathlib import Path

from sissr_jax.errors import InputError
from sissr_jax.files.images.develop import StoredPhoto

RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".gpr", ".iiq", ".kdc", ".mos"),
    *(".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw", ".x3f"),
)
TIFF_SIGNATURE = rb"II[*+]\0|MM\0[*+]"
# The first match names the reader. Its module, with its library, is imported only then.
_SIGNATURES = {
    "pillow:read": rb"\xff\xd8\xff|RIFF....WEBP",
    "pillow:read_png": rb"\x89PNG",
    "raw:read": rb"II(\*\0....CR|R[OS]|U\0|....HEAPCCDR)|....ftypcrx |FUJIFILM|MMOR|\0MRM|FOVb",
    "tiff:read": TIFF_SIGNATURE,
    "heif:read_avif": rb"....ftyp(avi[fs]|m[is]f1(....){1,6}avi[fs])",
    "heif:read_heic": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "jpeg_xl:read": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "jpeg_2000:read": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "exr:read": rb"v/1\x01",
    "netpbm_and_npy:read_netpbm": rb"P[2356][\s#]",
    "netpbm_and_npy:read_npy": rb"\x93NUMPY",
}

# Silences libpng's warnings about chunks that sissr reads itself and damage that sissr reports.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def reader_of(path: Path) -> str:
    """Returns the name of the function that reads a file."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Pass the photos in it.")
    with path.open("rb") as file:
        start = file.read(64)
    matches = (name for name, pattern in _SIGNATURES.items() if re.match(pattern, start, re.DOTALL))
    name = next(matches, None)
    if name in (None, "tiff:read") and path.suffix.lower() in RAW_SUFFIXES:
        return "raw:read"
    return name or "pillow:read"


def read_stored(path: Path) -> StoredPhoto:
    """Returns a photo's stored values and their metadata."""
    read = _load(reader_of(path))
    with warnings.catch_warnings(action="ignore"):  # Pillow warns of size, and of odd EXIF.
        # The TIFF reader returns None for camera raw, whose first bytes are those of any TIFF.
        stored: StoredPhoto = read(path) or _load("raw:read")(path)
    shape = stored.values.shape
    if len(shape) != 3 or not all(shape) or shape[-1] - stored.channels not in (0, 1):
        raise InputError(f"{path} has shape {shape}, not (height, width, 3). Use a photo.")
    return stored


def _load(reader: str) -> Callable:
    return pkgutil.resolve_name(f"{__name__}.{reader}")
