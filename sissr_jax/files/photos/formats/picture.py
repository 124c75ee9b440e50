"""JPEG, WebP, and whatever else Pillow opens."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from sissr_jax.errors import InputError
from sissr_jax.files.photos.spaces import SRGB, from_exif
from sissr_jax.files.photos.stored import Stored, too_large

# Printers' profiles and editors' XMP outgrow the 1 MiB that Pillow allows a chunk by default.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


def open_picture(path: Path) -> Image.Image:
    """Opens a file with Pillow, and tells its limits from damage."""
    try:
        return Image.open(path)
    except Image.DecompressionBombError:
        raise too_large() from None
    except ValueError as error:
        if "MAX_TEXT" not in str(error):
            raise
        limit = PngImagePlugin.MAX_TEXT_MEMORY // 2**20
        raise InputError(f"Its metadata is past the limit of {limit} MiB. Strip it.") from None


def read(path: Path) -> Stored:
    try:
        image = open_picture(path)
    except UnidentifiedImageError:
        raise InputError(
            f"{path} is not a JPEG, PNG, TIFF, HEIC, camera raw or other photo that sissr reads. "
            "Convert it to one."
        ) from None
    with image:
        plain = image.mode in ("L", "RGB", "RGBA", "CMYK", "F") or image.mode.startswith("I")
        values = np.atleast_3d(np.asarray(image if plain else image.convert("RGBA")))
        exif = image.getexif()
        declared = image.info.get("icc_profile") or from_exif(exif)
        if declared is None and ExifTags.Base.Make in exif:
            declared = SRGB  # A camera's own JPEG is never linear.
        orientation = exif.get(ExifTags.Base.Orientation, 1)
        return Stored(values, declared, orientation, colours=4 if image.mode == "CMYK" else None)
