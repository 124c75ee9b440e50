"""Reads a photo as upright linear RGB.

Each format's reader returns a `StoredPhoto`, with the stored values and their colour metadata. The
encoding chooses the colour space, and `develop` converts the values to linear RGB.
"""

import os
from pathlib import Path

from sissr_jax.files.damage import reading
from sissr_jax.files.images.channels import read_for_camera
from sissr_jax.files.images.develop import Photo, develop
from sissr_jax.files.images.encodings import parse_encoding

__all__ = ["Photo", "read_photo"]


def read_photo(path: str | os.PathLike[str], encoding: str = "srgb", channels: int = 3) -> Photo:
    """Reads a photo in any format of docs/photo_formats.md.

    Transparent pixels become black, and a pixel that is not finite becomes NaN.

    Args:
        path: The file. The format is detected from its content.
        encoding: With `srgb` the result is linear sRGB: the colour space that the file declares is
            honoured, and without one the sRGB curve is undone, unless the values are floats. With
            `linear` the stored values are only divided by their white level. For a model, pass
            `model.encoding`.
        channels: The camera's number of channels. The result has as many.
    """
    path, rule = Path(path), parse_encoding(encoding).for_channels(channels)
    with reading(path):
        stored = read_for_camera(path, channels)
        return develop(stored, rule.space_of(stored), keep_grey=channels == 1)
