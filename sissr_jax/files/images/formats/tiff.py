"""TIFF images."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from tifffile import PHOTOMETRIC, TiffFile, TiffPage

from sissr_jax.errors import InputError
from sissr_jax.files.images import spaces, transfer
from sissr_jax.files.images.capture import capture_of
from sissr_jax.files.images.develop import StoredPhoto, check_pixels
from sissr_jax.files.images.spaces import LINEAR, SRGB, Space

_MAX_SAMPLES = 8
_PAGES_SEARCHED = 16


def read(path: Path) -> StoredPhoto | None:
    """Reads a TIFF image, or returns None if the file holds camera raw."""
    with TiffFile(path) as file:
        pages = leading_pages(file)
        if any(page.is_dng or is_mosaic(page) for page in pages):
            return None
        page = next((page for page in pages if not (page.is_reduced or page.is_mask)), None)
        if page is None:
            raise InputError(f"{path} holds only a preview. Use the file with the full image.")
        check_pixels(page.imagelength, page.imagewidth)
        if page.samplesperpixel > _MAX_SAMPLES:
            raise InputError(f"{path} has shape {page.shape}, not (height, width, 3). Use a photo.")
        stored = _stack(file, page) or _pixels(path, page)
        with opened_exif(path, file, page) as exif:
            declared, capture = page.iccprofile or _declared(exif, page), capture_of(exif)
        return stored._replace(
            declared=declared,
            orientation=capture.orientation,
            straight_alpha=tifffile.EXTRASAMPLE.UNASSALPHA in page.extrasamples[:1],
            capture=capture,
        )


@contextlib.contextmanager
def opened_exif(path: Path, file: TiffFile, page: TiffPage) -> Iterator[Image.Exif]:
    """Yields a page's tags. Pillow reads their subdirectories only when they are used."""
    with path.open("rb") as opened:
        exif = Image.Exif()
        exif.endian, exif.bigtiff = file.byteorder, file.is_bigtiff
        exif.load_from_fp(opened, page.offset)
        yield exif


def leading_pages(file: TiffFile) -> list[TiffPage]:
    """Returns the pages that may hold the full image, which can follow or be under a preview."""
    first = file.pages.first
    pages = [first, *(first.pages or [])[:_PAGES_SEARCHED]]
    if first.is_reduced or first.is_mask:
        pages += file.pages[1:_PAGES_SEARCHED]
    return [page.aspage() for page in pages]


def is_mosaic(page: TiffPage) -> bool:
    """Returns whether a page holds camera raw."""
    return page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)


def decoded(page: TiffPage) -> np.ndarray:
    """Returns the samples of a page, of shape (height, width, samples)."""
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise InputError(f"Its compression, {name}, is not supported. Save it uncompressed.")
    ends = np.add(page.dataoffsets, page.databytecounts)
    if not all(page.databytecounts) or ends.max() > page.parent.filehandle.size:
        raise ValueError("a strip is empty or truncated")  # tifffile would fill it with black.
    values = page.asarray()
    return np.atleast_3d(np.moveaxis(values, 0, -1) if page.axes[0] == "S" else values)


def _stack(file: TiffFile, page: TiffPage) -> StoredPhoto | None:
    """Reads an RGB array that tifffile saved as one grey page per row, or returns None."""
    if page.samplesperpixel > 1 or page is not file.pages.first:
        return None
    series = file.series[0]
    if series.size <= page.size:
        return None
    if len(series.shape) != 3 or series.shape[-1] != 3:
        raise InputError(f"It is a stack of shape {series.shape}. Save it as RGB.")
    check_pixels(*series.shape[:2])
    return StoredPhoto(series.asarray())


def _pixels(path: Path, page: TiffPage) -> StoredPhoto:
    kind = PHOTOMETRIC(page.photometric)
    if kind == PHOTOMETRIC.YCBCR and page.compression != tifffile.COMPRESSION.JPEG:
        return StoredPhoto(_ycbcr(path, page))
    if kind.name not in ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE", "SEPARATED", "YCBCR"):
        raise InputError(f"{path} has the colour model {kind.name}. Save it as RGB.")
    values = decoded(page)
    if values.dtype == bool:
        values = values.astype(np.uint8)
    white = 2**page.bitspersample - 1 if values.dtype.kind == "u" else None
    if kind == PHOTOMETRIC.PALETTE and page.colormap is not None:
        return StoredPhoto(page.colormap.T[values[..., 0]])
    if kind == PHOTOMETRIC.MINISWHITE:
        values[..., 0] = (white or 1) - values[..., 0]
    if kind == PHOTOMETRIC.RGB:
        values = values[..., :4]
    return StoredPhoto(values, white=white, colours=4 if kind == PHOTOMETRIC.SEPARATED else None)


def _ycbcr(path: Path, page: TiffPage) -> np.ndarray:
    """Decodes YCbCr with libtiff, and undoes the mirroring that it applies for orientation."""
    rgb = imagecodecs.tiff_decode(path.read_bytes(), index=page.index, asrgb=True)[..., :3]
    code = page.tags.valueof("Orientation", 1)
    rgb = rgb[:, ::-1] if code in (2, 3, 6, 7) else rgb
    return rgb[::-1] if code in (3, 4, 7, 8) else rgb


def _declared(exif: Image.Exif, page: TiffPage) -> Space | None:
    default = LINEAR if page.sampleformat == tifffile.SAMPLEFORMAT.IEEEFP else SRGB
    table, tabulated = page.tags.valueof("TransferFunction"), None
    if table is not None and default is SRGB:
        columns = np.reshape(table, (-1, 2**page.bitspersample)).T / 65535
        curve = transfer.tabulated(np.broadcast_to(columns, (len(columns), 3)))
        tabulated = Space("its transfer function", curve)
    return spaces.from_exif(exif, tabulated or default) or tabulated
