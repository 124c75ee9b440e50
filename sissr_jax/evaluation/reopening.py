"""The experiment in which a model is scored: its run's own, or one with other data or camera."""

import dataclasses
import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sissr_jax.config import Config
from sissr_jax.config_files import Settings, load_config, parse_config, with_settings
from sissr_jax.data.cameras import named_camera
from sissr_jax.data.sets import SPLITS, Split, prepare
from sissr_jax.data.surfaces import SURFACES
from sissr_jax.errors import InputError
from sissr_jax.evaluation.experiment import Experiment, Seen
from sissr_jax.files.model_files import ModelFile
from sissr_jax.files.runs import Run
from sissr_jax.models import Model
from sissr_jax.physics.bands import describe, same_bands
from sissr_jax.physics.calibration import sample_pair, score_camera
from sissr_jax.physics.scenarios import MEASURED
from sissr_jax.registry import names_code

if TYPE_CHECKING:
    from sissr_jax.data_builders.base import CubeBuilder

logger = logging.getLogger(__name__)

# The shipped config whose scale and floor suit each data set.
_CONFIG_OF = {
    "patches": "demo",
    **{name: name for name in ("cave", "ntire2020", "arad_1k", "folder")},
}
_OF_ANOTHER_SET = ("data.white_percentile", "evaluate.floor", "data.skip", "data.hold_out")


def reopen(model: Model, settings: Settings | None = None) -> Experiment:
    """Returns the experiment of a model's run, with other values for some config fields.

    A model without a run gets the `patches` scenes, or the folder that `data.source` names. Any
    scene that the model has learnt from is left out of the later splits.
    """
    settings = dict(settings or {})
    config = _config(model, settings)
    builder = prepare(config.data, measured=config.scenario == MEASURED)
    if not same_bands(builder.wavelengths, model.camera.wavelengths):
        raise InputError(
            f"These cubes have {describe(builder.wavelengths)}, and the model other bands: "
            f"{describe(model.camera.wavelengths)}. Match them with --config.data.resample."
        )
    experiment = Experiment(config, builder, model.camera)
    if any(key.startswith("camera.") for key in settings):
        if config.scenario == MEASURED:
            raise InputError("Measured images have their own camera. Add --scenario ideal.")
        camera = named_camera(config.camera, builder.wavelengths)
        experiment = dataclasses.replace(experiment, camera=camera)
    elif model.run:
        _notice_edited_curves(model)
    if model.run and _is_as_trained(model.config, config, settings):
        _require_same_cubes(Run.open(model.run), experiment)
    if config.scenario == MEASURED and model.config.scenario != MEASURED:
        _warn_of_the_misfit(experiment)
    if config.data.name == "patches" and model.provenance.spectra:
        logger.warning("The patches scenes are painted with spectra that this model has learnt.")
    return dataclasses.replace(experiment, seen=seen_scenes(model, experiment))


def seen_scenes(model: Model | ModelFile, current: Experiment | None = None) -> Seen:
    """Returns the scenes that a model has learnt from: as recorded, or from its run's cubes."""
    if model.provenance.scenes is not None:
        return model.provenance.scenes
    digest = Run.open(model.run).data_digest if model.run else ""
    if digest and current and current.digest == digest:
        return dataclasses.replace(current, config=model.config).learnt_scenes()
    if digest:
        from sissr_jax.data_builders.base import find_prepared

        if builder := find_prepared(digest) or _prepared_again(model.config, digest):
            return Experiment(model.config, builder, model.camera).learnt_scenes()
    logger.warning("This model does not record its training scenes, so none can be left out.")
    return {}


def _prepared_again(config: Config, digest: str) -> "CubeBuilder | None":
    if names_code(config.data.name):
        return None
    try:
        data = dataclasses.replace(config.data, download=False)
        builder = prepare(data, measured=config.scenario == MEASURED)
    except InputError:
        return None
    return builder if builder.info.metadata["digest"] == digest else None


def _config(model: Model, settings: dict[str, object]) -> Config:
    for key in settings:
        if key.partition(".")[0] not in ("data", "camera", "sensor", "scenario", "evaluate"):
            raise InputError(f"{key} belongs to the training, so it cannot change a score.")
    # Only the user's own word starts a download, never a stored config.
    config = model.config.changed({"data.download": False})
    name = settings.get("data.name")
    has_scenes = model.run and config.data.name != SURFACES
    if not name and config.data.name == "patches" and settings.get("data.source"):
        name = "folder"  # The patches read no source.
    if not has_scenes:
        config = config.changed({"data.source": ""})
        name = name or ("folder" if "data.source" in settings else "patches")
    elif not name and names_code(config.data.name):
        raise InputError(
            f"{model.run} uses the data set {config.data.name!r}, and opening a run never runs "
            "code that it names. If you trust that code, pass it as --data."
        )
    if name and (name != config.data.name or not has_scenes):
        config = config.changed(_rules_of(str(name), settings.get("scenario", config.scenario)))
    if name == "patches":
        config = config.changed({"data.source": ""})
    if "camera.name" in settings:
        config = config.changed({"camera.balance": True, "camera.gain": 1.0})
    return with_settings(config, settings)


def _rules_of(name: str, scenario: object) -> Settings:
    """Returns the settings of another data set, which must not inherit those of the run's."""
    if name not in _CONFIG_OF:
        return {"data.name": name, "data.skip": "", "data.hold_out": True}
    fields = parse_config(load_config(_CONFIG_OF[name], {"scenario": scenario})).flat()
    return {key: fields[key] for key in ("data.name", "data.rules", *_OF_ANOTHER_SET)}


def _is_as_trained(trained: Config, config: Config, settings: Settings) -> bool:
    same_images = (trained.scenario == MEASURED) == (config.scenario == MEASURED)
    same_data = config.data == dataclasses.replace(trained.data, download=config.data.download)
    return same_images and same_data and "data.source" not in settings


def _require_same_cubes(run: Run, experiment: Experiment) -> None:
    if run.data_digest not in ("", experiment.digest):
        data = run.config.data
        raise InputError(
            f"The cubes in {data.source or data.name} are not those that {run.folder} "
            "was trained with. Name the ones to score with --source."
        )


def _notice_edited_curves(model: Model) -> None:
    settings = model.config.camera
    if settings.fit_gains or not Path(settings.name).is_file():
        return
    try:
        now = named_camera(settings, model.camera.wavelengths).response
        if np.allclose(now, model.camera.response, 1e-4, 1e-9):
            return
    except InputError:
        pass
    logger.warning("%s has changed since the training. The run keeps its curves.", settings.name)


def _warn_of_the_misfit(experiment: Experiment) -> None:
    cube, rgb = Split.of(experiment.builder, *SPLITS)[0]
    misfit = score_camera(experiment.camera, *sample_pair(cube, np.asarray(rgb))).residual
    logger.warning(
        "This run learnt a simulated camera, which misses a measured image by %.1f%%. "
        "Beyond a few percent, train with scenario=measured instead.",
        100 * misfit,
    )
