"""Reconstructs a photo into a cube file, and measures how well the cube reproduces the photo."""

import collections
import dataclasses
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

import sissr_jax
from sissr_jax.cube import Cube, Rows
from sissr_jax.errors import InputError, needing_memory
from sissr_jax.files.atomic import refuse_outputs
from sissr_jax.files.cubes import cube_files, write_cube
from sissr_jax.files.images.channels import channel_count, image_files
from sissr_jax.methods.consistency import MATCH_TOLERANCE
from sissr_jax.models.loading import load_model
from sissr_jax.models.model import Model
from sissr_jax.photos.chart import (
    BEFORE_2014,
    ChartScore,
    read_chart,
    reference_spectra,
    score_chart,
)
from sissr_jax.photos.chart_search import find_chart
from sissr_jax.photos.inputs import PhotoInput, input_files, read_shot
from sissr_jax.photos.intervals import interval_files, interval_paths
from sissr_jax.photos.setups import Name
from sissr_jax.photos.white import parse_white, white_gains

_ESTIMATES = {
    "spectra": "These spectra were estimated from {channels}.",
    "low": "The lower bound of a 90% interval, which leaves out noise and errors of colour.",
    "high": "The upper bound of a 90% interval, which leaves out noise and errors of colour.",
}
_STRIP_PIXELS = 2**15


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
        chart: Where the chart is, and the error on patches that were left out of the fit.
    """

    paths: list[Path]
    shape: tuple[int, ...]
    notes: dict[str, str]
    decoding: str
    clipped: float
    misfit: Misfit
    chart: ChartScore | None


@needing_memory("Crop the photo, or close other programs to free memory.")
def reconstruct_photo(
    photo: Name,
    output: Name,
    model: Model | None = None,
    *,
    camera: Name | None = None,
    channels: str = "",
    light: Name | float | None = None,
    white: Sequence[float] | None = None,
    chart: str | ArrayLike | None = None,
    chart_reference: Name | None = None,
    interval: bool = False,
    linear: bool | None = None,
    unbalanced: bool = False,
    force: bool = False,
    mat_version: str | None = None,
) -> Reconstruction:
    """Turns a photo of any size into a cube file, as `sissr reconstruct` does.

    Args:
        photo: The file, in any format of docs/photo_formats.md.
        output: Where to write, as for `write_cube`, whose `force` and `mat_version` apply.
        model: From `load_model`. By default, the pretrained one.
        camera: The sensor's spectral sensitivities, by name or file, for a raw or linear image.
        channels: The columns of the camera's table, as in `R,G,B,NIR` or `all`.
        light: The illuminant: a CIE name, a temperature in kelvin or a file. By default, D65.
        white: The x and y of a neutral patch's centre, its side, and its reflectance if not 1.
        chart: `auto`, or the x and y of the centres of a ColorChecker's dark skin, bluish green,
            black and white.
        chart_reference: The chart's reflectances: `before2014` (the default) or `after2014`, by
            its date of manufacture, or a table of its 24 spectra.
        interval: Whether to write the bounds too, as `NAME_low` and `NAME_high`. Without it, the
            bounds of a cube that is replaced are removed with that cube.
        linear: Whether the stored values are linear. By default, as the model expects.
        unbalanced: Whether a linear image still needs the gains that balance the camera.
    """
    if white is not None and chart is not None:
        raise InputError("A chart also sets the white. Pass --white or --chart, not both.")
    if chart is None and chart_reference is not None:
        raise InputError("--chart-reference needs a chart. Pass --chart too, or remove it.")
    path, model = Path(photo), model or load_model()
    if interval and not model.has_intervals:
        raise InputError("This model gives no intervals. Remove --interval or --model.")
    if chart is not None and model.camera.channels != 3:
        raise InputError("--chart needs a model for three channels. Use --white instead.")
    inputs = input_files(model, [*image_files(path), camera, light, chart_reference])
    paths = checked_outputs([Path(output)], inputs, interval=interval, force=force)
    outdated = [] if interval else interval_files(paths[0])
    refuse_outputs(outdated, inputs, force)

    kind: Literal["white", "chart"] | None = None
    if white is not None or chart is not None:
        kind = "chart" if white is None else "white"
    shot = read_shot(
        model,
        path,
        camera,
        light,
        channels=channels,
        linear=linear,
        unbalanced=unbalanced,
        calibration=kind,
    )
    try:
        calibration, score = _make_absolute(shot, model, white, chart, chart_reference)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    (rgb, decoding, clipped), setup = shot.photo, shot.setup
    notes = {"model": _model_note(model), "camera": setup.camera_note, "light": setup.light_note}
    notes |= {"calibration": calibration, "photo": _digest(path)}
    quantity = "reflectance" if kind else model.quantity
    count = model.camera.channels
    signal = "three colour channels" if count == 3 else channel_count(count)

    meter = _MisfitMeter(rgb, np.asarray(setup.camera.response))
    for place, (part, estimate) in zip(paths, _ESTIMATES.items(), strict=False):
        cube = model.cube(rgb, setup.camera, part)
        described = {"estimate": estimate.format(channels=signal)} | notes
        cube = dataclasses.replace(cube, quantity=quantity, notes=described)
        _write(place, cube, force, mat_version, meter.add if part == "spectra" else None)
    _remove(outdated)
    return Reconstruction(paths, cube.data.shape, notes, decoding, clipped, meter.misfit(), score)


def checked_outputs(
    cubes: Sequence[Path], inputs: Sequence[Path], *, interval: bool, force: bool
) -> list[Path]:
    """Returns the paths of cubes and their bounds, if none would replace another or an input."""
    paths = [path for cube in cubes for path in (cube, *(interval_paths(cube) if interval else ()))]
    name, count = collections.Counter(path.name.lower() for path in paths).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} photos would be written to {name}. Give them different names.")
    refuse_outputs([file for path in paths for file in cube_files(path)], inputs, force)
    return paths


def _remove(files: Sequence[Path]) -> None:
    """Removes a cube's files, and its folder of band images if that is then empty."""
    for file in reversed(files):
        if not file.is_dir():
            file.unlink(missing_ok=True)
        elif not any(file.iterdir()):
            file.rmdir()


def _digest(path: Path) -> str:
    """Returns a checksum that ties a cube and its bounds to their photo, without naming it."""
    with image_files(path)[-1].open("rb") as file:  # In ENVI, that is the data.
        return f"SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"


def _model_note(model: Model) -> str:
    """Describes a model, without the folder names in its path or in that of its custom code."""
    name = model.source.absolute().name if model.source else "unnamed"
    method = Path(model.config.method).name
    precision = "" if model.precision == "float32" else f", {model.precision}"
    return f"{name} ({method}, step {model.step}{precision}) in sissr {sissr_jax.__version__}"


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


def _make_absolute(
    shot: PhotoInput,
    model: Model,
    white: Sequence[float] | None,
    chart: str | ArrayLike | None,
    reference: Name | None,
) -> tuple[str, ChartScore | None]:
    """Calibrates the photo in place by a patch or a chart. Returns a note and the chart's score."""
    rgb, camera = shot.photo.rgb, shot.setup.camera
    if white is not None:
        patch = parse_white(white)
        np.multiply(rgb, white_gains(rgb, shot.clipped, patch, camera), out=rgb)
        return f"absolute, by {patch} with a reflectance of {patch.reflectance:g}", None
    if chart is None:
        return "none, so values are relative to the photo's white", None
    reference = BEFORE_2014 if reference is None else reference
    spectra = reference_spectra(reference, camera.wavelengths)
    if isinstance(chart, str) and chart == "auto":
        found = find_chart(rgb, shot.clipped, camera, spectra)
    else:
        found = read_chart(rgb, shot.clipped, chart, camera, spectra)
    step = max(_STRIP_PIXELS // rgb.shape[1], 1)
    with np.errstate(invalid="ignore"):
        for start in range(0, len(rgb), step):
            rgb[start : start + step] = found.correction(rgb[start : start + step])
    corners = ",".join(f"{number:g}" for number in found.corners.ravel())
    note = f"absolute, by the ColorChecker ({Path(reference).name}) at {corners}"
    return note, score_chart(found, model, camera)
