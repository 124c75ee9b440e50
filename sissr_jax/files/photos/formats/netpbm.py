"""PPM and PGM with any largest value, which Pillow would round to 8 bits."""

import re
from pathlib import Path

import numpy as np

from sissr_jax.files.photos.stored import Stored, check_pixels

_COMMENT = rb"#[^\r\n]*+"
_HEADER = re.compile(rb"P([2356])" + 3 * (rb"(?:\s|" + _COMMENT + rb")++(\d+)") + rb"\s")


def read(path: Path) -> Stored:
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
    return Stored(values.astype(dtype, copy=False).reshape(height, width, channels), white=white)
