"""AVIF. Pillow reads its profile and its turn, but would drop 10 and 12 bits to 8."""

import io
import struct
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags

from sissr_jax.files.photos import spaces
from sissr_jax.files.photos.formats.boxes import box, boxes
from sissr_jax.files.photos.formats.picture import open_picture
from sissr_jax.files.photos.stored import Stored

_HIGH_DEPTH, _TWELVE_BITS = 0x40, 0x20  # Flags in the third byte of av1C.


def read(path: Path) -> Stored:
    with open_picture(path) as image:
        profile, exif = image.info.get("icc_profile"), image.getexif()
    content = path.read_bytes()
    values = np.atleast_3d(imagecodecs.avif_decode(content, index=0))

    meta = box(memoryview(content), b"meta")[4:]
    every = list(boxes(box(box(meta, b"iprp"), b"ipco")))
    own = [every[index - 1] for index in _own_properties(meta) if index]
    # A grid leaves the codec's settings to its tiles.
    flags = next(body[2] for kind, body in own + every if kind == b"av1C")
    bits = 12 if flags & _TWELVE_BITS else 10 if flags & _HIGH_DEPTH else 8

    space = spaces.from_exif(exif) or spaces.SRGB
    for kind, body in own:
        if kind == b"colr" and body[:4] == b"nclx" and not profile:
            codes = struct.unpack_from(">HH", body, 4)
            space = space if set(codes) == {spaces.UNSPECIFIED} else spaces.from_codes(*codes)
    # Pillow reports irot and imir in place of the EXIF orientation, which AVIF ignores.
    return Stored(values, profile or space, exif.get(ExifTags.Base.Orientation, 1), 2**bits - 1)


def _own_properties(meta: memoryview) -> list[int]:
    """Returns the primary image's properties, counted from 1. Alpha and gain maps have others."""
    primary = int.from_bytes(box(meta, b"pitm")[4:])
    table = io.BytesIO(box(box(meta, b"iprp"), b"ipma"))
    version, flags, count = struct.unpack(">B2xBI", table.read(8))
    item_bytes, index_bytes = 4 if version else 2, 2 if flags & 1 else 1
    essential = 2 ** (8 * index_bytes - 1)
    for _ in range(count):
        item, length = int.from_bytes(table.read(item_bytes)), table.read(1)[0]
        indices = [int.from_bytes(table.read(index_bytes)) % essential for _ in range(length)]
        if item == primary:
            return indices
    return []
