"""Reconstructs a photo into a cube file, and measures how well the cube reproduces the photo."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from sissr_jax.cube import Cube, Rows
from sissr_jax.errors import InputError, needing_memory
from sissr_jax.files.atomic import refuse_outputs
from sissr_jax.files.cubes import cube_files, write_cube
from sissr_jax.files.images.channels import channel_count, image_files
from sissr_jax.methods.consistency import MATCH_TOLERANCE
from sissr_jax.models.loading import load_model
from sissr_jax.models.model import Model
from sissr_jax.photos.calibrating import PhotoOptions, calibrated, model_note
from sissr_jax.photos.calibration import Calibration
from sissr_jax.photos.calibration_files import as_calibration, check_output, write_calibration
from sissr_jax.photos.chart import ChartScore
from sissr_jax.photos.chart_picture import write_picture
from sissr_jax.photos.folders import is_picture, picture_path
from sissr_jax.photos.inputs import input_files, photo_digest
from sissr_jax.photos.intervals import interval_files, interval_paths
from sissr_jax.photos.setups import Name

_ESTIMATES = {
    "spectra": "These spectra were estimated from {channels}.",
    "low": "The lower bound of a 90% interval, which leaves out noise and errors of colour.",
    "high": "The upper bound of a 90% interval, which leaves out noise and errors of colour.",
}


class Misfit(NamedTuple):
    """The error of a cube that is projected back to RGB.

    Attributes:
        residual: The RMS of its difference from the photo, as a fraction of the photo's RMS.
        unmatched: The fraction of pixels that it does not reproduce.
        unknown: The number of non-finite pixels in the photo, which both figures exclude.
    """

    residual: float
    unmatched: float
    unknown: int = 0


class Reconstruction(NamedTuple):
    """What `reconstruct_photo` did.

    Attributes:
        paths: The cube, and then its two bounds if they were asked for.
        shape: The cube's height, width and bands.
        notes: What was assumed, as the cube records it.
        decoding: How the photo was read.
        clipped: The fraction of its pixels with a clipped channel.
        misfit: The cube's error against the photo, after any calibration.
        calibration: What was applied to the photo. It can be applied to others.
        picture: The picture of the sampled patches, if a chart was fitted in this photo.
    """

    paths: list[Path]
    shape: tuple[int, ...]
    notes: dict[str, str]
    decoding: str
    clipped: float
    misfit: Misfit
    calibration: Calibration
    picture: Path | None

    @property
    def chart(self) -> ChartScore | None:
        """Where the calibration's chart was, and the error on patches left out of its fit."""
        return self.calibration.chart


@needing_memory("Crop the photo, or close other programs to free memory.")
def reconstruct_photo(
    photo: Name,
    output: Name,
    model: Model | None = None,
    *,
    calibration: Calibration | Name | None = None,
    save_calibration: Name | None = None,
    interval: bool = False,
    force: bool = False,
    mat_version: str | None = None,
    **options: Any,
) -> Reconstruction:
    """Turns a photo of any size into a cube file, as `sissr reconstruct` does.

    Args:
        photo: The file, in any format of docs/photo_formats.md.
        output: Where to write, as for `write_cube`, whose `force` and `mat_version` apply.
        model: From `load_model`. By default, the pretrained one.
        calibration: A calibration from an earlier photo, or its file. By default, one is made
            from this photo and the `options`.
        save_calibration: A `.json` file to write that new calibration to.
        interval: Whether to write the bounds too, as `NAME_low` and `NAME_high`. Without it, the
            bounds of a cube that is replaced are removed with that cube.
        **options: Those of `calibrate_photo`, such as `camera`, `light`, `white` and `chart`.
            With `chart`, the picture `NAME_patches.png` shows where the patches were sampled.
    """
    path, model, taken = Path(photo), model or load_model(), PhotoOptions(**options)
    if interval and not model.has_intervals:
        raise InputError("This model gives no intervals. Remove --interval or --model.")
    if calibration is not None:
        refuse_with_calibration(taken, save_calibration)
    named = [] if isinstance(calibration, Calibration) else [calibration]
    inputs = input_files(model, [*image_files(path), *taken.files(), *named])
    has_chart = taken.chart is not None
    paths = checked_outputs([Path(output)], inputs, interval=interval, chart=has_chart, force=force)
    outdated = [] if interval else interval_files(paths[0])
    refuse_outputs(outdated, inputs, force)
    if save_calibration is not None:
        check_output(Path(save_calibration), inputs, force)

    source = calibrated(model, path, taken, as_calibration(calibration, model))
    calibration, (rgb, decoding, clipped) = source.calibration, source.whole()
    del source  # Its stored values would add to the peak memory.
    notes = {"model": model_note(model), **calibration.notes, "photo": photo_digest(path)}
    camera = calibration.camera
    signal = "three colour channels" if camera.channels == 3 else channel_count(camera.channels)

    meter = _MisfitMeter(rgb, np.asarray(camera.response))
    for place, (part, estimate) in zip(paths, _ESTIMATES.items(), strict=False):
        cube = model.cube(rgb, camera, part)
        described = {"estimate": estimate.format(channels=signal)} | notes
        cube = dataclasses.replace(cube, quantity=calibration.quantity(model), notes=described)
        _write(place, cube, force, mat_version, meter.add if part == "spectra" else None)
    _remove(outdated)
    if save_calibration is not None:
        write_calibration(save_calibration, calibration, force=force)
    picture = picture_path(paths[0]) if has_chart else None
    if picture and calibration.chart:
        write_picture(picture, rgb, calibration.chart)
    shape, misfit = cube.data.shape, meter.misfit()
    return Reconstruction(paths, shape, notes, decoding, clipped, misfit, calibration, picture)


def refuse_with_calibration(options: PhotoOptions, save_calibration: Name | None) -> None:
    """Raises an error for an option that an existing calibration has already settled."""
    if given := options.given() + ["--save-calibration"] * (save_calibration is not None):
        raise InputError(
            f"{given[0]} is for making a calibration, and --calibration uses one. Remove either."
        )


def checked_outputs(
    cubes: Sequence[Path], inputs: Sequence[Path], *, interval: bool, chart: bool, force: bool
) -> list[Path]:
    """Returns the paths of cubes and their bounds, if no output would replace another or an input.

    An earlier picture of a `chart` is replaced even without `force`.
    """
    paths = [path for cube in cubes for path in (cube, *(interval_paths(cube) if interval else ()))]
    name, count = collections.Counter(path.name.lower() for path in paths).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{count} photos would be written to {name}. Give them different names, or pass only "
            "those of one format."
        )
    refuse_outputs([file for path in paths for file in cube_files(path)], inputs, force)
    if chart:
        pictures = [picture_path(cube) for cube in cubes]
        refuse_outputs(pictures, inputs, force=True)
        refuse_outputs([path for path in pictures if not is_picture(path)], [], force)
    return paths


def _remove(files: Sequence[Path]) -> None:
    """Removes a cube's files, and its folder of band images if that is then empty."""
    for file in reversed(files):
        if not file.is_dir():
            file.unlink(missing_ok=True)
        elif not any(file.iterdir()):
            file.rmdir()


class _MisfitMeter:
    """Accumulates a cube's error against its photo, row by row."""

    def __init__(self, rgb: np.ndarray, response: np.ndarray) -> None:
        self.rgb, self.response, self.sums = rgb, response, np.zeros((4, len(rgb)))

    def add(self, spectra: np.ndarray, rows: slice) -> None:
        # With the channels first, every step runs along long rows.
        rgb = self.rgb[rows].reshape(-1, self.rgb.shape[-1]).T.astype(float, order="C")
        miss = self.response.T @ spectra.reshape(-1, len(self.response)).T - rgb
        errors, signals = (
            np.einsum("cp,cp->p", x, x).reshape(len(spectra), -1) for x in (miss, rgb)
        )
        known = np.isfinite(signals)
        wrong = (errors > MATCH_TOLERANCE**2 * signals) & (signals > 0)
        self.sums[:, rows] = [x.sum(axis=-1, where=known) for x in (errors, signals, wrong, known)]

    def misfit(self) -> Misfit:
        errors, signals, wrong, known = self.sums.sum(axis=-1)
        residual = float(np.sqrt(errors / (signals or 1)))
        return Misfit(residual, float(wrong / (known or 1)), int(self.rgb[..., 0].size - known))


def _write(
    path: Path,
    cube: Cube,
    force: bool,
    mat_version: str | None,
    watch: Callable[[np.ndarray, slice], None] | None = None,
) -> None:
    """Streams a cube to a file, and passes each block of rows to `watch`."""

    def read(rows: slice) -> np.ndarray:  # Some formats ask for all rows at once.
        result = np.empty((rows.stop - rows.start, *cube.data.shape[1:]), np.float32)
        for start, block in cube.blocks(rows):
            if watch:
                watch(block, slice(start, start + len(block)))
            bar.update(len(block))
            if len(block) == len(result):  # It keeps its order in memory, and is not copied.
                return block
            result[start - rows.start :][: len(block)] = block
        return result

    shape = cube.data.shape
    with tqdm(desc=path.name, total=shape[0], unit="row", leave=False, disable=None) as bar:
        watched = dataclasses.replace(cube, data=Rows(shape, cube.data.dtype, read))
        write_cube(path, watched, force=force, mat_version=mat_version)
