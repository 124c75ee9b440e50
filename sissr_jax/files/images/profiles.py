"""Converts ICC profiles to colour spaces with littleCMS."""

import logging
import struct

import imagecodecs
import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.images import spaces, transfer
from sissr_jax.files.images.develop import StoredPhoto
from sissr_jax.files.images.spaces import LINEAR, SRGB, Space
from sissr_jax.files.images.transfer import Curve

logger = logging.getLogger(__name__)

_NAME = "its ICC profile"
_KINDS = {b"GRAY": "gray", b"RGB ": "rgb", b"CMYK": "cmyk"}
_RAMP = np.linspace(0, 1, 2**16, dtype=np.float32)[:, None]


def from_profile(profile: bytes, stored: StoredPhoto) -> Space:
    """Returns a profile's colour space, or the default one if it does not fit the pixels."""
    kind, values = _KINDS.get(profile[16:20]), stored.values
    if stored.channels == 4:
        if kind != "cmyk":
            raise InputError("It is CMYK, but its ICC profile is not. Save it as RGB.")
        convert = _transform(profile, kind)
        return Space(_NAME, lambda ink: convert(100 * ink), per_channel=False)  # In percent.
    if kind == "rgb":
        return _hdr_space(profile, stored) or _rgb_space(_transform(profile, kind), values)
    if kind == "gray" and (stored.channels == 1 or _is_grey(values)):
        return Space(_NAME, transfer.tabulated(_transform(profile, kind)(_RAMP)))
    default = LINEAR if values.dtype.kind == "f" else SRGB
    logger.warning("A photo's ICC profile does not fit its pixels. It is read as %s.", default.name)
    return default


def _hdr_space(profile: bytes, stored: StoredPhoto) -> Space | None:
    """Returns the PQ or HLG space in a `cicp` tag. The profile's own tables are tone-mapped."""
    tags = struct.iter_unpack(">4sI4x", profile[132:][: 12 * int.from_bytes(profile[128:132])])
    start = dict(tags).get(b"cicp")
    if start is None:
        return None
    primaries, transfer, _, full_range = struct.unpack_from("8x4B", profile, start)
    if transfer not in (spaces.PQ, spaces.HLG):
        return None
    space = spaces.from_codes(primaries, transfer)
    bits = int(stored.white or 0).bit_length() or min(8 * stored.values.dtype.itemsize, 16)
    return space if full_range else spaces.from_narrow_range(space, bits)


def _rgb_space(convert: Curve, values: np.ndarray) -> Space:
    """Reduces a profile to three curves and a matrix if possible, which is far faster."""
    whole = Space(_NAME, convert, per_channel=False)
    floats = values.dtype.kind == "f"
    white, beyond = convert(np.array([[1, 1, 1], [2, 2, 2]]))
    if floats and beyond.sum() > 1.01 * white.sum():
        return whole  # Its curves are formulas, which littleCMS extends beyond white.

    matrix = convert(np.eye(3)).astype(float)
    curve = transfer.tabulated(convert(_RAMP.repeat(3, axis=1)) @ np.linalg.pinv(matrix))
    probes = np.random.default_rng(0).random((256, 3))
    if np.allclose(curve(probes) @ matrix, convert(probes), rtol=0, atol=1e-4):
        return Space(_NAME, curve, matrix)
    if floats and (values[..., :3] > 1).any():
        raise InputError(
            "It has values over 1, where the table of its ICC profile ends. Save it as linear RGB."
        )
    return whole


def _transform(profile: bytes, kind: str) -> Curve:
    target = imagecodecs.cms_profile("linearrgb")

    def convert(values: np.ndarray) -> np.ndarray:
        row = np.ascontiguousarray(values, np.float32).reshape(1, -1, values.shape[-1])
        rgb = imagecodecs.cms_transform(
            row[..., 0] if kind == "gray" else row,
            profile,
            target,
            colorspace=kind,
            outcolorspace="rgb",
            outdtype=np.float32,
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        )
        return rgb.reshape(*values.shape[:-1], 3)

    return convert


def _is_grey(values: np.ndarray) -> bool:
    """Returns whether R, G and B are equal. WebP has no grey mode, and stores grey as RGB."""
    return all(np.array_equal(values[..., 0], values[..., i]) for i in (1, 2))
