"""Writes a model to one file: a model file for sissr, or an ONNX file for other runtimes."""

import dataclasses
import json
import os
from collections.abc import Sequence
from pathlib import Path, PurePath

import numpy as np

from sissr_jax import __version__
from sissr_jax.data.migration import full_provenance
from sissr_jax.errors import InputError
from sissr_jax.files.atomic import refuse_outputs, replacing
from sissr_jax.models import Model, onnx_files
from sissr_jax.models.loading import open_model
from sissr_jax.photos.inputs import input_files
from sissr_jax.photos.setups import Name, Setup, setup_for
from sissr_jax.runs.model_files import ModelFile, write_model


def export_model(
    run: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    checkpoint: str = "best",
    consistent: bool = False,
    notice: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> ModelFile:
    """Writes a model file, which needs no training data, and returns its content.

    Args:
        run: The workdir of a training, a model file or the name `photo`.
        output: The `.npz` file to write.
        checkpoint: `best` on validation, or `last`.
        consistent: Whether the model applies the consistency projection by default.
        notice: A text file with the licence terms of the weights.
        force: Whether to overwrite an existing file.
    """
    folder, file = Path(run).expanduser(), Path(output).expanduser()
    terms = Path(notice).expanduser() if notice else None
    refuse_outputs([file], [folder, terms], force)
    if file.suffix.lower() != ".npz":
        raise InputError(
            f"Cannot export to {file}: a model file is an .npz. Use that suffix, or .onnx with "
            "`sissr export --size` or `export_onnx`."
        )
    model = open_model(os.fspath(run), checkpoint)
    text = _read_notice(terms) or model.notice
    model = model._replace(consistent=consistent or model.consistent, notice=text)
    if model.run:
        model = model._replace(provenance=full_provenance(model))
    write_model(file, model)
    return model


def export_onnx(
    model: Model,
    output: str | os.PathLike[str],
    size: Sequence[int],
    *,
    camera: Name | None = None,
    light: Name | float | None = None,
    channels: str = "",
    notice: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> float:
    """Writes the whole method as an ONNX file, in float32. It needs the extra `onnx`.

    The file maps linear images (1, height, width, channels) to spectra (1, height, width, bands).
    It is kept only if onnxruntime reproduces the model to 1e-3 of the peak.

    Args:
        model: A model, as `load_model` returns it.
        output: The `.onnx` file to write.
        size: The height and width of the images that the file takes.
        camera: The name or file of the camera to build in, for a model that accepts any.
        light: The illuminant, for a model that can divide it out.
        channels: The columns of the camera's table that are its channels.
        notice: A text file with the licence terms of the weights.
        force: Whether to overwrite an existing file.

    Returns:
        The largest difference between the file and the model, relative to the peak.
    """
    file, terms = Path(output).expanduser(), Path(notice).expanduser() if notice else None
    refuse_outputs([file], input_files(model, [camera, light, terms]), force)
    if file.suffix.lower() != ".onnx":
        raise InputError(f"Cannot export to {file}: an ONNX file is an .onnx. Use that suffix.")
    if np.shape(size) != (2,) or np.asarray(size).dtype.kind not in "iu" or min(size) < 1:
        raise InputError(f"The size must be a height and a width of 1 pixel or more, not {size!r}.")
    if model.several_cameras and camera is None:
        raise InputError(
            "This model was trained on several cameras, and an ONNX file is for one. Pass it with "
            "--camera."
        )
    setup, shape = setup_for(model, camera, light, channels), (int(size[0]), int(size[1]))
    text = _read_notice(terms) or model.notice
    model = dataclasses.replace(model, camera=setup.camera, precision="float32", notice=text)

    onnx_files.require_extra()
    content = onnx_files.convert(model, shape, _metadata(model, setup))
    error = onnx_files.checked_error(content, model, shape)
    with replacing(file) as partial:
        partial.write_bytes(content)
        refuse_outputs([file], [], force)  # It may have appeared during the conversion.
    return error


def _read_notice(path: Path | None) -> str:
    return path.read_text("utf-8-sig", errors="replace") if path else ""


def _metadata(model: Model, setup: Setup) -> dict[str, str]:
    """Returns what a reader of the file needs to know. docs/export.md describes the entries."""
    signal = "Linear sRGB" if setup.camera_note == "sRGB" else "The camera's linear signal"
    return {
        "input": f"{signal}, with no gamma curve and no black level: spectra @ response.",
        "wavelengths": json.dumps(np.asarray(model.camera.wavelengths).tolist()),
        "response": json.dumps(np.asarray(model.camera.response).tolist()),
        "camera": setup.camera_note,
        "illuminant": setup.light_note,
        "quantity": model.quantity,
        "method": PurePath(model.config.method).name,
        "backbone": PurePath(model.config.backbone).name,
        "consistent": json.dumps(model.consistent),
        "caveats": " ".join(model.caveats),
        "notice": model.notice,
        "sissr_version": __version__,
    }
