"""JPEG XL, decoded with the libjxl that is bundled with imagecodecs.

imagecodecs returns pixels without their colour space, so this calls libjxl's `decode.h` itself.
"""

import ctypes
import importlib
from ctypes import byref, c_double, c_int, c_size_t, c_uint32, c_void_p
from pathlib import Path

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.images import spaces
from sissr_jax.files.images.develop import StoredPhoto, check_pixels
from sissr_jax.files.images.spaces import Space

_NEED_BUFFER, _COLOUR_KNOWN, _IMAGE_DONE = 5, 0x100, 0x1000
_OF_THE_PIXELS = 1  # A lossy file may be decoded to a space other than its original one.
_GREY, _GAMMA = 1, 65535
_TYPES = {"float32": 0, "uint8": 2, "uint16": 3}


class _Info(ctypes.Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("container", "width", "height", "bits", "exponent_bits")),
        ("tone_mapping", c_uint32 * 4),
        ("keeps_space", c_int),
        ("preview_animation_orientation", c_int * 3),
        *((name, c_uint32) for name in ("colours", "extras", "alpha_bits", "alpha_exponent_bits")),
        ("premultiplied", c_int),
        ("rest", c_uint32 * 64),
    )


class _ColourEncoding(ctypes.Structure):
    _fields_ = (
        *(("model", c_int), ("white_code", c_int), ("white", c_double * 2)),
        *(("primaries_code", c_int), ("primaries", c_double * 6)),
        *(("transfer", c_int), ("gamma", c_double), ("intent", c_int)),
    )


class _PixelFormat(ctypes.Structure):
    _fields_ = (("channels", c_uint32), ("type", c_int), ("endian", c_int), ("align", c_size_t))


def read(path: Path) -> StoredPhoto:
    """Reads the image, or the first frame of an animation. libjxl applies the orientation."""
    jxl = ctypes.CDLL(importlib.import_module("imagecodecs._jpegxl").__file__)
    if not hasattr(jxl, "JxlDecoderCreate"):
        raise InputError(f"This system cannot decode JPEG XL. Convert {path} to PNG.")
    jxl.JxlDecoderCreate.restype = c_void_p
    decoder, content = c_void_p(jxl.JxlDecoderCreate(None)), path.read_bytes()
    try:
        jxl.JxlDecoderSubscribeEvents(decoder, _COLOUR_KNOWN | _IMAGE_DONE)
        jxl.JxlDecoderSetInput(decoder, content, c_size_t(len(content)))
        jxl.JxlDecoderCloseInput(decoder)
        return _decode(jxl, decoder)
    finally:
        jxl.JxlDecoderDestroy(decoder)


def _decode(jxl: ctypes.CDLL, decoder: c_void_p) -> StoredPhoto:
    def run_until(event: int) -> None:
        if jxl.JxlDecoderProcessInput(decoder) != event:
            raise ValueError("libjxl cannot decode it")

    run_until(_COLOUR_KNOWN)
    info = _Info()
    jxl.JxlDecoderGetBasicInfo(decoder, byref(info))
    check_pixels(info.height, info.width)
    declared = _declared(jxl, decoder)

    whole_numbers = info.keeps_space and not info.exponent_bits
    dtype = {8: "uint8", 16: "uint16"}.get(info.bits, "float32") if whole_numbers else "float32"
    values = np.zeros((info.height, info.width, info.colours + bool(info.alpha_bits)), dtype)
    layout, address = _PixelFormat(values.shape[-1], _TYPES[dtype]), c_void_p(values.ctypes.data)
    run_until(_NEED_BUFFER)
    jxl.JxlDecoderSetImageOutBuffer(decoder, byref(layout), address, c_size_t(values.nbytes))
    run_until(_IMAGE_DONE)
    ceiling = 1 - 0.5**info.bits / 2 if dtype == "float32" and not info.exponent_bits else None
    return StoredPhoto(values, declared, ceiling=ceiling, straight_alpha=not info.premultiplied)


def _declared(jxl: ctypes.CDLL, decoder: c_void_p) -> Space | bytes:
    colour, size = _ColourEncoding(), c_size_t()
    if jxl.JxlDecoderGetColorAsEncodedProfile(decoder, _OF_THE_PIXELS, byref(colour)):
        jxl.JxlDecoderGetICCProfileSize(decoder, _OF_THE_PIXELS, byref(size))
        profile = ctypes.create_string_buffer(size.value)
        jxl.JxlDecoderGetColorAsICCProfile(decoder, _OF_THE_PIXELS, profile, size)
        return profile.raw
    if colour.transfer == _GAMMA:
        space = spaces.with_gamma(1 / colour.gamma)
    elif colour.transfer == spaces.SMPTE_428:  # libjxl uses that code for a plain power.
        space = spaces.with_gamma(2.6)
    else:
        space = spaces.from_codes(spaces.UNSPECIFIED, colour.transfer)
    chromaticities = None if colour.model == _GREY else (*colour.primaries, *colour.white)
    return spaces.with_primaries(space, chromaticities)
