"""Reads linear images that were captured together with a cube, and writes simulated ones."""

import io
import json
import logging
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
from sissr_jax.files.images.channels import channel_count, other_exr_channels, read_channels
from sissr_jax.files.images.develop import develop
from sissr_jax.files.images.encodings import ENCODINGS
from sissr_jax.files.images.formats import RAW_SUFFIXES, reader_of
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


def read_linear_rgb(
    path: Path, encoding: str = "", option: str = "--encoding", *, allow_nan: bool = False
) -> np.ndarray:
    """Returns the linear channels of an image that was captured with a cube, with white at 1.

    It is decoded like any photo, but alpha is dropped and a grey image gives one channel. An
    untagged 8-bit image needs an `encoding`: it is usually sRGB, but in this field often linear.
    Other untagged images are linear unless `encoding` says otherwise.
    """
    if encoding not in _MEASURED:
        raise unknown("encoding", encoding, filter(None, _MEASURED))
    rule = _MEASURED[encoding]._replace(remedy=f"Specify which with {option}.")
    with reading(path):
        stored = read_channels(path)._replace(straight_alpha=False)
        values = stored.values
        if encoding == "srgb" and (stored.is_multichannel or stored.channels == 1):
            raise InputError(
                f"{path} has {channel_count(stored.channels)}, but sRGB has three. Remove {option}."
            )
        if others := other_exr_channels(path):
            raise InputError(
                f"{path} has the channel {others[0]}, which is not declared as alpha, but OpenEXR "
                "does not keep the order of its channels. Save the image as a TIFF."
            )
        if values.shape[-1] > stored.channels and np.ptp(values[..., -1]):
            logger.warning(
                "The alpha channel of %s varies, and is ignored. If it is one of the camera's "
                "channels, save the image as .npy, or as a TIFF that declares no alpha.",
                path,
            )
        if values.dtype.kind != "f" and not stored.white:
            white = np.iinfo(values.dtype).max if values.dtype.kind == "u" else 1
            stored = stored._replace(white=white)
        rgb = develop(stored, rule.space_of(stored), keep_grey=True).rgb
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
        first, count = pairs[0].rgb.shape[-1], pairs[-1].rgb.shape[-1]
        if count != first:
            raise InputError(
                f"{image_path} has {channel_count(count)}, but the first image has {first}. Take "
                "all images with one camera."
            )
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
    count = rgb.shape[-1]
    if suffix == ".png" and count not in (1, 3):
        raise InputError(f"A PNG cannot hold {count} channels. Use .tif or .npy for {path}.")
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
                file,
                rgb if count > 1 else rgb[..., 0],
                photometric="rgb" if count == 3 else "minisblack",
                planarconfig="contig" if count > 1 else None,
                description=text,
                metadata=None,
                iccprofile=profile,
            )


def recorded_camera(path: Path) -> Camera | None:
    """Returns the camera that `write_image` stored in a file, or None."""
    with reading(path):
        table = _recorded_table(path)
        if table is None or table.ndim != 2 or table.shape[1] < 2 or not np.isfinite(table).all():
            return None
        return Camera(table[:, 0], table[:, 1:].astype(np.float32))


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
