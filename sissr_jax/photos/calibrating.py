"""Makes a calibration from a photo with a white patch or a chart, and a photo of a blank board."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

import sissr_jax
from sissr_jax.errors import InputError
from sissr_jax.files.images.channels import image_files
from sissr_jax.models.loading import load_model
from sissr_jax.models.model import Model
from sissr_jax.photos.calibration import CalibratedPhoto, Calibration
from sissr_jax.photos.chart import BEFORE_2014, read_chart, reference_spectra, score_chart
from sissr_jax.photos.chart_search import find_chart
from sissr_jax.photos.flat_field import centre_of, fit_field
from sissr_jax.photos.frames import Frame
from sissr_jax.photos.inputs import Shot, open_shot, photo_digest, read_shot
from sissr_jax.photos.setups import Name
from sissr_jax.photos.white import parse_white, white_gains
from sissr_jax.physics.correction import Board

_SHADING_DECIMALS = 5  # More would only lengthen the file.


@dataclasses.dataclass(frozen=True, eq=False)
class PhotoOptions:
    """How a photo was taken. `calibrate_photo` describes the fields."""

    camera: Name | None = None
    channels: str = ""
    light: Name | float | None = None
    white: Sequence[float] | None = None
    chart: str | ArrayLike | None = None
    chart_reference: Name | None = None
    flat: Name | None = None
    linear: bool | None = None
    unbalanced: bool = False

    def __post_init__(self) -> None:
        if self.white is not None and self.chart is not None:
            raise InputError("A chart also sets the white. Pass --white or --chart, not both.")

    def given(self) -> list[str]:
        """Returns the command's options for the fields that are set."""
        defaults = vars(PhotoOptions())
        names = [name for name, x in vars(self).items() if not np.array_equal(x, defaults[name])]
        names = ["no_linear" if name == "linear" and not self.linear else name for name in names]
        return [f"--{name.replace('_', '-')}" for name in names]

    def files(self) -> list[Name | float | None]:
        """Returns the values that may name an input file."""
        board = image_files(Path(self.flat)) if self.flat else []
        return [self.camera, self.light, self.chart_reference, *board]


def calibrate_photo(photo: Name, model: Model | None = None, **options: Any) -> Calibration:
    """Makes a calibration for all photos that share this one's camera, settings and lighting.

    Args:
        photo: The file, in any format of docs/photo_formats.md.
        model: From `load_model`. By default, the pretrained one.

    Other Parameters:
        camera (str): The sensor's spectral sensitivities, by name or file, for a raw or linear
            image.
        channels (str): The columns of the camera's table, as in `R,G,B,NIR` or `all`.
        light (str): The illuminant: a CIE name, a temperature in kelvin or a file. By default, D65.
        white (tuple): The x and y of a neutral patch's centre, its side, and its reflectance if
            not 1.
        chart (str | list): `auto`, or the x and y of the centres of a ColorChecker's dark skin,
            bluish green, black and white.
        chart_reference (str): The chart's reflectances: `before2014` (the default) or `after2014`,
            by its date of manufacture, or a table of its 24 spectra.
        flat (str): A photo of a blank board that fills the frame, to correct uneven light.
        linear (bool): Whether the stored values are linear. By default, as the model expects.
        unbalanced (bool): Whether a linear image still needs the gains that balance the camera.
    """
    return calibrated(model or load_model(), Path(photo), PhotoOptions(**options)).calibration


def calibrated(
    model: Model, path: Path, options: PhotoOptions, calibration: Calibration | None = None
) -> CalibratedPhoto:
    """Reads a photo, and applies a calibration: the one given, or else one made from this photo."""
    if calibration is not None:
        return calibration.applied_to(open_shot(path, calibration.setup))
    kind = _reference_kind(model, options)
    shot = read_shot(
        model,
        path,
        options.camera,
        options.light,
        channels=options.channels,
        linear=options.linear,
        unbalanced=options.unbalanced,
        calibration=kind,
    )
    return _calibration_of(shot, model, options).applied_to(shot)


def _calibration_of(shot: Shot, model: Model, options: PhotoOptions) -> Calibration:
    calibration = Calibration(shot.setup, Frame.of(shot))
    field = None if options.flat is None else _board_field(Path(options.flat), calibration)
    if options.chart is not None:
        calibration = _by_chart(calibration, shot, field, model, options)
    elif field is not None:
        shading = (field / centre_of(field)).round(_SHADING_DECIMALS)
        calibration = dataclasses.replace(calibration, shading=shading)
    if options.white is not None:
        calibration = _by_white(calibration, shot, options.white)
    if options.flat is not None:
        note = f"{calibration.note}, with the flat field of {Path(options.flat).name}"
        board = photo_digest(Path(options.flat))
        calibration = dataclasses.replace(calibration, note=note, board=board)
    return calibration


def model_note(model: Model) -> str:
    """Describes a model, without the folder names in its path or in that of its custom code."""
    name = model.source.absolute().name if model.source else "unnamed"
    method = Path(model.config.method).name
    precision = "" if model.precision == "float32" else f", {model.precision}"
    return f"{name} ({method}, step {model.step}{precision}) in sissr {sissr_jax.__version__}"


def _reference_kind(model: Model, options: PhotoOptions) -> Literal["white", "chart"] | None:
    if options.chart is None and options.chart_reference is not None:
        raise InputError("--chart-reference needs a chart. Pass --chart too, or remove it.")
    if options.chart is None:
        return None if options.white is None else "white"
    if model.camera.channels != 3:
        raise InputError("--chart needs a model for three channels. Use --white instead.")
    return "chart"


def _board_field(path: Path, calibration: Calibration) -> np.ndarray:
    """Reads a board as the first photo was read. Its exposure and its colour do not matter."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Pass one photo of a blank board as --flat.")
    board = calibration.frame.matched(open_shot(path, calibration.setup))
    calibration.frame.warn_of_aperture(board)
    rgb = board.photo.rgb
    with _naming(path):
        return fit_field(rgb, board.clipped)


def _by_white(calibration: Calibration, shot: Shot, white: Sequence[float]) -> Calibration:
    rgb = calibration.applied_to(shot).whole().rgb
    with _naming(shot.path):
        patch = parse_white(white)
        gains = white_gains(rgb, shot.clipped, patch, calibration.camera)
    note = f"absolute, by {patch} with a reflectance of {patch.reflectance:g}"
    return dataclasses.replace(calibration, gains=gains, note=note)


def _by_chart(
    calibration: Calibration,
    shot: Shot,
    field: np.ndarray | None,
    model: Model,
    options: PhotoOptions,
) -> Calibration:
    rgb, camera, corners = shot.photo.rgb, calibration.camera, options.chart
    assert corners is not None
    reference = BEFORE_2014 if options.chart_reference is None else options.chart_reference
    spectra = reference_spectra(reference, camera.wavelengths)
    with _naming(shot.path):
        if isinstance(corners, str) and corners == "auto":
            chart = find_chart(rgb, shot.clipped, camera, spectra, field)
        else:
            chart = read_chart(rgb, shot.clipped, corners, camera, spectra, field)
    shading = None
    if field is not None:
        shading = chart.correction.shading(Board(field, centre_of(field))).round(_SHADING_DECIMALS)
    place = ",".join(f"{number:g}" for number in chart.corners.ravel())
    return dataclasses.replace(
        calibration,
        note=f"absolute, by the ColorChecker ({Path(reference).name}) at {place}",
        shading=shading,
        correction=chart.correction,
        chart=score_chart(chart, model, camera),
        scored_with=model_note(model),
    )


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
