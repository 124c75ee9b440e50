"""Tells a photo's format by its first bytes, since suffixes often lie."""

import importlib
import logging
import re
import warnings
from pathlib import Path

from sissr_jax.errors import InputError
from sissr_jax.files.photos.stored import Stored

RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".kdc", ".mos", ".mrw"),
    *(".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw", ".x3f"),
)
# The first match names a module here, which has `read(path)` and is imported only then.
_SIGNATURES = {
    "picture": rb"\xff\xd8\xff|RIFF....WEBP",
    "png": rb"\x89PNG",
    "raw": rb"II\*\0....CR|....ftypcrx |FUJIFILM|IIR[OS]|MMOR|IIU\0|\0MRM|FOVb|II....HEAPCCDR",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "avif": rb"....ftyp(avi[fs]|m[is]f1(....){1,6}avi[fs])",
    "heic": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "jpeg_xl": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "jpeg_2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "exr": rb"v/1\x01",
    "netpbm": rb"P[2356][\s#]",
    "npy": rb"\x93NUMPY",
}

# It logs what libpng thinks of chunks that are read here, and of damage that gets our message.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def format_of(path: Path) -> str:
    """Returns the name of the module that reads a file."""
    with path.open("rb") as file:
        start = file.read(64)
    matches = (name for name, pattern in _SIGNATURES.items() if re.match(pattern, start, re.DOTALL))
    name = next(matches, None)
    if name in (None, "tiff") and path.suffix.lower() in RAW_SUFFIXES:
        return "raw"
    return name or "picture"


def read_stored(path: Path) -> Stored:
    """Returns the numbers of a photo, and what it says of them."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the photos in it.")
    reader = importlib.import_module(f"{__name__}.{format_of(path)}")
    with warnings.catch_warnings(action="ignore"):  # Pillow warns of size, and of odd EXIF.
        stored: Stored = reader.read(path)
    shape = stored.values.shape
    if len(shape) != 3 or not all(shape) or shape[-1] - stored.channels not in (0, 1):
        raise InputError(f"{path} has shape {shape}, not (height, width, 3). Use a photo.")
    return stored
