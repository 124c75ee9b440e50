"""Reads a photo as linear RGB, upright and in the right colours."""

import functools
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, UnidentifiedImageError

from sissr_jax.errors import InputError, unknown
from sissr_jax.files.damage import reading
from sissr_jax.files.images import ENCODINGS, undo_srgb_curve

MAX_PIXELS = 2 * 89_478_485  # Where Pillow stops, too.
RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".kdc", ".mos", ".mrw"),
    *(".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw", ".x3f"),
)
_ROWS = 256


class Photo(NamedTuple):
    """Linear RGB with white at 1, how it was decoded, and the share of clipped pixels."""

    rgb: np.ndarray
    decoding: str
    clipped: float


class _Stored(NamedTuple):
    """A file's numbers, of shape (height, width, channels), and what it says of them."""

    values: np.ndarray
    space: str = "rgb"
    profile: bytes | None = None
    orientation: int = 1
    gamma: float | None = None
    white: float | None = None
    straight_alpha: bool = True


def read_photo(path: str | os.PathLike[str], encoding: str = "srgb") -> Photo:
    """Reads JPEG, PNG, TIFF, WebP, .npy or camera raw. What is transparent becomes black.

    With the encoding `srgb` the result is linear sRGB: an ICC profile is honoured, and without one
    the sRGB curve is undone, unless the values are floats or the file says that they are linear.
    With `linear` the stored values are only divided by their white level.
    """
    if encoding not in ENCODINGS:
        raise unknown("encoding", encoding, ENCODINGS)
    path = Path(path)
    suffix = path.suffix.lower()
    with reading(path):
        if suffix in RAW_SUFFIXES:
            stored = _raw(path, encoding)
        else:
            stored = {".npy": _npy, ".tif": _tiff, ".tiff": _tiff}.get(suffix, _picture)(path)
        values, colours = _upright(stored), {"gray": 1, "rgb": 3, "cmyk": 4}[stored.space]
        if values.ndim != 3 or not values.size or values.shape[-1] not in (colours, colours + 1):
            raise InputError(
                f"{path} has shape {values.shape}, not (height, width, 3). Use a photo."
            )
        white = np.float32(stored.white or _white(values.dtype, path))
        decoding, decode = _decoder(stored, encoding)

        rgb, clipped = np.empty((*values.shape[:2], 3), np.float32), 0
        for rows in (slice(start, start + _ROWS) for start in range(0, len(rgb), _ROWS)):
            block = values[rows].astype(np.float32) / white
            if not np.isfinite(block).all():
                raise InputError(f"{path} has NaN or infinite values. Replace them.")
            rgb[rows] = decode(np.ascontiguousarray(block[..., :colours]))
            if block.shape[-1] > colours and stored.straight_alpha:
                rgb[rows] *= block[..., -1:]
            # Floats may go past 1 unclipped.
            at_white = np.moveaxis(block[..., :colours], -1, 0) == (stored.space != "cmyk")
            clipped += int(functools.reduce(np.logical_or, at_white).sum())
    return Photo(rgb, decoding, clipped / (rgb.size // 3))


def _decoder(stored: _Stored, encoding: str) -> tuple[str, Callable[[np.ndarray], np.ndarray]]:
    if encoding == "srgb" and stored.profile:
        transform = functools.partial(
            imagecodecs.cms_transform,
            profile=stored.profile,
            outprofile=imagecodecs.cms_profile("linearrgb"),
            colorspace=stored.space,
            outcolorspace="rgb",
            outdtype=np.float32,
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        )
        scale = np.float32(100 if stored.space == "cmyk" else 1)  # Ink is given in percent.
        return "its ICC profile", lambda x: transform(
            scale * (x[..., 0] if x.shape[-1] == 1 else x)
        )
    if stored.space == "cmyk":
        raise InputError("It is CMYK, with no ICC profile to use. Save it as RGB.")
    if encoding == "linear" or stored.gamma == 1 or stored.values.dtype.kind == "f":
        return "linear", lambda x: x
    # Programs write 1/2.2 when they mean the sRGB curve.
    if (gamma := stored.gamma) and abs(gamma - 1 / 2.2) > 0.01:
        return f"gamma {1 / gamma:.2g}", lambda x: x ** (1 / gamma)
    return "sRGB", undo_srgb_curve


def _picture(path: Path) -> _Stored:
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(path)
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except UnidentifiedImageError:
        raise InputError(
            f"{path} is not a JPEG, PNG, TIFF, WebP, .npy or camera raw file. Convert it to one."
        ) from None
    with image:
        if image.format == "PNG":  # Pillow would drop 16 bits to 8.
            values = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
        elif image.mode in ("L", "RGB", "RGBA", "CMYK"):
            values = np.atleast_3d(np.asarray(image))
        else:
            values = np.asarray(image.convert("RGBA"))
        space = "cmyk" if image.mode == "CMYK" else "gray" if values.shape[-1] < 3 else "rgb"
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        gamma = None if "srgb" in image.info else image.info.get("gamma")
        return _Stored(values, space, image.info.get("icc_profile"), orientation, gamma)


def _tiff(path: Path) -> _Stored:
    with tifffile.TiffFile(path) as file:
        page, kinds = file.pages.first, tifffile.PHOTOMETRIC
        if page.imagelength * page.imagewidth > MAX_PIXELS:
            raise _too_large(path)
        if page.samplesperpixel == 1 and file.series[0].size > page.size:
            raise InputError(f"{path} is a stack of shape {file.series[0].shape}. Save it as RGB.")
        values, kind = page.asarray(), page.photometric
        values = np.atleast_3d(np.moveaxis(values, 0, -1) if page.axes[0] == "S" else values)
        white = 2**page.bitspersample - 1 if values.dtype.kind in "ub" else None
        if kind == kinds.PALETTE and page.colormap is not None:
            values, white = page.colormap.T[values[..., 0]], 65535
        elif kind == kinds.MINISWHITE:
            values = (white or 1) - values
        elif kind not in (kinds.MINISBLACK, kinds.RGB, kinds.SEPARATED) and not (
            kind == kinds.YCBCR and page.compression == tifffile.COMPRESSION.JPEG
        ):
            raise InputError(f"{path} has the colour model {kinds(kind).name}. Save it as RGB.")
        space = "cmyk" if kind == kinds.SEPARATED else "gray" if values.shape[-1] < 3 else "rgb"
        straight = tifffile.EXTRASAMPLE.UNASSALPHA in page.extrasamples
        orientation = page.tags.valueof("Orientation", 1)
        return _Stored(values, space, page.iccprofile, orientation, None, white, straight)


def _npy(path: Path) -> _Stored:
    values = np.load(path, mmap_mode="r", allow_pickle=False)
    if np.prod(values.shape[:2], dtype=float) > MAX_PIXELS:
        raise _too_large(path)
    values = values[..., None] if values.ndim == 2 else values
    return _Stored(values, "gray" if values.shape[-1:] == (1,) else "rgb")


def _raw(path: Path, encoding: str) -> _Stored:
    """Develops to linear sRGB as shot, or for `linear` to the sensor's own channels."""
    import rawpy

    sensor = {"output_color": rawpy.ColorSpace.raw, "user_wb": [1.0] * 4}
    options = {"use_camera_wb": True} if encoding == "srgb" else sensor
    with path.open("rb") as file, rawpy.imread(file) as raw:
        values = raw.postprocess(gamma=(1, 1), no_auto_bright=True, output_bps=16, **options)
    return _Stored(values, "gray" if values.shape[-1] == 1 else "rgb", gamma=1)


def _upright(stored: _Stored) -> np.ndarray:
    """Applies an EXIF orientation, of which 5 to 8 are 1 to 4 after swapping the axes."""
    values, code = stored.values, stored.orientation
    values = values.swapaxes(0, 1) if code in (5, 6, 7, 8) else values
    values = values[:, ::-1] if code in (2, 3, 6, 7) else values
    return values[::-1] if code in (3, 4, 7, 8) else values


def _white(dtype: np.dtype, path: Path) -> float:
    if dtype.kind == "f":
        return 1
    if dtype.kind != "u" or dtype.itemsize > 2:
        raise InputError(
            f"{path} holds {dtype}, whose white is unknown. Use 8 or 16 bits, or floats."
        )
    return np.iinfo(dtype).max


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} is past the limit of {MAX_PIXELS:,} pixels. Crop or scale it.")
