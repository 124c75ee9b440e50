"""Colour spaces, and the codes and tags by which files name them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from sissr_jax.errors import InputError
from sissr_jax.files.photos import curves
from sissr_jax.files.photos.curves import Curve


class Space(NamedTuple):
    """The way from stored values to linear RGB.

    Attributes:
        name: For the user.
        curve: Is applied to values with white at 1.
        matrix: Then takes rows to linear sRGB; None if they are that already.
        per_channel: Whether `curve` treats each channel alone, so that it can be tabulated.
    """

    name: str
    curve: Curve
    matrix: np.ndarray | None = None
    per_channel: bool = True


# Chromaticities are x and y of red, green, blue and white.
_D65, _C = (0.3127, 0.3290), (0.310, 0.316)
_BT709 = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, *_D65)
_BT601 = (0.630, 0.340, 0.310, 0.595, 0.155, 0.070, *_D65)
_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)

# Tables 2 and 3 of ITU-T H.273.
UNSPECIFIED = 2
_PRIMARIES = {
    **dict.fromkeys((1, UNSPECIFIED), ("sRGB", _BT709)),
    4: ("BT.470 M", (0.67, 0.33, 0.21, 0.71, 0.14, 0.08, *_C)),
    5: ("BT.601", (0.64, 0.33, 0.29, 0.60, 0.15, 0.06, *_D65)),
    **dict.fromkeys((6, 7), ("BT.601", _BT601)),
    8: ("film", (0.681, 0.319, 0.243, 0.692, 0.145, 0.049, *_C)),
    9: ("BT.2020", (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, *_D65)),
    10: ("XYZ", (1, 0, 0, 1, 0, 0, 1 / 3, 1 / 3)),
    11: ("DCI P3", (*_P3, 0.314, 0.351)),
    12: ("Display P3", (*_P3, *_D65)),
    22: ("EBU 3213", (0.630, 0.340, 0.295, 0.605, 0.155, 0.077, *_D65)),
}
_TRANSFERS: dict[int, tuple[str, Curve]] = {
    **dict.fromkeys((1, 6, 11, 14, 15), ("BT.709", curves.mirrored(curves.bt709))),
    **dict.fromkeys((13, UNSPECIFIED), ("sRGB", curves.mirrored(curves.srgb))),
    4: ("gamma 2.2", curves.power(2.2)),
    5: ("gamma 2.8", curves.power(2.8)),
    7: ("SMPTE 240", curves.mirrored(curves.smpte240)),
    8: ("linear", curves.linear),
    16: ("PQ", curves.mirrored(curves.pq)),
    17: ("SMPTE 428", curves.mirrored(lambda x: x**2.6 * (52.37 / 48))),
    18: ("HLG", curves.mirrored(curves.hlg)),
}


def to_xyz(chromaticities: Sequence[float] = _BT709) -> np.ndarray:
    """Returns the matrix that takes columns of RGB to XYZ, with Y = 1 for white."""
    x, y = np.array(chromaticities, float).reshape(4, 2).T
    points = np.stack([x, y, 1 - x - y])
    primaries, white = points[:, :3], points[:, 3]
    if not (white[1] > 0 and abs(np.linalg.det(primaries)) > 1e-4):
        raise InputError("Its chromaticities span no colour space. Save it again with a profile.")
    return primaries * np.linalg.solve(primaries, white / white[1])


def to_srgb(chromaticities: Sequence[float]) -> np.ndarray | None:
    """Returns the matrix to linear sRGB, or None for sRGB. White stays white, as in ICC."""
    if np.allclose(chromaticities, _BT709, rtol=0, atol=5e-4):
        return None
    source, target = _BRADFORD @ to_xyz(chromaticities), _BRADFORD @ to_xyz()
    adapted = source * (target.sum(axis=1) / source.sum(axis=1))[:, None]
    return np.linalg.solve(target, adapted).T


SRGB = Space("sRGB", curves.srgb)
LINEAR = Space("linear", curves.linear)
ADOBE_RGB = Space(
    "Adobe RGB", curves.power(563 / 256), to_srgb((0.64, 0.33, 0.21, 0.71, 0.15, 0.06, *_D65))
)
PROPHOTO = Space(
    "ProPhoto RGB",
    curves.romm,
    to_srgb((0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001, 0.3457, 0.3585)),
)


def with_gamma(gamma: float) -> Space:
    """Returns the primaries of sRGB with a plain power."""
    return LINEAR if gamma == 1 else Space(f"gamma {gamma:.2g}", curves.power(gamma))


def with_primaries(space: Space, chromaticities: Sequence[float] | None) -> Space:
    """Returns a space with the curve of `space`, and with these primaries if there are any."""
    if chromaticities is None or (matrix := to_srgb(chromaticities)) is None:
        return space
    return Space(f"{space.name} with its own primaries", space.curve, matrix)


def from_codes(primaries: int, transfer: int) -> Space:
    """Returns the space of the codes in an nclx box or a cICP chunk."""
    if primaries not in _PRIMARIES or transfer not in _TRANSFERS:
        raise InputError(
            f"Its colour space (primaries {primaries}, transfer {transfer}) is not supported. "
            "Save it with an ICC profile."
        )
    (gamut, chromaticities), (shape, curve) = _PRIMARIES[primaries], _TRANSFERS[transfer]
    name = shape if gamut == "sRGB" else f"{gamut} ({shape} curve)"
    return Space(name, curve, to_srgb(chromaticities))


def from_narrow_range(space: Space, bits: int) -> Space:
    """Returns the space for video levels, which put black at 16 and white at 235 of 256."""
    levels = (2**bits - 1) / 2 ** (bits - 8)
    return space._replace(curve=lambda x: space.curve(np.maximum(x * levels - 16, 0) / 219))


def from_exif(exif: Image.Exif, usual: Space = SRGB) -> Space | None:
    """Returns what EXIF or TIFF tags declare, with the curve of `usual` if they give none."""
    details = exif.get_ifd(ExifTags.IFD.Exif)
    code = details.get(ExifTags.Base.ColorSpace)
    interop = exif.get_ifd(ExifTags.IFD.Interop) if ExifTags.IFD.Interop in details else {}
    index = interop.get(ExifTags.Interop.InteropIndex)
    # 2 is outside the standard, but some cameras write it for Adobe RGB.
    if code == 2 or (code != 1 and index == "R03"):
        return ADOBE_RGB if usual is SRGB else usual._replace(matrix=ADOBE_RGB.matrix)

    primaries = exif.get(ExifTags.Base.PrimaryChromaticities)
    gamma = float(details.get(ExifTags.Base.Gamma, 0))
    has_gamma = 0 < gamma < math.inf
    if code == 1 or not (primaries or has_gamma):
        return usual if code == 1 or index == "R98" else None
    white = exif.get(ExifTags.Base.WhitePoint, _D65)
    chromaticities = [float(x) for x in (*primaries, *white)] if primaries else None
    return with_primaries(with_gamma(gamma) if has_gamma else usual, chromaticities)
