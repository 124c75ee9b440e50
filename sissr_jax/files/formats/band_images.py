"""A folder with a grey image for each band, named by its number or its wavelength."""

import collections
import json
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import tifffile

from sissr_jax.errors import InputError
from sissr_jax.files.cube import Cube
from sissr_jax.files.formats.arrays import Choice, Stored, facts
from sissr_jax.files.images import read_image

SIDECAR = "cube.json"
_BAND_FILE = re.compile(r"(.*?)(\d+(?:\.\d+)?)(\D*\.(?:png|tiff?|bmp))", re.IGNORECASE)


def band_files(folder: Path) -> dict[float, Path]:
    """Returns the images whose names differ only in their last number, by that number."""
    series: dict[tuple[str, str], dict[float, Path]] = collections.defaultdict(dict)
    for path in folder.iterdir():
        if (match := _BAND_FILE.fullmatch(path.name)) and not path.name.startswith("."):
            series[match[1].lower(), match[3].lower()][float(match[2])] = path
    found = [files for files in series.values() if len(files) > 1]
    return dict(sorted(found[0].items())) if len(found) == 1 else {}


def read_band(path: Path) -> np.ndarray | None:
    """Returns a grey image, even one saved as RGB or RGBA, and None for any other."""
    image = read_image(path)
    if image.ndim == 3 and image.shape[-1] in (3, 4) and (image[..., :3] == image[..., :1]).all():
        return image[..., 0]
    return image if image.ndim == 2 else None


def open_band_images(path: Path, choice: Choice) -> Cube:
    inner = [entry for entry in path.iterdir() if entry.is_dir()]
    if not (files := band_files(path)):
        if len(inner) == 1:  # CAVE nests each scene's folder in another.
            return open_band_images(inner[0], choice)
        raise InputError(f"{path} is not one series of band images, such as a_01.png, a_02.png.")
    numbers, paths = np.array(list(files)), list(files.values())
    if numbers[0] < 100 and (gaps := np.flatnonzero(np.diff(numbers) != 1)).size:
        raise InputError(f"{path} lacks the band after {paths[gaps[0]].name}. Copy it again.")

    def band(file: Path, like: np.ndarray | None = None) -> np.ndarray:
        image = read_band(file)
        if image is None:
            raise InputError(f"{file} is not a grey image, so it is no band. Remove it.")
        if like is not None and (image.shape, image.dtype) != (like.shape, like.dtype):
            raise InputError(f"{file} differs from {paths[0].name} in size or depth. Replace it.")
        return image

    first = band(paths[0])
    shape = (*first.shape, len(paths))
    stored = Stored.whole(shape, first.dtype, lambda: np.stack([band(p, first) for p in paths], -1))
    if (path / SIDECAR).is_file():
        known = json.loads((path / SIDECAR).read_bytes())
        return Cube(
            stored.bands_last(2), known.get("wavelengths"), known["quantity"], known["divisor"]
        )
    counted = numbers[0] < 100 or np.median(np.diff(numbers)) == 1  # Such as a camera's frames.
    cube = Cube(stored.bands_last(2), None if counted else numbers)
    return cube.divided(np.iinfo(first.dtype).max) if first.dtype.kind == "u" else cube


def write_band_images(path: Path, cube: Cube) -> None:
    """Writes a TIFF for each band. It replaces only a folder that holds nothing but such a cube."""
    if path.exists() and any(
        not re.fullmatch(rf"band_\d+\.tif|{re.escape(SIDECAR)}", entry.name)
        for entry in path.iterdir()
    ):
        raise InputError(f"{path} holds other files, so it is not replaced. Name a new folder.")
    data = cube.loaded().data
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as scratch:
        (new := Path(scratch, "new")).mkdir()
        for band in range(data.shape[-1]):
            tifffile.imwrite(new / f"band_{band + 1:04}.tif", data[..., band])
        (new / SIDECAR).write_text(json.dumps(facts(cube), default=np.ndarray.tolist))
        if path.exists():
            shutil.move(path, Path(scratch, "old"))
        new.rename(path)
