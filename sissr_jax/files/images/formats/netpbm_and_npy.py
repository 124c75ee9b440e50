"""PPM, PGM and .npy images, which have no colour metadata."""

import re
from pathlib import Path

import numpy as np

from sissr_jax.files.images.develop import StoredPhoto, check_pixels

_COMMENT = rb"#[^\r\n]*+"
_HEADER = re.compile(rb"P([2356])" + 3 * (rb"(?:\s|" + _COMMENT + rb")++(\d+)") + rb"\s")


def read_netpbm(path: Path) -> StoredPhoto:
    """Reads PPM or PGM with any maximum value. Pillow would round the values to 8 bits."""
    content = path.read_bytes()
    if not (header := _HEADER.match(content)):
        raise ValueError("its header is incomplete")
    kind, width, height, white = map(int, header.groups())
    check_pixels(height, width)
    channels = 3 if kind in (3, 6) else 1
    count, dtype = height * width * channels, np.dtype("u1" if white < 256 else ">u2")
    if kind in (5, 6):
        values = np.frombuffer(content, dtype, count, header.end())
    else:
        values = np.fromstring(re.sub(_COMMENT, b"", content[header.end() :]), np.uint32, sep=" ")
    if not 0 < white < 2**16 or values.max(initial=0) > white:
        raise ValueError(f"its values do not fit its maximum of {white}")
    return StoredPhoto(
        values.astype(dtype, copy=False).reshape(height, width, channels), white=white
    )


def read_npy(path: Path) -> StoredPhoto:
    values = np.load(path, mmap_mode="r", allow_pickle=False)
    if values.ndim >= 2:
        check_pixels(*values.shape[:2])
    return StoredPhoto(values[..., None] if values.ndim == 2 else values)
