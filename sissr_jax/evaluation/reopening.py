"""Opens the data on which a model is scored: that of its run, or other data or another camera."""

import contextlib
import dataclasses
import itertools
import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sissr_jax.config import Config
from sissr_jax.config_files import Settings, load_config, parse_config, with_settings
from sissr_jax.data.cameras import (
    named_camera,
    named_cameras,
    require_image_channels,
    settings_for_other,
)
from sissr_jax.data.cubes import CubeDataset
from sissr_jax.data.dataset import SPLITS, Dataset
from sissr_jax.data.loading import split_as_trained
from sissr_jax.data.migration import full_provenance
from sissr_jax.data.sets import BUILDERS, Split, prepare
from sissr_jax.data.surfaces import SURFACES, SurfaceDataset, is_library
from sissr_jax.errors import InputError
from sissr_jax.files.tables.spectra_sets import holds_tables, read_sets
from sissr_jax.models import Model
from sissr_jax.physics.bands import covered, describe, same_bands
from sissr_jax.physics.calibration import sample_pair, score_camera
from sissr_jax.physics.camera import Camera, same_camera
from sissr_jax.physics.scenarios import MEASURED
from sissr_jax.registry import names_code
from sissr_jax.runs.camera_sets import Cameras, CameraSet
from sissr_jax.runs.code_copies import how_to_trust
from sissr_jax.runs.migration import Rules
from sissr_jax.runs.run import Run

if TYPE_CHECKING:
    from sissr_jax.data_builders.base import CubeBuilder

logger = logging.getLogger(__name__)

# The built-in config whose scale and floor suit each data set.
_CONFIG_OF = {
    "patches": "demo",
    **{name: name for name in BUILDERS if name != "patches"},
}
_OF_SCALE = ("data.white_percentile", "data.white_camera", "evaluate.floor")
_OF_SCENES = (
    "data.skip",
    "data.hold_out",
    "data.test",
    "data.validation",
    "data.size",
    "data.tile",
)
# The groups of fields that describe a run's own files, and apply to others only if they fit.
_OF_OWN_FILES = (
    ("data.test", "data.validation"),
    ("data.tile",),
    ("data.resample", "data.wavelengths"),
)
_MAX_MISSING_WEIGHT = 1 / 3  # Of a channel. Beyond that, extrapolating would invent the colour.


def reopen(
    model: Model, settings: Settings | None = None, cameras: Cameras | None = None, advice: str = ""
) -> Dataset:
    """Returns the data set of a model's run, with other config fields or other cameras.

    A model without a run gets the `patches` scenes, or whatever `data.source` names. The later
    splits leave out all that the model was trained on. `advice` is that of `CubeDataset`.
    """
    settings = dict(settings or {})
    if _names_tables(model, settings):
        return _open_tables(model, settings, cameras)
    config = _config_for_cubes(model, settings)
    if model.run:
        _refuse_other_tiles(model.config, config)
    builder, run = _prepared(config, settings), Run.open(model.run) if model.run else None
    if config.data.name == "folder":
        builder = split_as_trained(builder, model.provenance, run)
    if others := _other_cameras(model, config, settings, cameras):
        if config.scenario == MEASURED:
            raise InputError("Measured images have their own camera. Add --scenario ideal.")
    elif run:
        _warn_of_edited_camera(model)
    camera, several = _scored_cameras(model, others, bool(cameras) or "camera.name" in settings)
    dataset = CubeDataset(
        config, camera, builder, several=several, is_for_several=model.several_cameras
    )
    if dataset.is_measured:
        if model.several_cameras:
            raise InputError(
                "This model was trained on several cameras, so the camera of measured images is "
                "unknown to it. Use `sissr reconstruct --camera`, and then `sissr compare`."
            )
        require_image_channels(camera, builder.image_channels)
    if not same_bands(builder.wavelengths, model.camera.wavelengths):
        _check_shared_bands(dataset)
    is_changed = run and run.data_digest not in ("", dataset.digest)
    if is_changed and _is_as_trained(model.config, config, settings):
        raise InputError(
            f"The cubes in {config.data.source or config.data.name} are not those that {model.run} "
            "was trained with. Pass the ones to score with --source."
        )
    if dataset.is_measured and model.config.scenario != MEASURED:
        _warn_of_camera_misfit(dataset)
    seen = full_provenance(model, dataset).scenes or {}
    return dataclasses.replace(dataset, seen=seen, advice=advice)


def _names_tables(model: Model, settings: Settings) -> bool:
    if "data.name" in settings or "data.source" not in settings:
        return settings.get("data.name", model.config.data.name) == SURFACES
    source = str(Path(str(settings["data.source"])).expanduser())
    return is_library(source) or holds_tables(source)


def _open_tables(model: Model, settings: Settings, cameras: Cameras | None) -> SurfaceDataset:
    """Tables are always scored on simulated colours without noise."""
    for key in settings:
        if key not in ("data.name", "data.source") and not key.startswith("camera."):
            raise InputError(f"{key} does not apply to a table of spectra. Remove the setting.")
    if model.method.reach != 0:
        raise InputError("This model needs images, so it cannot be scored on a table. Pass cubes.")
    plain = {"data.name": SURFACES, "scenario": "ideal", "evaluate.protocol": "whole"}
    if model.config.data.name != SURFACES:
        plain["data.source"] = ""
    config = with_settings(model.config, plain | _camera_defaults(model, settings) | dict(settings))
    others = _other_cameras(model, config, settings, cameras)
    camera, several = _scored_cameras(model, others, bool(cameras) or "camera.name" in settings)
    source, splits = config.data.source, {}
    if source and not is_library(source):  # The model's record decides what each split holds.
        splits = dict.fromkeys((*SPLITS, "all"), read_sets(source, model.camera.wavelengths))
    dataset = SurfaceDataset(config, camera, splits, several=several)
    return dataclasses.replace(dataset, seen=full_provenance(model, dataset).spectra)


def _other_cameras(
    model: Model, config: Config, settings: Settings, given: Cameras | None
) -> Cameras:
    """Returns the cameras that are given or that the settings name, on the model's bands."""
    bands, is_named = model.camera.wavelengths, any(key.startswith("camera.") for key in settings)
    if given and is_named:
        raise InputError("A Camera is used as it is given. Remove the camera settings.")
    cameras = named_cameras(config.camera, bands) if is_named else given or {}
    if is_named and "camera.name" not in settings and model.run and len(cameras) > 1:
        own = Run.open(model.run).several.default_names
        cameras = {name: camera for name, camera in cameras.items() if name in own} or cameras
    for camera in cameras.values():
        if not same_bands(camera.wavelengths, bands) or len(camera.response) != np.size(bands):  # type: ignore[arg-type]
            raise InputError(
                f"The camera must be on the model's {describe(bands)}. Make it with "
                "load_camera(name, model.camera.wavelengths)."
            )
        model.check_camera(camera)
    return {name: Camera(bands, np.asarray(x.response, np.float32)) for name, x in cameras.items()}


def _scored_cameras(model: Model, others: Cameras, is_chosen: bool) -> tuple[Camera, CameraSet]:
    """Returns the default camera, and all of them if there are several.

    Without others, a run that has several is scored with those that it held out.
    """
    own = Run.open(model.run).several if model.run else CameraSet()
    cameras = others or {name: own.cameras[name] for name in own.default_names}
    are_several = len(cameras) > 1 or (not is_chosen and bool(own))
    return next(iter(cameras.values()), model.camera), CameraSet(cameras if are_several else {})


def _prepared(config: Config, settings: Settings) -> "CubeBuilder":
    """Prepares the cubes. For another source, it drops as few of `_OF_OWN_FILES` as it must."""
    data, measured = config.data, config.scenario == MEASURED
    try:
        return prepare(data, measured=measured)
    except InputError:
        if "data.source" not in settings:
            raise
        defaults, tried = Config().flat(), {data}
        for count in range(1, len(_OF_OWN_FILES) + 1):
            for groups in itertools.combinations(_OF_OWN_FILES, count):
                keys = [key for group in groups for key in group if key not in settings]
                plain = config.changed({key: defaults[key] for key in keys}).data
                if plain not in tried:
                    tried.add(plain)
                    with contextlib.suppress(InputError):
                        return prepare(plain, measured=measured)
        raise


def _config_for_cubes(model: Model, settings: Settings) -> Config:
    for key in settings:
        if key.partition(".")[0] not in ("data", "camera", "sensor", "scenario", "evaluate"):
            raise InputError(f"{key} belongs to the training, so it cannot change a score.")
    # Only an explicit setting starts a download, never a stored config.
    config = model.config.changed({"data.download": False})
    name = settings.get("data.name")
    has_cubes = model.run and config.data.name != SURFACES
    if not name and config.data.name == "patches" and settings.get("data.source"):
        name = "folder"  # The patches read no source.
    if not has_cubes:
        config = config.changed({"data.source": ""})
        name = name or ("folder" if "data.source" in settings else "patches")
    elif not name and names_code(config.data.name):
        raise InputError(
            f"{model.run} uses the data set {config.data.name!r}, and opening a run never runs "
            f"code that it names. {how_to_trust(model.run, 'data.name', config.data.name)}"
        )
    if name and (name != config.data.name or not has_cubes):
        config = config.changed(_settings_of(str(name), settings.get("scenario", config.scenario)))
    if name == "patches":
        config = config.changed({"data.source": ""})
    if "data.source" in settings:
        config = config.changed({"data.rules": Rules(config.data.rules).for_other_cubes()})
    return with_settings(config, _camera_defaults(model, settings) | dict(settings))


def _camera_defaults(model: Model, settings: Settings) -> dict[str, object]:
    """Returns how to read another camera, to which the settings of the run's may not apply."""
    if "camera.name" not in settings:
        return {}
    name, own = str(settings["camera.name"]), model.config.camera
    other = settings_for_other(name, own, model.camera, model.several_cameras)
    return {f"camera.{field}": value for field, value in vars(other).items()}


def _settings_of(name: str, scenario: object) -> Settings:
    """Returns the settings of another data set, which must not inherit those of the run's."""
    if name not in _CONFIG_OF:
        return {"data.name": name} | {key: Config().flat()[key] for key in _OF_SCENES}
    fields = parse_config(load_config(_CONFIG_OF[name], {"scenario": scenario})).flat()
    return {key: fields[key] for key in ("data.name", "data.rules", *_OF_SCALE, *_OF_SCENES)}


def _refuse_other_tiles(trained: Config, config: Config) -> None:
    """Raises if a run's own scenes are cut anew, since fingerprints do not recognise a crop."""
    old, new = trained.data, config.data
    has_own_split = new.name in BUILDERS and new.name != "folder"
    if old.source == new.source and old.tile != new.tile and not has_own_split:
        raise InputError(
            f"The run was trained with data.tile={old.tile}, so other tiles could include pixels "
            "that it was trained on. Remove the setting."
        )


def _is_as_trained(trained: Config, config: Config, settings: Settings) -> bool:
    same_images = (trained.scenario == MEASURED) == (config.scenario == MEASURED)
    same_data = config.data == dataclasses.replace(trained.data, download=config.data.download)
    return same_images and same_data and "data.source" not in settings


def _check_shared_bands(dataset: CubeDataset) -> None:
    """Warns that only the shared bands are scored, or raises if they are too few."""
    stored, (bands, response) = dataset.builder.wavelengths, dataset.camera
    shared, weights = dataset.shared_bands, np.abs(response)
    missing = (~covered(stored, bands) @ weights / weights.sum(axis=0)).max()
    both = f"The cubes have {describe(stored)}, and the model has {describe(bands)}."
    if not shared.any():
        raise InputError(f"{both} They share no band. Use other cubes.")
    if missing > _MAX_MISSING_WEIGHT and not dataset.is_measured:
        raise InputError(
            f"{both} A channel of its camera has {missing:.0%} of its weight outside the cubes' "
            "range, so no image can be simulated. Use other cubes, or train a model on these."
        )
    message = f"{both} It is scored on the shared {describe(np.asarray(bands)[shared])}."
    if missing and not dataset.is_measured:
        message += " Images are simulated with each spectrum's end values held beyond its range."
    logger.warning(message)


def _warn_of_edited_camera(model: Model) -> None:
    settings = model.config.camera
    if settings.fit_gains or model.several_cameras or not Path(settings.name).is_file():
        return
    with contextlib.suppress(InputError):
        if same_camera(named_camera(settings, model.camera.wavelengths), model.camera):
            return
    logger.warning("%s has changed since the training. The run keeps its camera.", settings.name)


def _warn_of_camera_misfit(dataset: CubeDataset) -> None:
    scenes = dataclasses.replace(Split.of(dataset.builder, *SPLITS), camera=dataset.camera)
    cube, rgb = scenes[0]
    misfit = score_camera(dataset.camera, *sample_pair(cube, np.asarray(rgb))).residual
    logger.warning(
        "This run was trained with a simulated camera, which misses a measured image by %.1f%%. "
        "Beyond a few percent, train with scenario=measured instead.",
        100 * misfit,
    )
