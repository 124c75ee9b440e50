"""Reads linear RGB images that were captured together with a cube, and writes simulated ones."""

import io
import json
import logging
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import PngImagePlugin

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError, unknown
from sissr_jax.files.atomic import replacing
from sissr_jax.files.damage import reading
from sissr_jax.files.images.develop import StoredPhoto, develop
from sissr_jax.files.images.encodings import ENCODINGS
from sissr_jax.files.images.formats import RAW_SUFFIXES, read_stored, reader_of
from sissr_jax.files.images.formats.pillow import open_picture
from sissr_jax.files.images.spaces import SRGB
from sissr_jax.files.wavelengths import required
from sissr_jax.physics.bands import same_bands
from sissr_jax.physics.calibration import Pair, sample_pair
from sissr_jax.physics.camera import Camera

logger = logging.getLogger(__name__)

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".npy"),
    *(".webp", ".avif", ".heic", ".jxl", ".jp2", ".ppm", ".exr", *RAW_SUFFIXES),
)
_MEASURED = {
    "": ENCODINGS["declared"],
    "linear": ENCODINGS["linear"],
    "srgb": ENCODINGS["srgb"]._replace(floats=SRGB),
}
_PNG_HEADER = 33  # The signature and the IHDR chunk.
_CAMERA = "sissr_camera"
_COLOUR_OR_ALPHA = re.compile(r"(.*\.)?([RGBA]|red|green|blue|alpha)", re.IGNORECASE)
# A channel definition box with four entries, of which one has the type of an opacity.
_JP2_ALPHA = re.compile(rb"cdef\0\x04(.{6}){0,3}..\0[\x01\x02]", re.DOTALL)


def read_linear_rgb(
    path: Path, encoding: str = "", option: str = "--encoding", *, allow_nan: bool = False
) -> np.ndarray:
    """Returns the linear RGB of an image that was captured with a cube, with white at 1.

    It is decoded like any photo, but alpha is dropped and any other extra channel is an error. An
    untagged 8-bit image needs an `encoding`: it is usually sRGB, but in this field often linear.
    Other untagged images are linear unless `encoding` says otherwise.
    """
    if encoding not in _MEASURED:
        raise unknown("encoding", encoding, filter(None, _MEASURED))
    rule = _MEASURED[encoding]._replace(remedy=f"Specify which with {option}.")
    with reading(path):
        stored = read_stored(path)._replace(straight_alpha=False)
        values = stored.values
        if stored.channels == 1:
            raise InputError(f"{path} is grey, not of shape (height, width, 3). Use an RGB image.")
        if _has_extra_band(path, stored):
            raise InputError(
                f"{path} has a fourth channel that is not declared as alpha, but only cameras with "
                "three channels are supported. Save the image with only R, G and B."
            )
        if values.shape[-1] > stored.channels and np.ptp(values[..., -1]):
            logger.warning("The alpha channel of %s varies, and is ignored.", path)
        if values.dtype.kind != "f" and not stored.white:
            white = np.iinfo(values.dtype).max if values.dtype.kind == "u" else 1
            stored = stored._replace(white=white)
        rgb = develop(stored, rule.space_of(stored)).rgb
    if not allow_nan and not np.isfinite(rgb).all():
        raise InputError(f"{path} has NaN or infinite values. Replace them.")
    return rgb


def read_pairs(
    paths: Iterable[tuple[Path, Path]], read_cube: Callable[[Path], Cube], encoding: str
) -> tuple[list[Pair], np.ndarray]:
    """Returns a sample of the pixels of each cube and its image, and their common bands."""
    pairs, grids = [], []
    for cube_path, image_path in paths:
        cube = read_cube(cube_path)
        grids.append(required(cube, cube_path))
        if not same_bands(grids[0], grids[-1]):
            raise InputError(f"{cube_path} and the first cube have different bands. Resample it.")
        spectra = cube.interpolated(cube_path).data[:]
        pairs.append(sample_pair(spectra, read_linear_rgb(image_path, encoding, allow_nan=True)))
    return pairs, grids[0]


def write_image(
    path: Path,
    rgb: np.ndarray,
    bits: int = 16,
    *,
    linear: bool = True,
    camera: Camera | None = None,
) -> None:
    """Writes floats to .npy and .tif, and values clipped to [0, 1] to a .png of 8 or 16 bits.

    The file records whether it is `linear` or sRGB (except for .npy, which cannot), and stores
    the `camera` for `recorded_camera`.
    """
    suffix = path.suffix.lower()
    if suffix not in (".png", ".tif", ".tiff", ".npy"):
        raise InputError(f"Cannot write the image {path}. Use .png, .tif or .npy.")
    table = np.column_stack(camera) if camera else None
    text = None if table is None else json.dumps({_CAMERA: table.tolist()})
    with replacing(path) as partial, partial.open("wb") as file:
        if suffix == ".png":
            file.write(_png(rgb, bits, linear, text))
        elif suffix == ".npy":
            np.save(file, rgb)
            if table is not None:
                np.save(file, table)  # `np.load` of the path gives the first array alone.
        else:
            profile = None if linear else imagecodecs.cms_profile("srgb")
            tifffile.imwrite(
                file, rgb, photometric="rgb", description=text, metadata=None, iccprofile=profile
            )


def recorded_camera(path: Path) -> Camera | None:
    """Returns the camera that `write_image` stored in a file, or None."""
    with reading(path):
        table = _recorded_table(path)
        if table is None or table.shape[1:] != (4,) or not np.isfinite(table).all():
            return None
        return Camera(table[:, 0], table[:, 1:].astype(np.float32))


def _has_extra_band(path: Path, stored: StoredPhoto) -> bool:
    reader, has_fourth = reader_of(path), stored.values.shape[-1] > stored.channels
    if reader == "tiff:read" and has_fourth:
        with tifffile.TiffFile(path) as tiff:
            page = max((series.keyframe for series in tiff.series), key=lambda page: page.size)
        extra = page.samplesperpixel - stored.channels
        return extra != 1 or page.extrasamples[-1:] in [(), (tifffile.EXTRASAMPLE.UNSPECIFIED,)]
    if reader == "exr:read":
        import OpenEXR

        parts = OpenEXR.File(str(path), header_only=True).parts
        names = (channel.name for part in parts for channel in part.header["channels"])
        return not all(map(_COLOUR_OR_ALPHA.fullmatch, names))
    if reader == "jpeg_2000:read" and has_fourth:
        return not _JP2_ALPHA.search(path.read_bytes())
    return has_fourth and reader == "netpbm_and_npy:read_npy"


def _png(rgb: np.ndarray, bits: int, linear: bool, text: str | None) -> bytes:
    levels = np.round(np.clip(rgb, 0, 1) * (2**bits - 1)).astype(f"uint{bits}")
    png, chunks = bytes(imagecodecs.png_encode(np.ascontiguousarray(levels))), io.BytesIO()
    if linear:
        PngImagePlugin.putchunk(chunks, b"gAMA", (100_000).to_bytes(4))
    else:
        PngImagePlugin.putchunk(chunks, b"sRGB", b"\0")
    if text:
        PngImagePlugin.putchunk(chunks, b"tEXt", f"Comment\0{text}".encode())
    return png[:_PNG_HEADER] + chunks.getvalue() + png[_PNG_HEADER:]


def _recorded_table(path: Path) -> np.ndarray | None:
    reader, text = reader_of(path), ""
    if reader == "netpbm_and_npy:read_npy":
        first = np.load(path, mmap_mode="r", allow_pickle=False)
        with path.open("rb") as file:
            file.seek(first.offset + first.nbytes)
            follows = file.peek().startswith(np.lib.format.MAGIC_PREFIX)
            return np.load(file, allow_pickle=False) if follows else None
    if reader == "pillow:read_png":
        with open_picture(path) as image:
            text = image.info.get("Comment", "")
    elif reader == "tiff:read":
        with tifffile.TiffFile(path) as tiff:
            text = tiff.pages.first.description
    return np.array(json.loads(text)[_CAMERA], float) if text.startswith(f'{{"{_CAMERA}"') else None
