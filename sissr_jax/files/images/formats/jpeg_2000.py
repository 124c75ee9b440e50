"""JPEG 2000, in its JP2 container or as a bare codestream."""

import struct
from pathlib import Path

import imagecodecs
import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.images.develop import StoredPhoto, check_pixels
from sissr_jax.files.images.spaces import PROPHOTO, SRGB, Space

_ENUMERATED = 1
_SRGB, _GREY, _SYCC, _ROMM = 16, 17, 18, 21
_SPACES = {_SRGB: SRGB, _GREY: SRGB, _SYCC: SRGB, _ROMM: PROPHOTO}


def read(path: Path) -> StoredPhoto:
    file = bytearray(path.read_bytes())
    content = memoryview(file)
    is_codestream = content[0] == 0xFF
    stream = content if is_codestream else _box(content, b"jp2c")
    header = content[:0] if is_codestream else _box(content, b"jp2h")
    right, bottom, left, top, components, depth = struct.unpack_from(">8x4I16xHB", stream)
    check_pixels(bottom - top, right - left)
    if components > 4:
        raise InputError(f"{path} has {components} channels, not 3. Use a photo.")
    if palette := _box(header, b"pclr"):
        components, depth = palette[2], palette[3]

    colour = _box(header, b"colr")
    declared = _declared(colour) if colour else None
    if isinstance(declared, bytes):  # The decoder would apply it, and clip the colours to sRGB.
        colour[:7] = struct.pack(">B2xI", _ENUMERATED, _GREY if components < 3 else _SRGB)
    values = np.atleast_3d(imagecodecs.jpeg2k_decode(file, planar=False))
    white = 2 ** (depth + 1) - 1 if values.dtype.kind == "u" else None
    return StoredPhoto(values, declared, white=white)


def _declared(colour: memoryview) -> Space | bytes:
    if colour[0] != _ENUMERATED:
        return bytes(colour[3:])
    code = int.from_bytes(colour[3:7])
    if code not in _SPACES:
        raise InputError(f"Its colour space, number {code}, is not supported. Save it as RGB.")
    return _SPACES[code]


def _box(content: memoryview, kind: bytes) -> memoryview:
    """Returns the body of the first box of a type. The decoder does not expose these boxes."""
    while len(content) >= 8:
        size, start = int.from_bytes(content[:4]) or len(content), 8
        if size == 1:
            size, start = int.from_bytes(content[8:16]), 16
        if size < start:
            raise ValueError("a box is shorter than its header")
        if content[4:8] == kind:
            return content[start:size]
        content = content[size:]
    return memoryview(b"")
