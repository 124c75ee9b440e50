"""Reads and writes a calibration as JSON. docs/photos.md describes the fields."""

import json
import re
import typing
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import sissr_jax
from sissr_jax.errors import InputError
from sissr_jax.files.atomic import refuse_outputs, write_text
from sissr_jax.files.damage import reading
from sissr_jax.files.images.capture import Capture, Exposure
from sissr_jax.files.images.encodings import AS_SHOT, Encoding
from sissr_jax.files.images.spaces import LINEAR, SRGB
from sissr_jax.models.model import Model
from sissr_jax.photos.calibration import Calibration
from sissr_jax.photos.chart import ChartScore
from sissr_jax.photos.frames import Frame, Kind
from sissr_jax.photos.setups import Name, Setup
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.correction import Correction

FORMAT, FORMAT_VERSION = "sissr calibration", 1

Fields = dict[str, Any]

_SPACES = {"sRGB": SRGB, "linear": LINEAR, None: None}
_LIST_OF_NUMBERS = re.compile(r"\[\n[-+.,\de\s]+\]")
_OTHER_KIND = "Use files of the same kind as the calibration's photo, or calibrate again."


def write_calibration(path: Name, calibration: Calibration, *, force: bool = False) -> None:
    """Writes a calibration to a `.json` file, which it replaces only with `force`."""
    check_output(Path(path), [], force)
    text = json.dumps(_fields(calibration), indent=2, default=lambda x: np.asarray(x).tolist())
    write_text(
        Path(path), _LIST_OF_NUMBERS.sub(lambda x: json.dumps(json.loads(x[0])), text) + "\n"
    )


def read_calibration(path: Name) -> Calibration:
    """Reads the file of `write_calibration` or `--save-calibration`, from any earlier release."""
    path = Path(path)
    with reading(path):
        content = path.read_bytes()
        if FORMAT not in content.decode(json.detect_encoding(content), "replace"):
            raise InputError(f"{path} is not a calibration. Write one with --save-calibration.")
        fields = json.loads(content)
        if fields.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {fields['format_version']}, so it is from a newer "
                "sissr. Upgrade, or calibrate again."
            )
        try:
            return _calibration(fields)
        except KeyError as error:
            raise ValueError(f"it has no {error}") from error


def as_calibration(given: Calibration | Name | None, model: Model) -> Calibration | None:
    """Returns a calibration or reads its file, if it suits the model."""
    if given is None:
        return None
    calibration = given if isinstance(given, Calibration) else read_calibration(given)
    calibration.check_model(model)
    return calibration


def check_output(path: Path, inputs: Iterable[Path], force: bool) -> None:
    """Raises an error if a calibration cannot be written to this path."""
    if path.suffix.lower() != ".json" or path.is_dir():
        raise InputError(f"Cannot write {path}: a calibration is a JSON file. Name it NAME.json.")
    refuse_outputs([path], inputs, force)


def _fields(calibration: Calibration) -> Fields:
    setup, frame, chart = calibration.setup, calibration.frame, calibration.chart
    rule, (height, width), shading = setup.encoding, frame.size, calibration.shading
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"sissr {sissr_jax.__version__}",
        "calibration": calibration.note,
        "photo": {
            "camera": frame.capture.camera,
            "time": frame.capture.time,
            "kind": frame.kind,
            "width": width,
            "height": height,
            "orientation": frame.capture.orientation,
            "exposure": frame.capture.exposure._asdict(),
            "as_shot_neutral": frame.neutral,
        },
        "chart": chart
        and {"mrae": chart.mrae, "model": calibration.scored_with, **chart._asdict()},
        "correction": calibration.correction and calibration.correction._asdict(),
        "white_gains": calibration.gains,
        "decoding": {
            "tagged": rule.tagged,
            "untagged_8_bits": rule.shallow and rule.shallow.name,
            "untagged_more_bits": rule.deep and rule.deep.name,
            "raw": rule.raw,
            "illuminant_xyz": rule.illuminant,
            "reference": rule.calibration,
            "matrix": setup.mixing,
            "matrix_note": setup.mixing_note,
        },
        "camera": {
            "name": setup.camera_note,
            "light": setup.light_note,
            "wavelengths": setup.camera.wavelengths,
            "sensitivities": np.transpose(setup.camera.response),
        },
        "board": calibration.board,
        "shading": None if shading is None else np.moveaxis(shading, -1, 0),
    }


def _calibration(fields: Fields) -> Calibration:
    _one_of(fields, "format_version", [FORMAT_VERSION])
    setup, chart = _setup(fields["camera"], fields["decoding"]), fields["chart"]
    channels = setup.camera.channels
    shading = _optional(fields, "shading", (channels, -1, -1), positive=True)
    return Calibration(
        setup,
        _frame(fields["photo"]),
        str(fields["calibration"]),
        shading=None if shading is None else np.moveaxis(shading, 0, -1),
        board=str(fields["board"]),
        gains=_optional(fields, "white_gains", (channels,), positive=True),
        correction=None if fields["correction"] is None else _correction(fields["correction"]),
        chart=None if chart is None else _chart(chart),
        scored_with="" if chart is None else str(chart["model"]),
    )


def _setup(camera: Fields, decoding: Fields) -> Setup:
    wavelengths = _numbers(camera, "wavelengths", (-1,), positive=True)
    response = _numbers(camera, "sensitivities", (-1, len(wavelengths))).T
    if decoding["raw"] not in ("srgb", AS_SHOT):
        _numbers({"raw": decoding["raw"].split(",")}, "raw", (-1,), positive=True)
    rule = Encoding(
        _one_of(decoding, "tagged", ["honour", "ignore", "refuse"]),
        _SPACES[_one_of(decoding, "untagged_8_bits", _SPACES)],
        _SPACES[_one_of(decoding, "untagged_more_bits", _SPACES)],
        raw=decoding["raw"],
        remedy=_OTHER_KIND,
        illuminant=_optional(decoding, "illuminant_xyz", (3,)),
        calibration=_one_of(decoding, "reference", ["white", "chart", None]),
    )
    return Setup(
        Camera(wavelengths, np.ascontiguousarray(response, np.float32)),
        rule,
        str(camera["name"]),
        str(camera["light"]),
        mixing=_optional(decoding, "matrix", (response.shape[1],) * 2),
        mixing_note=str(decoding["matrix_note"]),
    )


def _frame(photo: Fields) -> Frame:
    height, width = (int(_numbers(photo, side, (), positive=True)) for side in ("height", "width"))
    settings = (_optional(photo["exposure"], name, (), positive=True) for name in Exposure._fields)
    exposure = Exposure(*(None if value is None else float(value) for value in settings))
    orientation = _one_of(photo, "orientation", range(1, 9))
    return Frame(
        (height, width),
        _one_of(photo, "kind", typing.get_args(Kind)),
        Capture(str(photo["camera"]), exposure, orientation, str(photo["time"])),
        _optional(photo, "as_shot_neutral", (-1,), positive=True),
    )


def _correction(fields: Fields) -> Correction:
    powers = _numbers(fields, "powers", (-1,), positive=True)
    return Correction(
        float(_numbers(fields, "top", (), positive=True)),
        _numbers(fields, "knots", (len(powers) + 1,)),
        powers,
        float(_numbers(fields, "brightness_power", (), positive=True)),
        _numbers(fields, "matrix", (3, 3)),
        _numbers(fields, "flare", (3,)),
        _numbers(fields, "white", (3,), positive=True),
    )


def _chart(fields: Fields) -> ChartScore:
    errors = {name: float(_numbers(fields["errors"], name, ())) for name in fields["errors"]}
    return ChartScore(
        _numbers(fields, "corners", (4, 2)), errors, list(map(str, fields["far_off"]))
    )


def _numbers(
    fields: Fields, name: str, shape: tuple[int, ...], *, positive: bool = False
) -> np.ndarray:
    """Returns finite numbers of a shape, in which -1 stands for any length."""
    values = np.array(fields[name], float)
    fits = values.ndim == len(shape) and values.size > 0
    fits = fits and all(wanted in (-1, n) for wanted, n in zip(shape, values.shape, strict=True))
    if not (fits and np.isfinite(values).all() and (not positive or (values > 0).all())):
        raise ValueError(f"{name!r} is invalid")
    return values


def _optional(
    fields: Fields, name: str, shape: tuple[int, ...], *, positive: bool = False
) -> np.ndarray | None:
    return None if fields[name] is None else _numbers(fields, name, shape, positive=positive)


def _one_of(fields: Fields, name: str, choices: Iterable[object]) -> Any:
    if fields[name] not in choices:
        raise ValueError(f"{name!r} is invalid")
    return fields[name]
