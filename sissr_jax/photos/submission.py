"""Writes a submission archive for an NTIRE challenge."""

import collections
import dataclasses
import os
import re
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sissr_jax.errors import InputError, unknown
from sissr_jax.files.atomic import refuse_outputs, replacing
from sissr_jax.files.images import read_photo
from sissr_jax.models.model import Model
from sissr_jax.photos.inputs import input_files
from sissr_jax.physics.bands import VISIBLE, describe, same_bands

CHALLENGES = ("ntire2022", "ntire2020")
MARGIN = 128
MAX_BYTES = 500_000_000


def write_submission(
    images: Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    model: Model,
    challenge: str,
    *,
    force: bool = False,
) -> list[str]:
    """Writes a zip archive of cubes atomically, and returns the names of the files in it.

    Args:
        images: The challenge's RGB images, whose values are linear.
        output: The archive.
        model: From `load_model`.
        challenge: `ntire2022` takes the centre of each cube, and `ntire2020` the whole.
        force: Whether to replace an existing archive.
    """
    if challenge not in CHALLENGES:
        raise unknown("challenge", challenge, CHALLENGES)
    paths, archive = [Path(image) for image in images], Path(output)
    if archive.suffix.lower() != ".zip" or archive.is_dir():
        raise InputError(f"A submission is a zip archive, but {archive} is not. Pass a .zip path.")
    if not same_bands(model.camera.wavelengths, VISIBLE):
        raise InputError(
            f"The challenge takes {describe(VISIBLE)}, and the model gives "
            f"{describe(model.camera.wavelengths)}. Use a model for the challenge's bands."
        )
    if model.several_cameras:
        raise InputError("A challenge has one camera, and the model several. Train it on that one.")
    names = _names(paths, challenge)
    refuse_outputs([archive], input_files(model, paths), force)

    with replacing(archive) as partial, tempfile.TemporaryDirectory() as folder:
        one_cube = Path(folder, "cube.mat")
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as entry:
            for path, name in zip(tqdm(paths, leave=False, disable=None), names, strict=True):
                _write_cube(path, one_cube, model, challenge)
                entry.write(one_cube, name)
                _check_size(partial, challenge)
        _check_size(partial, challenge)
    return names


def _names(paths: list[Path], challenge: str) -> list[str]:
    if not paths:
        raise InputError("A submission needs images. Pass the challenge's test images.")
    if challenge == "ntire2022":
        names = [f"{path.stem}_crop.mat" for path in paths]
    else:
        names = [re.sub(r"(?i)_(clean|realworld)$", "", path.stem) + ".mat" for path in paths]
    name, count = collections.Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} images would be written to {name}. Pass each scene once.")
    return names


def _write_cube(image: Path, path: Path, model: Model, challenge: str) -> None:
    from sissr_jax.files.cubes import matlab  # Its libraries are slow to import.

    rgb, crops = read_photo(image, "linear").rgb, challenge == "ntire2022"
    if crops and min(rgb.shape[:2]) <= 2 * MARGIN:
        raise InputError(
            f"{image} is too small to crop {MARGIN} pixels from each side. Use the challenge's "
            "images, which are 512 wide and 482 high."
        )
    cube = model.cube(rgb).loaded()
    if not np.isfinite(cube.data).all():
        raise InputError(f"The cube of {image} is not finite. Check the image and the model.")
    if crops:
        centre = cube.data[MARGIN:-MARGIN, MARGIN:-MARGIN]
        cube = dataclasses.replace(cube, data=np.clip(centre, 0, 1))
    matlab.save(path, cube, {"bands": VISIBLE, "norm_factor": 1.0}, "7.3" if crops else "5")


def _check_size(archive: Path, challenge: str) -> None:
    if challenge == "ntire2022" and archive.stat().st_size > MAX_BYTES:
        raise InputError(
            f"The archive exceeds the challenge's limit of {MAX_BYTES:,} bytes. Pass only the 50 "
            "images of one phase."
        )
