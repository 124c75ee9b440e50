"""A model in one file: an .npz of its weights and camera, with a JSON header. No pickle."""

import json
import logging
import re
from pathlib import Path, PurePath
from typing import NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import PyTree

from sissr_jax.config import Config
from sissr_jax.errors import InputError, unknown
from sissr_jax.files.atomic import replacing
from sissr_jax.files.damage import reading
from sissr_jax.physics.camera import Camera
from sissr_jax.registry import names_code
from sissr_jax.runs import migration
from sissr_jax.runs.checksums import checksum
from sissr_jax.runs.model_encodings import encoding_of
from sissr_jax.runs.provenance import Provenance
from sissr_jax.runs.run import Run

logger = logging.getLogger(__name__)
FORMAT_VERSION = 3
_METHOD_FIELDS = (
    "backbone",
    "options",
    "method",
    "computed_as",
    "convention",
    "scenario",
    "sensor",
)
_WEIGHTS = "variables/"
# The folders of an absolute path that is a whole value, or follows a separator within one.
_FOLDERS = re.compile(
    r"(?<![^\s,;:=('\"])(?:~\w*|[A-Za-z]:|file://)?[/\\](?![\s/])[^,;]*[/\\](?=.)"
)


class ModelFile(NamedTuple):
    """The content of a model file. It does not name the data that the model was trained on.

    Attributes:
        config: The config, of which a file keeps the method, the backbone and the sensor.
        variables: The weights.
        camera: The camera whose linear RGB it expects.
        step: The training step of the weights.
        encoding: How to read a photo for it; see `read_photo`.
        quantity: What its cubes hold.
        consistent: Whether it applies the consistency projection by default.
        notice: The licence terms of the weights.
        provenance: The custom code and the data that the weights come from.
        caveats: Warnings for anyone who scores it.
        several_cameras: Whether it was trained on several cameras, of which `camera` is one.
        run: The folder that it was read from. A file does not keep that.
    """

    config: Config
    variables: PyTree
    camera: Camera
    step: int
    encoding: str
    quantity: str
    consistent: bool = False
    notice: str = ""
    provenance: Provenance = Provenance()
    caveats: tuple[str, ...] = ()
    several_cameras: bool = False
    run: Path | None = None


def from_run(run: Run, checkpoint: str = "best") -> ModelFile:
    """Reads the `best` or `last` model of a run."""
    if checkpoint not in ("best", "last"):
        raise unknown("checkpoint", checkpoint, ("best", "last"))
    saved = run.restore()
    variables, step = (
        (saved.best, saved.best_step) if checkpoint == "best" else (saved.last, saved.step)
    )
    caveats = []
    if saved.step < run.final_step:
        caveats.append(f"The training is unfinished, at step {saved.step} of {run.final_step}.")
    # This camera includes the illuminant, so the model's spectra are reflectances.
    srgb = run.config.camera.name.partition(":")[0] == "srgb"
    is_surface = run.config.method == "surface"
    return ModelFile(
        run.config,
        variables,
        run.camera,
        int(step),
        encoding=run.encoding or encoding_of(run.config, run.camera),
        quantity="reflectance" if srgb or is_surface else "unknown",
        consistent=is_surface,
        notice=run.provenance.notice,
        provenance=run.provenance,
        caveats=tuple(caveats),
        several_cameras=bool(run.several),
        run=run.folder,
    )


def write_model(path: Path, model: ModelFile) -> None:
    """Writes the file atomically. Paths in the config are reduced to their file names."""
    header = {k: v for k, v in model._asdict().items() if k not in ("variables", "camera", "run")}
    config = {name: model.config.nested()[name] for name in _METHOD_FIELDS}
    header["config"] = jax.tree.map(_without_folders, config)
    header["provenance"] = model.provenance.stored()
    if header["config"]["options"] != config["options"]:
        logger.warning(
            "%s keeps only the names of the files in the backbone's options: %s. Load it from a "
            "directory that has them.",
            *(path, header["config"]["options"]),
        )
    weights = {_WEIGHTS + k: v for k, v in flatten_dict(model.variables, sep="/").items()}
    text = json.dumps({"format_version": FORMAT_VERSION, **header}, indent=2)
    arrays = {"sissr_model": text, **model.camera._asdict(), **weights}
    with replacing(path) as partial, partial.open("wb") as file:
        # The checksum comes first, so that damage which hides later entries cannot hide it too.
        np.savez(file, sha256=checksum(arrays), **arrays)


def _without_folders(value: object) -> object:
    if not isinstance(value, str):
        return value
    return _FOLDERS.sub("", PurePath(value).name if names_code(value) else value)


def read_model(path: Path) -> ModelFile:
    """Reads a file of this or any earlier format version, and verifies its checksum."""
    with reading(path), path.open("rb") as opened:
        is_zip = opened.read(2) == b"PK"
        opened.seek(0)
        file = dict(np.load(opened, allow_pickle=False)) if is_zip else {}
        if "sissr_model" not in file:
            raise InputError(f"{path} is not a model. Make one with `sissr export` or `import`.")
        header = json.loads(str(file["sissr_model"]))
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer sissr. Upgrade to open it.")
        if "sha256" in file and str(file.pop("sha256")) != checksum(file):
            raise InputError(
                f"{path} is damaged: its content does not match its checksum. Copy it again, or "
                "export it again."
            )
        weights = {k.removeprefix(_WEIGHTS): file[k] for k in file if k.startswith(_WEIGHTS)}
        camera = Camera(*(file[field] for field in Camera._fields))
        header["config"] = migration.model_config(header)
        header["provenance"] = Provenance(**header.get("provenance", {}))
        header["caveats"] = tuple(header.get("caveats", ()))
        del header["format_version"]
        return ModelFile(variables=unflatten_dict(weights, sep="/"), camera=camera, **header)
