"""Colour spaces, and the codes and tags by which files name them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from sissr_jax.colour_tables import colour_science
from sissr_jax.errors import InputError
from sissr_jax.files.images import transfer
from sissr_jax.files.images.transfer import Curve
from sissr_jax.physics.standards import BRADFORD


class Space(NamedTuple):
    """The conversion from stored values to linear RGB.

    Attributes:
        name: The name that is shown to the user.
        curve: The transfer curve, which is applied to values with white at 1.
        matrix: Maps the resulting rows to linear sRGB, or is None if no conversion is needed.
        per_channel: Whether `curve` treats each channel alone, so that it can be tabulated.
        gains: For camera raw, the white balance gains, which are applied before the matrix.
        has_primaries: Whether the file names its primaries, even if they are those of sRGB.
    """

    name: str
    curve: Curve
    matrix: np.ndarray | None = None
    per_channel: bool = True
    gains: np.ndarray | None = None
    has_primaries: bool = False


# Chromaticities are x and y of red, green, blue and white.
_D65 = (0.3127, 0.3290)
_BT709 = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, *_D65)

# Tables 2 and 3 of ITU-T H.273.
UNSPECIFIED, PQ, SMPTE_428, HLG = 2, 16, 17, 18
_GAMUTS = {1: "sRGB", UNSPECIFIED: "sRGB", 4: "BT.470 M", 5: "BT.601", 6: "BT.601", 7: "BT.601"}
_GAMUTS |= {8: "film", 9: "BT.2020", 10: "XYZ", 11: "DCI P3", 12: "Display P3", 22: "EBU 3213"}
_TRANSFERS: dict[int, tuple[str, Curve]] = {
    **dict.fromkeys((1, 6, 11, 14, 15), ("BT.709", transfer.standard("ITU-R BT.709"))),
    **dict.fromkeys((13, UNSPECIFIED), ("sRGB", transfer.mirrored(transfer.srgb))),
    4: ("gamma 2.2", transfer.power(2.2)),
    5: ("gamma 2.8", transfer.power(2.8)),
    7: ("SMPTE 240", transfer.standard("SMPTE 240M")),
    8: ("linear", transfer.identity),
    PQ: ("PQ", transfer.pq),
    SMPTE_428: ("SMPTE 428", transfer.standard("ITU-T H.273 ST.428-1")),
    HLG: ("HLG", transfer.standard("ARIB STD-B67", transfer.HLG_WHITE)),
}


def to_xyz(chromaticities: Sequence[float] = _BT709) -> np.ndarray:
    """Returns the matrix that maps columns of RGB to XYZ, with Y = 1 for white."""
    x, y = np.array(chromaticities, float).reshape(4, 2).T
    points = np.stack([x, y, 1 - x - y])
    primaries, white = points[:, :3], points[:, 3]
    if not (white[1] > 0 and abs(np.linalg.det(primaries)) > 1e-4):
        raise InputError("Its chromaticities are invalid. Save it again with an ICC profile.")
    return primaries * np.linalg.solve(primaries, white / white[1])


def to_srgb(chromaticities: Sequence[float]) -> np.ndarray | None:
    """Returns the matrix to linear sRGB, or None for sRGB. White stays white, as in ICC."""
    if np.allclose(chromaticities, _BT709, rtol=0, atol=5e-4):
        return None
    return adapted_to_srgb(to_xyz(chromaticities))


def adapted_to_srgb(matrix: np.ndarray) -> np.ndarray:
    """Converts a matrix to XYZ (on columns) into one to linear sRGB (on rows) that keeps white."""
    source, target = BRADFORD @ matrix, BRADFORD @ to_xyz()
    adapted = source * (target.sum(axis=1) / source.sum(axis=1))[:, None]
    return np.linalg.solve(target, adapted).T


SRGB = Space("sRGB", transfer.srgb)
LINEAR = Space("linear", transfer.identity)
ADOBE_RGB = Space(
    "Adobe RGB", transfer.power(563 / 256), to_srgb((0.64, 0.33, 0.21, 0.71, 0.15, 0.06, *_D65))
)
PROPHOTO = Space(
    "ProPhoto RGB",
    transfer.standard("ROMM RGB"),
    to_srgb((0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001, 0.3457, 0.3585)),
)


def with_gamma(gamma: float) -> Space:
    """Returns a space with the primaries of sRGB and a power-law curve."""
    return LINEAR if gamma == 1 else Space(f"gamma {gamma:.2g}", transfer.power(gamma))


def with_primaries(space: Space, chromaticities: Sequence[float] | None) -> Space:
    """Returns a space with the curve of `space`, and with these primaries if there are any."""
    if chromaticities is None:
        return space
    matrix = to_srgb(chromaticities)
    name = space.name if matrix is None else f"{space.name} with its own primaries"
    return Space(name, space.curve, matrix, has_primaries=True)


def from_codes(primaries: int, transfer: int) -> Space:
    """Returns the space of the codes in an nclx box or a cICP chunk."""
    if primaries not in _GAMUTS or transfer not in _TRANSFERS:
        raise InputError(
            f"Its colour space (primaries {primaries}, transfer {transfer}) is not supported. "
            "Save it with an ICC profile."
        )
    gamut, (shape, curve) = _GAMUTS[primaries], _TRANSFERS[transfer]
    if gamut == "sRGB":
        return Space(shape, curve, has_primaries=primaries != UNSPECIFIED)
    h273 = colour_science().models.rgb.itut_h_273
    points = (h273.COLOUR_PRIMARIES_ITUTH273[primaries], h273.CCS_WHITEPOINTS_ITUTH273[primaries])
    matrix = to_srgb(np.append(*points).tolist())
    return Space(f"{gamut} ({shape} curve)", curve, matrix, has_primaries=True)


def from_narrow_range(space: Space, bits: int) -> Space:
    """Returns the space for video levels, which put black at 16 and white at 235 of 256."""
    levels = (2**bits - 1) / 2 ** (bits - 8)
    return space._replace(curve=lambda x: space.curve(np.maximum(x * levels - 16, 0) / 219))


def from_exif(exif: Image.Exif, default: Space = SRGB) -> Space | None:
    """Returns what EXIF or TIFF tags declare, with the curve of `default` if they give none."""
    details = exif.get_ifd(ExifTags.IFD.Exif)
    code = details.get(ExifTags.Base.ColorSpace)
    interop = exif.get_ifd(ExifTags.IFD.Interop) if ExifTags.IFD.Interop in details else {}
    index = interop.get(ExifTags.Interop.InteropIndex)
    # 2 is outside the standard, but some cameras write it for Adobe RGB.
    if code == 2 or (code != 1 and index == "R03"):
        adobe = default._replace(matrix=ADOBE_RGB.matrix, has_primaries=True)
        return ADOBE_RGB if default is SRGB else adobe

    primaries = exif.get(ExifTags.Base.PrimaryChromaticities)
    gamma = float(details.get(ExifTags.Base.Gamma, 0))
    has_gamma = 0 < gamma < math.inf
    if code == 1 or not (primaries or has_gamma):
        return default._replace(has_primaries=True) if code == 1 or index == "R98" else None
    white = exif.get(ExifTags.Base.WhitePoint, _D65)
    chromaticities = [float(x) for x in (*primaries, *white)] if primaries else None
    return with_primaries(with_gamma(gamma) if has_gamma else default, chromaticities)
