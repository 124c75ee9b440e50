"""Reads and writes ordinary images, at their full depth."""

from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, PngImagePlugin

from sissr_jax.errors import InputError, unknown
from sissr_jax.files.atomic import replacing
from sissr_jax.files.cube import MAX_VALUES_IN_MEMORY, check_size
from sissr_jax.files.damage import reading

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".npy")
ENCODINGS = ("linear", "srgb")
_PNG_HEADER = 33  # The signature and the IHDR chunk.


def read_image(path: Path) -> np.ndarray:
    """Returns the numbers that a file stores."""
    with reading(path):
        suffix = path.suffix.lower()
        if suffix == ".npy":
            return np.load(path, allow_pickle=False)
        if suffix in (".tif", ".tiff"):
            with tifffile.TiffFile(path) as file:
                check_size((*file.series[0].shape, 1), MAX_VALUES_IN_MEMORY)
                return file.asarray()
        with Image.open(path) as image:
            if image.format == "PNG" and image.mode in ("RGB", "RGBA"):
                return imagecodecs.png_decode(path.read_bytes())  # Pillow drops 16 bits to 8.
            return np.asarray(image.convert("RGB") if image.mode in ("P", "LA") else image)


def read_linear_rgb(path: Path, encoding: str = "", option: str = "--encoding") -> np.ndarray:
    """Returns linear RGB with white at 1.

    An 8-bit image is usually sRGB but in this field often linear, so it needs the `encoding`. Any
    other is linear unless that says otherwise.
    """
    image = read_image(path)
    if image.ndim != 3 or image.shape[-1] not in (3, 4):
        raise InputError(
            f"{path} has shape {image.shape}, not (height, width, 3). Use an RGB image."
        )
    if not encoding and image.dtype == np.uint8:
        raise InputError(
            f"{path} has 8 bits, and could be linear or srgb. Say which with {option}."
        )
    if encoding and encoding not in ENCODINGS:
        raise unknown("encoding", encoding, ENCODINGS)
    white = np.iinfo(image.dtype).max if image.dtype.kind == "u" else 1
    rgb = image[..., :3].astype(np.float32) / white
    if not np.isfinite(rgb).all():
        raise InputError(f"{path} has NaN or infinite values. Replace them.")
    return undo_srgb_curve(rgb) if encoding == "srgb" else rgb


def undo_srgb_curve(x: np.ndarray) -> np.ndarray:
    """`physics.colour.decode_srgb` in numpy, which compiles nothing for a new size."""
    return np.where(x > 0.04045, ((np.maximum(x, 0) + 0.055) / 1.055) ** 2.4, x / 12.92)


def write_image(path: Path, rgb: np.ndarray, bits: int = 16, *, linear: bool = True) -> None:
    """Writes floats to .npy and .tif, and values clipped to [0, 1] to a .png of 8 or 16 bits.

    A linear PNG says so, and is not taken for sRGB when it is read as a photo.
    """
    suffix = path.suffix.lower()
    if suffix not in (".png", ".tif", ".tiff", ".npy"):
        raise InputError(f"Cannot write the image {path}. Use .png, .tif or .npy.")
    with replacing(path) as partial, partial.open("wb") as file:
        if suffix == ".png":
            levels = np.round(np.clip(rgb, 0, 1) * (2**bits - 1)).astype(f"uint{bits}")
            png = imagecodecs.png_encode(np.ascontiguousarray(levels))
            file.write(png[:_PNG_HEADER])
            if linear:
                PngImagePlugin.putchunk(file, b"gAMA", (100_000).to_bytes(4))
            file.write(png[_PNG_HEADER:])
        elif suffix == ".npy":
            np.save(file, rgb)
        else:
            tifffile.imwrite(file, rgb, photometric="rgb")
