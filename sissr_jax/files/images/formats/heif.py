"""HEIC and AVIF. libheif reads the container that they share, but decodes only HEIC."""

import contextlib
from pathlib import Path

import imagecodecs
import numpy as np
import pi_heif
from PIL import Image

from sissr_jax.files.images import spaces
from sissr_jax.files.images.capture import DAMAGED_EXIF, capture_of
from sissr_jax.files.images.develop import StoredPhoto, check_pixels
from sissr_jax.files.images.formats.pillow import open_picture


def read_heic(path: Path) -> StoredPhoto:
    """Reads HEIC. libheif applies irot and imir, which the EXIF orientation only repeats."""
    file, declared, white = _opened(path)
    values = np.atleast_3d(np.array(file))  # A view would outlive its memory.
    capture, straight = capture_of(_exif(file.info)), not file.premultiplied_alpha
    return StoredPhoto(values, declared, white=white, straight_alpha=straight, capture=capture)


def read_avif(path: Path) -> StoredPhoto:
    """Reads AVIF. Pillow supplies the orientation, but would reduce 10 and 12 bits to 8."""
    _, declared, white = _opened(path)
    with open_picture(path) as image:
        capture = capture_of(image.getexif())
    values = np.atleast_3d(imagecodecs.avif_decode(path.read_bytes(), index=0))
    return StoredPhoto(values, declared, capture.orientation, white, capture=capture)


def _opened(path: Path) -> tuple[pi_heif.HeifFile, spaces.Space | bytes, int]:
    """Returns the file, its colour space and its value for white."""
    file = pi_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_pixels(*file.size)
    return file, file.info.get("icc_profile") or _space(file.info), 2 ** file.info["bit_depth"] - 1


def _space(info: dict) -> spaces.Space:
    nclx = info.get("nclx_profile")
    codes = (nclx["color_primaries"], nclx["transfer_characteristics"]) if nclx else ()
    if set(codes) - {spaces.UNSPECIFIED}:
        return spaces.from_codes(*codes)
    return spaces.from_exif(_exif(info)) or spaces.SRGB


def _exif(info: dict) -> Image.Exif:
    exif = Image.Exif()
    with contextlib.suppress(*DAMAGED_EXIF):
        exif.load(info["exif"] or b"")
    return exif
