"""The experiment in which a model is scored: its run's own, or one with other data or camera."""

import contextlib
import dataclasses
import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sissr_jax.config import Config
from sissr_jax.config_files import Settings, load_config, parse_config, with_settings
from sissr_jax.data.cameras import named_camera
from sissr_jax.data.cubes import CubeDataset, Seen, split_as_trained
from sissr_jax.data.sets import SPLITS, Split, prepare
from sissr_jax.data.surfaces import SURFACES
from sissr_jax.errors import InputError
from sissr_jax.models import Model
from sissr_jax.physics.bands import covered, describe, same_bands
from sissr_jax.physics.calibration import sample_pair, score_camera
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.scenarios import MEASURED
from sissr_jax.registry import names_code
from sissr_jax.runs.model_files import ModelFile
from sissr_jax.runs.run import Run

if TYPE_CHECKING:
    from sissr_jax.data_builders.base import CubeBuilder

logger = logging.getLogger(__name__)

# The shipped config whose scale and floor suit each data set.
_CONFIG_OF = {
    "patches": "demo",
    **{name: name for name in ("cave", "ntire2020", "arad_1k", "folder")},
}
_OF_ANOTHER_SET = ("data.white_percentile", "evaluate.floor", "data.skip", "data.hold_out")


def reopen(
    model: Model, settings: Settings | None = None, camera: Camera | None = None
) -> CubeDataset:
    """Returns the experiment of a model's run, with other config fields or another camera.

    A model without a run gets the `patches` scenes, or the folder that `data.source` names. Any
    scene that the model has learnt from is left out of the later splits.
    """
    settings = dict(settings or {})
    config = _config(model, settings)
    builder, run = _prepared(config, settings), Run.open(model.run) if model.run else None
    if config.data.name == "folder":
        builder = split_as_trained(builder, model.provenance.scenes or {}, run)
    if camera := other_camera(model, config, settings, camera):
        if config.scenario == MEASURED:
            raise InputError("Measured images have their own camera. Add --scenario ideal.")
    elif run:
        notice_edited_curves(model)
    experiment = CubeDataset(config, builder, camera or model.camera)
    if not same_bands(builder.wavelengths, model.camera.wavelengths):
        check_shared_bands(experiment)
    if run and _is_as_trained(model.config, config, settings):
        _require_same_cubes(run, experiment)
    if config.scenario == MEASURED and model.config.scenario != MEASURED:
        warn_of_the_misfit(experiment)
    return dataclasses.replace(experiment, seen=seen_scenes(model, experiment))


def other_camera(
    model: Model, config: Config, settings: Settings, given: Camera | None
) -> Camera | None:
    """Returns the camera that is given or that the settings name, on the model's bands."""
    bands, is_named = model.camera.wavelengths, any(key.startswith("camera.") for key in settings)
    if given is None:
        return named_camera(config.camera, bands) if is_named else None
    if is_named:
        raise InputError("A Camera is used as it is given. Leave out the camera settings.")
    if not same_bands(given.wavelengths, bands) or np.shape(given.response) != (np.size(bands), 3):
        raise InputError(
            f"The camera needs three channels on the model's {describe(bands)}. Make it with "
            "load_camera(name, model.camera.wavelengths)."
        )
    return Camera(bands, np.asarray(given.response, np.float32))


def seen_scenes(model: Model | ModelFile, current: CubeDataset | None = None) -> Seen:
    """Returns the scenes that a model has learnt from: as recorded, or from its run's cubes."""
    if model.provenance.scenes is not None:
        return model.provenance.scenes
    digest = Run.open(model.run).data_digest if model.run else ""
    if digest and current and current.digest == digest:
        return dataclasses.replace(current, config=model.config).learnt_scenes()
    if digest:
        from sissr_jax.data_builders.base import find_prepared

        if builder := find_prepared(digest) or _prepared_again(model.config, digest):
            return CubeDataset(model.config, builder, model.camera).learnt_scenes()
    logger.warning("This model does not record its training scenes, so none can be left out.")
    return {}


def _prepared(config: Config, settings: Settings) -> "CubeBuilder":
    """The bands that a run set for its own files apply to other files only if they fit them."""
    data, measured = config.data, config.scenario == MEASURED
    try:
        return prepare(data, measured=measured)
    except InputError:
        grids = [key for key in ("data.resample", "data.wavelengths") if key not in settings]
        plain = config.changed(dict.fromkeys(grids, "")).data
        if "data.source" in settings and plain != data:
            with contextlib.suppress(InputError):
                return prepare(plain, measured=measured)
        raise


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
    if "data.source" in settings and config.data.rules == 2:  # Rules 3 split scenes alike.
        config = config.changed({"data.rules": 3})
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


def _require_same_cubes(run: Run, experiment: CubeDataset) -> None:
    if run.data_digest not in ("", experiment.digest):
        data = run.config.data
        raise InputError(
            f"The cubes in {data.source or data.name} are not those that {run.folder} "
            "was trained with. Name the ones to score with --source."
        )


_MOST_UNKNOWN = 1 / 3  # Of a channel's weight. Past that, filling in would invent the colour.


def check_shared_bands(experiment: CubeDataset) -> None:
    """Says on which bands other cubes are scored, or refuses them if too few are shared."""
    stored, (bands, response) = experiment.builder.wavelengths, experiment.camera
    shared, weights = experiment.shared_bands, np.abs(response)
    unknown = (~covered(stored, bands) @ weights / weights.sum(axis=0)).max()
    both = f"The cubes have {describe(stored)}, and the model has {describe(bands)}."
    if not shared.any():
        raise InputError(f"{both} They share no band. Name other cubes.")
    if unknown > _MOST_UNKNOWN and experiment.config.scenario != MEASURED:
        raise InputError(
            f"{both} A channel of its camera has {unknown:.0%} of its weight outside the cubes' "
            "range, so no image can be simulated. Name other cubes, or train a model on these."
        )
    filled = " Images are simulated with each spectrum's end values held beyond its range."
    logger.warning(
        "%s It is scored on the shared %s.%s",
        both,
        describe(np.asarray(bands)[shared]),
        filled if unknown and experiment.config.scenario != MEASURED else "",
    )


def check_patches(model: Model, config: Config, settings: Settings, split: str) -> None:
    """Refuses the built-in scenes for a model that knows their spectra, and warns of a default."""
    if config.data.name != "patches":
        return
    if model.provenance.spectra and split not in ("train", "all"):
        raise InputError(
            "The built-in patches scenes are painted with spectra that this model was trained on. "
            "Name cubes or tables with --source, or ask for these with --split all."
        )
    if "data.name" not in settings and not (model.run and model.config.data.name == "patches"):
        logger.warning("No data is named, so the model is scored on the simulated patches scenes.")


def notice_edited_curves(model: Model) -> None:
    """Warns if the file of a run's camera has changed since the training."""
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


def warn_of_the_misfit(experiment: CubeDataset) -> None:
    """Says how far a simulated camera is from a measured image."""
    cube, rgb = dataclasses.replace(
        Split.of(experiment.builder, *SPLITS), camera=experiment.camera
    )[0]
    misfit = score_camera(experiment.camera, *sample_pair(cube, np.asarray(rgb))).residual
    logger.warning(
        "This run learnt a simulated camera, which misses a measured image by %.1f%%. "
        "Beyond a few percent, train with scenario=measured instead.",
        100 * misfit,
    )
