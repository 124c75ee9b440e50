"""Reads the regions of a mask: numbers, a palette's indices, or painted colours."""

import logging
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.cube import MAX_VALUES_IN_MEMORY, check_size
from sissr_jax.errors import InputError
from sissr_jax.files.cubes import FORMATS, read_cube
from sissr_jax.files.damage import reading
from sissr_jax.measuring.statistics import Regions

logger = logging.getLogger(__name__)

Mask = str | os.PathLike[str] | ArrayLike

MAX_REGIONS = 2**20
_MAX_EDGE_SHADES = 16
_JPEG = "It is a JPEG, whose artefacts would become false regions. Export the mask again as a PNG."


def read_mask(mask: Mask, split: bool = False) -> tuple[Regions, tuple[int, int]]:
    """Returns a mask's regions, or with `split` their connected parts, and its height and width."""
    if not isinstance(mask, str | os.PathLike):
        return _regions(np.asarray(mask), split)
    with reading(Path(mask)):
        return _regions(_stored(Path(mask)), split)


def _stored(path: Path) -> np.ndarray:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Pass one image as the mask.")
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return np.load(path, allow_pickle=False)
    if suffix in (".tif", ".tiff"):
        return _from_tiff(path)
    if FORMATS.get(suffix) == "envi":
        return read_cube(path).data
    return _from_picture(path)


def _from_tiff(path: Path) -> np.ndarray:
    import tifffile

    with tifffile.TiffFile(path) as file:
        if file.pages.first.compression == tifffile.COMPRESSION.JPEG:
            raise InputError(_JPEG)
        series = file.series[0]
        check_size((*series.shape, 1), MAX_VALUES_IN_MEMORY)
        values = series.asarray()
        if no_data := file.pages.first.nodata:
            values[values == no_data] = 0
        return np.moveaxis(values, 0, -1) if series.axes[1:] == "YX" else values


def _from_picture(path: Path) -> np.ndarray:
    from PIL import UnidentifiedImageError

    from sissr_jax.files.images.formats.pillow import open_picture

    try:
        image = open_picture(path)
    except UnidentifiedImageError:
        raise InputError("It is not an image. Save the mask as PNG, TIFF or .npy.") from None
    with image:
        if image.format in ("JPEG", "MPO"):
            raise InputError(_JPEG)
        if image.format == "PNG" and image.mode in ("RGB", "RGBA"):
            from imagecodecs import png_decode

            return png_decode(path.read_bytes())  # Pillow drops 16 bits to 8.
        if image.mode not in ("P", "PA", "LA"):
            return np.asarray(image)
        colours, indices = np.asarray(image.convert("RGBA")), np.asarray(image)
        if image.mode != "P":
            return colours
    clear, black = colours[..., 3] == 0, _packed(colours) == 0
    if clear.any() and not clear[indices == 0].any():
        return colours  # An editor's palette, in which the background is not index 0.
    if black.any() and not black[indices == 0].all():
        logger.warning("In %s, black is a region: only palette index 0 is the background.", path)
    return indices


def _regions(values: np.ndarray, split: bool) -> tuple[Regions, tuple[int, int]]:
    labels, painted = _labels(values)
    pixel = np.flatnonzero(labels)
    if not pixel.size:
        raise InputError("The mask is all 0, black or transparent. Mark a region in it.")
    found = np.unique(labels.ravel()[pixel])
    region = np.searchsorted(found, labels.ravel()[pixel])
    if values.dtype == np.uint8 and (painted or found[-1] == 255):
        _refuse_soft_edges(labels, len(found))
    _check_count(len(found))
    digits = 6 * values.itemsize
    names = [f"#{label:0{digits}x}" if painted else str(int(label)) for label in found]
    regions = Regions(names, pixel, region)
    return _parts(regions, labels.shape) if split else regions, labels.shape


def _labels(values: np.ndarray) -> tuple[np.ndarray, bool]:
    """Returns a number for each pixel, and whether the numbers are colours."""
    if values.ndim == 3 and values.shape[-1] == 1:
        values = values[..., 0]
    if values.ndim == 3 and values.shape[-1] in (3, 4) and values.dtype in (np.uint8, np.uint16):
        colours = _packed(values)
        greys = np.where(colours == 0, 0, values[..., 0])
        is_grey = np.array_equal(colours, _packed(np.dstack([greys] * 3)))
        return (greys, False) if is_grey else (colours, True)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError(
            f"The mask has {values.dtype} of shape {values.shape}. Use one image, with a whole "
            "number or a colour for each region."
        )
    if values.dtype.kind == "f":
        values = np.where(np.isfinite(values), values, 0)
        if (values % 1).any():
            raise InputError("The mask has fractions. Threshold it, or number its regions.")
    return values, False


def _packed(colours: np.ndarray) -> np.ndarray:
    """Returns each colour as one number, which is 0 where it is black or mostly transparent."""
    levels = 256**colours.itemsize
    packed = colours[..., :3] @ np.array([levels**2, levels, 1])
    if colours.shape[-1] == 4:
        packed[colours[..., 3] < levels // 2] = 0
    return packed


def _refuse_soft_edges(labels: np.ndarray, count: int) -> None:
    """Refuses a mask with many shades that never fill 2x2 pixels, as a soft brush leaves."""
    corner = labels[:-1, :-1]
    filled = (corner == labels[1:, :-1]) & (corner == labels[:-1, 1:]) & (corner == labels[1:, 1:])
    solid = int(np.count_nonzero(np.unique(corner[filled])))
    if solid and count - solid > max(_MAX_EDGE_SHADES, solid):
        raise InputError(
            f"The mask has {count} shades, most of them only along soft edges. Paint it without "
            "anti-aliasing, or threshold it."
        )


def _parts(regions: Regions, shape: tuple[int, ...]) -> Regions:
    """Makes a region of each set of pixels that touch, if only by a corner."""
    from scipy import ndimage

    numbered, parts = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
    numbered.flat[regions.pixel] = regions.region + 1
    names: list[str] = []
    for index, box in enumerate(ndimage.find_objects(numbered)):
        inside = numbered[box] == index + 1
        components, count = ndimage.label(inside, structure=np.ones((3, 3)))
        _check_count(len(names) + count)
        place = np.argsort(_reading_order(ndimage.find_objects(components)))
        parts[box][inside] = len(names) + place[components[inside] - 1]
        prefix = f"{regions.names[index]}_" if len(regions.names) > 1 else ""
        names += [f"{prefix}{number}" for number in range(1, count + 1)]
    return Regions(names, regions.pixel, parts.flat[regions.pixel])


def _reading_order(boxes: list[tuple[slice, slice]]) -> list[int]:
    """Orders boxes in lines. A box joins a line if its middle is above the first box's bottom."""
    middles = [(rows.start + rows.stop) / 2 for rows, _ in boxes]
    foot, places = 0, {}
    for index in sorted(range(len(boxes)), key=middles.__getitem__):
        rows, columns = boxes[index]
        if middles[index] > foot:
            foot = rows.stop
        places[index] = (foot, columns.start)
    return sorted(places, key=places.__getitem__)


def _check_count(regions: int) -> None:
    if regions > MAX_REGIONS:
        raise InputError(f"The mask has over {MAX_REGIONS:,} regions. Use fewer.")
