"""Scores a model on the scenes of a data set."""

import dataclasses
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sissr_jax.config import Config
from sissr_jax.config_files import Settings, with_settings
from sissr_jax.cube import Cube
from sissr_jax.data.cubes import CubeDataset
from sissr_jax.data.sets import Split
from sissr_jax.data.surfaces import SURFACES, is_library
from sissr_jax.errors import InputError, needing_memory
from sissr_jax.evaluation.cases import stress_evaluator, stresses
from sissr_jax.evaluation.reopening import check_patches, other_camera, reopen
from sissr_jax.evaluation.scores import Scores
from sissr_jax.evaluation.scoring import EvalSetup, evaluator, unmatched_share
from sissr_jax.evaluation.surfaces import evaluate_tables
from sissr_jax.files.atomic import refuse_outputs
from sissr_jax.files.cubes import write_cube
from sissr_jax.files.tables.spectra_sets import holds_tables
from sissr_jax.measures import MEASURES, REPORTED_ALIGNED
from sissr_jax.measures import get as get_measure
from sissr_jax.methods import SelfEnsemble, Wrapper
from sissr_jax.models import Model, load_model
from sissr_jax.physics.bands import same_bands
from sissr_jax.physics.camera import Camera

GAINS = (0.1, 0.5, 1.0, 2.0, 10.0)


@needing_memory("Lower evaluate.pixels_at_once, or score smaller scenes.")
def evaluate(
    model: Model | str | os.PathLike[str],
    *,
    split: str = "test",
    measures: Sequence[str] | str = (),
    gains: Sequence[float] | None = None,
    exposure: bool = False,
    stress: bool = False,
    self_ensemble: bool = False,
    precision: str | None = None,
    data: str | None = None,
    source: str | os.PathLike[str] | None = None,
    camera: Camera | str | os.PathLike[str] | None = None,
    scenario: str | None = None,
    protocol: str | None = None,
    settings: Settings | None = None,
    save: str | os.PathLike[str] | None = None,
    force: bool = False,
    **opening: str | bool | Wrapper | Callable[..., object] | None,
) -> Scores:
    """Scores a model on its run's test scenes, or on others. Scenes that it has seen are left out.

    Cubes on other bands than the model's are scored on the bands that both have.

    Args:
        model: A `Model`, a run's folder, a model file or `"photo"`.
        split: `test`, `validation`, `train` or `all`.
        measures: Their names, or `"all"`. By default, those of the protocol.
        gains: Factors on image and cube. By default 0.1 to 10, or 1 under a challenge's protocol.
        exposure: Whether the factors scale the light before the sensor instead.
        stress: Whether to run the stress tests instead of the gains.
        self_ensemble: Whether to average over the eight flips and turns.
        precision: `float32`, `tf32` or `bfloat16`, for the backbone. By default, the model's.
        data: Another data set, with its own rule of scale.
        source: Where the cubes are, if not where the run found them. Or tables of spectra,
            for a model that sees one pixel; the scores then include its intervals' cover and width.
        camera: Another `Camera`, or its name or file. It takes the images, and the method gets it.
        scenario: Another scenario than the run's.
        protocol: `whole`, `ntire2020` or `ntire2022`.
        settings: Other values for any fields of `data`, `camera`, `sensor` and `evaluate`.
        save: A folder for each scene's prediction, as a .mat file in the units of its source.
        force: Whether those files may replace others.
        **opening: Arguments of `load_model`, such as `checkpoint` or `backbone`.
    """
    if stress and (gains is not None or exposure):
        raise InputError("--stress has its own cases. Leave out --gains and --exposure.")
    names = _listed(measures)
    if not isinstance(model, Model):
        model = load_model(model, precision=precision or "float32", **opening)  # type: ignore[arg-type]
    elif opening:
        raise InputError(f"A Model is open already. Give {', '.join(opening)} to `load_model`.")
    elif precision:
        model = dataclasses.replace(model, precision=precision)
    given, camera = (camera, None) if isinstance(camera, Camera) else (None, camera)
    named = {"data.name": data, "data.source": source, "camera.name": camera, "scenario": scenario}
    named["evaluate.protocol"] = protocol
    chosen = {key: value for key, value in named.items() if value} | dict(settings or {})
    if camera == "":
        raise InputError("The camera's name is empty. Name a camera, or leave the option out.")
    if tables := _tables(model, chosen):
        if stress or exposure or save or gains is not None:
            raise InputError("A table has no images. Leave out --gains, --stress and the like.")
        return _on_tables(model, tables, chosen, given, split, names or ["mrae"])
    advice = ", or score every scene with --split all"
    experiment = dataclasses.replace(reopen(model, chosen, given), advice=advice)
    check_patches(model, experiment.config, chosen, split)
    scenes = experiment.split(split)
    facts = setup_facts(model, experiment.config, chosen, given) | {"split": split}
    outputs = [Path(save, f"{name}.mat") for name in scenes.names] if save else []
    refuse_outputs(outputs, [model.run, *experiment.builder.files()] if save else [], force)

    is_consistent, setup = model.consistent, experiment.setup.tuned_for(model.method)
    method = SelfEnsemble(model.method) if self_ensemble else model.method
    model = dataclasses.replace(model, method=method, camera=experiment.camera)
    scores = _score(model, setup, scenes, names or _usual(setup), gains, exposure, stress)
    if is_consistent:
        shares = unmatched_share(model.apply, setup)(model.variables, scenes, scenes.positions)
        facts["unmatched"] = float(shares["unmatched"].mean())
    for index, output in enumerate(outputs):
        write_cube(output, _prediction(model, setup, scenes, index), force=force)
    facts |= scale_facts(experiment, scenes) | {"self_ensemble": self_ensemble}
    return dataclasses.replace(scores, facts=facts)


def _tables(model: Model, settings: Settings) -> str:
    """Returns the source if it holds tables of spectra: the one named, or else the run's own."""
    if settings.get("data.name", SURFACES) != SURFACES:
        return ""
    if "data.source" not in settings:
        return model.config.data.source if model.config.data.name == SURFACES else ""
    source = str(Path(str(settings["data.source"])).expanduser())
    is_asked = "data.name" in settings
    return source if is_asked or is_library(source) or holds_tables(source) else ""


def _on_tables(
    model: Model,
    source: str,
    settings: Settings,
    given: Camera | None,
    split: str,
    names: Sequence[str],
) -> Scores:
    for key in settings:
        if key not in ("data.name", "data.source") and not key.startswith("camera."):
            raise InputError(f"{key} does not apply to a table of spectra. Leave it out.")
    plain = {"data.name": SURFACES, "scenario": "ideal", "evaluate.protocol": "whole"}
    config = with_settings(model.config, plain | dict(settings))
    camera = other_camera(model, config, settings, given) or model.camera
    scores = evaluate_tables(model, source, camera, split, names)
    facts = setup_facts(model, config, settings, given)
    return dataclasses.replace(scores, facts=facts | scores.facts)


def _listed(measures: Sequence[str] | str) -> Sequence[str]:
    names = measures.split(",") if isinstance(measures, str) else list(measures)
    if names == ["all"]:
        return list(MEASURES)
    for name in names:
        get_measure(str(name))  # Refuses an unknown one before any data is prepared.
    return names


def _usual(setup: EvalSetup) -> Sequence[str]:
    return setup.protocol.usual + (REPORTED_ALIGNED if setup.is_measured else ())


def _score(
    model: Model,
    setup: EvalSetup,
    scenes: Split,
    names: Sequence[str],
    gains: Sequence[float] | None,
    exposure: bool,
    stress: bool,
) -> Scores:
    cases: Sequence[float | str]
    if stress:
        axis, cases = "stress", stresses(setup)
        score = stress_evaluator(model.apply, setup, names)
    else:
        usual_gains = GAINS if setup.protocol.has_floor else (1.0,)
        axis = "exposure" if exposure else "gain"
        cases = factors = [float(gain) for gain in (usual_gains if gains is None else gains)]
        if not factors or not all(0 < gain < np.inf for gain in factors):
            raise InputError(f"Gains are numbers above 0, not {factors}.")
        score = evaluator(model.apply, setup, factors, names=names, exposure=exposure)
    shots = tqdm(scenes, unit="scene", leave=False, disable=None)
    return Scores(score(model.variables, shots, scenes.positions), scenes.names, axis, cases, {})


def _prediction(model: Model, setup: EvalSetup, scenes: Split, index: int) -> Cube:
    rgb, white = setup.image(setup.key(scenes.positions[index]), scenes[index]), scenes.white(index)
    return model.cube(rgb).mapped(lambda spectra: white * spectra)


logger = logging.getLogger(__name__)

_AWAN_CAVEAT = (
    "AWAN saw the whole image here, and the MST++ toolbox first crops its input by 118 pixels at "
    "each side. So these scores can differ from the toolbox's table."
)


def setup_facts(
    model: Model, config: Config, settings: Settings, given: Camera | None
) -> dict[str, object]:
    """Returns the method, data, camera and protocol, and any caveats."""
    has_name = model.run or "camera.name" in settings  # A model file keeps only the sensitivities.
    camera = "as given" if given else config.camera.name if has_name else "the model's"
    caveats = list(model.caveats)
    if config.evaluate.protocol == "ntire2022" and config.backbone == "awan":
        caveats.append(_AWAN_CAVEAT)
        logger.warning(_AWAN_CAVEAT)
    facts: dict[str, object] = {"method": config.method, "scenario": config.scenario}
    facts |= {"data": config.data.name, "camera": camera, "step": model.step}
    facts["precision"] = model.precision
    return facts | {"protocol": config.evaluate.protocol, "caveats": caveats}


def scale_facts(experiment: CubeDataset, scenes: Split) -> dict[str, object]:
    """Returns the scale and the bands. `compare` has the peak and floor in each source's units."""
    percentile, conditions = scenes.white_percentile, experiment.setup.conditions
    exposed = f"each cube divided by percentile {percentile:g} of its pixels' largest RGB channel"
    peak, floor = float(conditions.peak), float(conditions.floor)  # type: ignore[arg-type]
    whites = {name: float(scenes.white(i)) for i, name in enumerate(scenes.names)}
    return {
        "scale": exposed if percentile else "cubes as stored",
        "peak": peak,
        "floor": floor,
        "compare": {name: {"peak": peak * x, "floor": floor * x} for name, x in whites.items()},
        "wavelengths": np.asarray(experiment.camera.wavelengths)[experiment.shared_bands].tolist(),
        "on_shared_bands": not same_bands(
            scenes.builder.wavelengths, experiment.camera.wavelengths
        ),
    }
