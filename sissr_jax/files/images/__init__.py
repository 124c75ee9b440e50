"""Reads a photo as linear RGB, upright and in the right colours.

The reader of a format returns the file's numbers and what it declares of them: a `StoredPhoto`.
The encoding settles what they mean, and `develop` turns them into linear light.
"""

import os
from pathlib import Path

from sissr_jax.files.damage import reading
from sissr_jax.files.images.develop import Photo, develop
from sissr_jax.files.images.encodings import parse_encoding
from sissr_jax.files.images.formats import read_stored

__all__ = ["Photo", "read_photo"]


def read_photo(path: str | os.PathLike[str], encoding: str = "srgb") -> Photo:
    """Reads a photo in any format of docs/photo_formats.md.

    What is transparent becomes black, and a pixel that is not finite becomes NaN.

    Args:
        path: The file. Its content tells the format.
        encoding: With `srgb` the result is linear sRGB: the colour space that the file declares is
            honoured, and without one the sRGB curve is undone, unless the values are floats. With
            `linear` the stored values are only divided by their white level. For a model, pass
            `model.encoding`.
    """
    path, rule = Path(path), parse_encoding(encoding)
    with reading(path):
        stored = read_stored(path)
        return develop(stored, rule.space_of(stored))
