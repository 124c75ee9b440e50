"""PNG, JPEG, WebP, and whatever else Pillow opens."""

import io
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from sissr_jax.errors import InputError
from sissr_jax.files.images import spaces
from sissr_jax.files.images.capture import capture_of
from sissr_jax.files.images.develop import StoredPhoto, too_large
from sissr_jax.files.images.spaces import SRGB, Space, from_exif

# Printers' profiles and editors' XMP outgrow the 1 MiB that Pillow allows a chunk by default.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


def open_picture(path: Path) -> Image.Image:
    """Opens a file with Pillow, and distinguishes Pillow's size limits from damage."""
    try:
        return Image.open(path)
    except Image.DecompressionBombError:
        raise too_large() from None
    except ValueError as error:
        if "MAX_TEXT" not in str(error):
            raise
        limit = PngImagePlugin.MAX_TEXT_MEMORY // 2**20
        raise InputError(f"Its metadata exceeds the limit of {limit} MiB. Strip it.") from None


def read(path: Path) -> StoredPhoto:
    try:
        image = open_picture(path)
    except UnidentifiedImageError:
        raise InputError(
            f"{path} is not a JPEG, PNG, TIFF, HEIC, camera raw or other photo that sissr reads. "
            "Convert it to one."
        ) from None
    with image:
        plain = image.mode in ("L", "RGB", "RGBA", "CMYK", "F") or image.mode.startswith("I")
        values = np.atleast_3d(np.asarray(image if plain else image.convert("RGBA")))
        exif = image.getexif()
        declared = image.info.get("icc_profile") or from_exif(exif)
        if declared is None and ExifTags.Base.Make in exif:
            declared = SRGB  # A camera's own JPEG is never linear.
        capture, colours = capture_of(exif), 4 if image.mode == "CMYK" else None
        return StoredPhoto(values, declared, capture.orientation, colours=colours, capture=capture)


def read_png(path: Path) -> StoredPhoto:
    """Reads a PNG. Pillow reads only metadata: it reduces 16 bits to 8 and skips newer chunks."""
    with open_picture(path) as image:
        content = path.read_bytes()
        values = np.atleast_3d(imagecodecs.png_decode(content))
        chunks = _png_chunks(content, (b"cICP", b"sBIT", b"eXIf"))
        if b"eXIf" in chunks:
            image.info["exif"] = chunks[b"eXIf"]
        exif = Image.Image.getexif(image)  # PNG's own method would decode the pixels again.
        declared = _png_colour(image, chunks.get(b"cICP"), 8 * values.itemsize)
    declared, capture = declared or spaces.from_exif(exif), capture_of(exif)
    white = _png_white(values, chunks.get(b"sBIT", b""))
    return StoredPhoto(values, declared, capture.orientation, white, capture=capture)


def _png_chunks(content: bytes, wanted: tuple[bytes, ...]) -> dict[bytes, bytes]:
    file, found = io.BytesIO(content), {}
    file.seek(8)
    stream = PngImagePlugin.ChunkStream(file)
    while file.tell() + 12 < len(content):
        kind, start, length = stream.read()
        if kind == b"IEND":
            break
        if kind in wanted:
            found[kind] = file.read(length)
            stream.crc(kind, found[kind])
        file.seek(start + length + 4)
    return found


def _png_colour(image: Image.Image, codes: bytes | None, bits: int) -> Space | bytes | None:
    """Returns the colour space from cICP, iCCP, sRGB or cHRM with gAMA, in PNG 3's order."""
    if codes and spaces.UNSPECIFIED not in codes[:2]:
        primaries, transfer, _, full_range = codes
        space = spaces.from_codes(primaries, transfer)
        return space if full_range else spaces.from_narrow_range(space, bits)
    if profile := image.info.get("icc_profile"):
        return profile
    if "srgb" in image.info:
        return SRGB

    gamma, points = image.info.get("gamma"), image.info.get("chromaticity")
    chromaticities = (*points[2:], *points[:2]) if points and any(points) else None
    like_srgb = chromaticities is None or spaces.to_srgb(chromaticities) is None
    if not gamma:
        return None if like_srgb else spaces.with_primaries(SRGB, chromaticities)
    if like_srgb and abs(gamma - 1 / 2.2) < 0.01:
        return SRGB  # Programs write 1/2.2 when they mean the sRGB curve.
    return spaces.with_primaries(spaces.with_gamma(1 / gamma), chromaticities)


def _png_white(values: np.ndarray, significant: bytes) -> int | None:
    """Returns the white level of samples that were shifted, not scaled, to the bit depth."""
    depth = 8 * values.itemsize
    spare = depth - max(significant[:3], default=depth)
    shifted = 0 < spare < depth and not np.bitwise_or.reduce(values, axis=None) % 2**spare
    return 2**depth - 2**spare if shifted else None
