"""Colour spaces, and the codes and tags by which files name them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from sissr_jax.errors import InputError
from sissr_jax.files.colour_tables import colour_science
from sissr_jax.files.photos import curves
from sissr_jax.files.photos.curves import Curve


class Space(NamedTuple):
    """The way from stored values to linear RGB.

    Attributes:
        name: For the user.
        curve: Is applied to values with white at 1.
        matrix: Then takes rows to linear sRGB; None if they are that already.
        per_channel: Whether `curve` treats each channel alone, so that it can be tabulated.
        gains: Only for camera raw: the white balance, which comes before the matrix.
    """

    name: str
    curve: Curve
    matrix: np.ndarray | None = None
    per_channel: bool = True
    gains: np.ndarray | None = None


# Chromaticities are x and y of red, green, blue and white.
_D65 = (0.3127, 0.3290)
_BT709 = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, *_D65)
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)

# Tables 2 and 3 of ITU-T H.273.
UNSPECIFIED = 2
_GAMUTS = {1: "sRGB", UNSPECIFIED: "sRGB", 4: "BT.470 M", 5: "BT.601", 6: "BT.601", 7: "BT.601"}
_GAMUTS |= {8: "film", 9: "BT.2020", 10: "XYZ", 11: "DCI P3", 12: "Display P3", 22: "EBU 3213"}
_TRANSFERS: dict[int, tuple[str, Curve]] = {
    **dict.fromkeys((1, 6, 11, 14, 15), ("BT.709", curves.standard("ITU-R BT.709"))),
    **dict.fromkeys((13, UNSPECIFIED), ("sRGB", curves.mirrored(curves.srgb))),
    4: ("gamma 2.2", curves.power(2.2)),
    5: ("gamma 2.8", curves.power(2.8)),
    7: ("SMPTE 240", curves.standard("SMPTE 240M")),
    8: ("linear", curves.linear),
    16: ("PQ", curves.pq),
    17: ("SMPTE 428", curves.standard("ITU-T H.273 ST.428-1")),
    18: ("HLG", curves.standard("ARIB STD-B67", curves.HLG_WHITE)),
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
    curves.standard("ROMM RGB"),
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
    if primaries not in _GAMUTS or transfer not in _TRANSFERS:
        raise InputError(
            f"Its colour space (primaries {primaries}, transfer {transfer}) is not supported. "
            "Save it with an ICC profile."
        )
    gamut, (shape, curve) = _GAMUTS[primaries], _TRANSFERS[transfer]
    if gamut == "sRGB":
        return Space(shape, curve)
    h273 = colour_science().models.rgb.itut_h_273
    points = (h273.COLOUR_PRIMARIES_ITUTH273[primaries], h273.CCS_WHITEPOINTS_ITUTH273[primaries])
    return Space(f"{gamut} ({shape} curve)", curve, to_srgb(np.append(*points).tolist()))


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
