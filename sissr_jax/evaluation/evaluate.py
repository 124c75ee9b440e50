"""Scores a model on the scenes of a data set."""

import dataclasses
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sissr_jax.config import Config
from sissr_jax.config_files import Settings
from sissr_jax.cube import Cube
from sissr_jax.data.dataset import Dataset, Scenes
from sissr_jax.errors import InputError, needing_memory
from sissr_jax.evaluation.cases import GAINS, PLAIN, Case, simplest, stresses
from sissr_jax.evaluation.reopening import reopen
from sissr_jax.evaluation.scale import describe_scale
from sissr_jax.evaluation.scores import Scores, measure_names
from sissr_jax.evaluation.scoring import UNMATCHED, EvalSetup, Trial
from sissr_jax.files.atomic import refuse_outputs
from sissr_jax.files.cubes import write_cube
from sissr_jax.methods import SelfEnsemble, Wrapper
from sissr_jax.models import Model, load_model
from sissr_jax.models.loading import stored_copy
from sissr_jax.physics.camera import Camera
from sissr_jax.runs.camera_sets import Cameras

logger = logging.getLogger(__name__)

_AWAN_CAVEAT = (
    "AWAN saw the whole image here, and the MST++ toolbox first crops its input by 118 pixels at "
    "each side. So these scores can differ from the toolbox's table."
)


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
    camera: Camera | Mapping[str, Camera] | str | os.PathLike[str] | None = None,
    channels: str | None = None,
    scenario: str | None = None,
    protocol: str | None = None,
    settings: Settings | None = None,
    save: str | os.PathLike[str] | None = None,
    force: bool = False,
    stored_code: bool = False,
    **opening: str | bool | Wrapper | Callable[..., object] | None,
) -> Scores:
    """Scores a model on its run's test scenes, or on other data.

    Scenes that the model was trained or validated on are skipped. Cubes with other bands than the
    model's are scored on the bands that both have.

    Args:
        model: A `Model`, a run's folder, a model file or `"photo"`.
        split: `test`, `validation`, `train` or `all`.
        measures: Their names, `"all"` or `my.py:name`. By default, those of the protocol.
        gains: Factors that multiply both the image and the cube. By default they range from 0.1 to
            10, and a challenge's protocol uses only 1.
        exposure: Whether the factors scale the light before the sensor instead.
        stress: Whether to run the stress tests instead of the gains.
        self_ensemble: Whether to average over the eight flips and rotations.
        precision: `float32`, `tf32` or `bfloat16`, for the backbone. By default, the model's.
        data: The name of another data set, which is scaled as its own config says.
        source: The location of the cubes. For a per-pixel model, it may also hold tables of
            spectra; the scores then include the coverage (`cover`) and `width` of its intervals.
        camera: Another `Camera`, or its name or file. It simulates the images, and is passed to the
            method. With several cameras (a table, a folder or a dict), each is scored at gain 1;
            for several gains or stresses, the scores are their mean.
        channels: The columns of the camera's table to use, as in `R,G,B,NIR` or `all`.
        scenario: Another scenario than the run's.
        protocol: `whole`, `ntire2020` or `ntire2022`.
        settings: Other values for any fields of `data`, `camera`, `sensor` and `evaluate`.
        save: A folder for each scene's prediction, as a .mat file in the units of its source.
        force: Whether to overwrite existing files there.
        stored_code: Whether to execute a run's own copy of any custom code that is not passed.
        **opening: Arguments of `load_model`, such as `checkpoint` or `backbone`.
    """
    if stress and (gains is not None or exposure):
        raise InputError("--stress has its own cases. Remove --gains and --exposure.")
    if camera in ("", {}):
        raise InputError("The camera's name is empty. Pass a camera, or remove the option.")
    names = measure_names(measures)
    if not isinstance(model, Model):
        opening |= {"precision": precision or "float32", "stored_code": stored_code}
        model = load_model(model, **opening)  # type: ignore[arg-type]
    elif opening:
        raise InputError(f"A Model is open already. Pass {', '.join(opening)} to `load_model`.")
    elif precision:
        model = dataclasses.replace(model, precision=precision)
    if stored_code and not data and (copy := stored_copy(model.run, model.config, "data.name")):
        data = copy  # Renaming the run's data set as well keeps its settings.
        model = dataclasses.replace(model, config=model.config.changed({"data.name": copy}))
    if isinstance(camera, Camera):
        camera = {"as given": camera}
    given, camera = (dict(camera), None) if isinstance(camera, Mapping) else (None, camera)
    named = {"data.name": data, "data.source": source, "camera.name": camera, "scenario": scenario}
    named |= {"camera.channels": channels, "evaluate.protocol": protocol}
    chosen = {key: value for key, value in named.items() if value} | dict(settings or {})

    dataset = reopen(model, chosen, given, advice=", or score every scene with --split all")
    if not dataset.has_images:
        if stress or exposure or save or gains is not None:
            raise InputError("A table has no images. Remove --gains, --stress and the like.")
        gains, names = [1.0], names or ["mrae"]
    if save and dataset.several:
        raise InputError("--save needs one camera. Choose it with --camera TABLE:NAME.")
    _check_patches(model, dataset, chosen, split)
    scenes, setup = dataset.split(split), EvalSetup.of(dataset)
    outputs = [Path(save, f"{name}.mat") for name in scenes.names] if save else []
    refuse_outputs(outputs, [model.run, *scenes.files()] if save else [], force)

    facts = setup_facts(model, dataset.config, chosen, given) | {"split": split}
    if dataset.several:
        facts["cameras"] = _camera_splits(model, dataset.several.cameras)
    peak, floor = float(setup.conditions.peak), float(setup.conditions.floor)  # type: ignore[arg-type]
    cases, is_consistent = _cases(setup, gains, exposure, stress), model.consistent
    method = SelfEnsemble(model.method) if self_ensemble else model.method
    model = dataclasses.replace(model, method=method, camera=dataset.camera)
    names = [*(names or setup.default_measures), *setup.interval_names(method)]

    def write(trial: Trial) -> None:
        if outputs and trial.case == PLAIN:
            spectra = scenes.white(trial.scene) * np.asarray(trial.prediction.spectra)
            cube = Cube(spectra, np.asarray(model.camera.wavelengths), model.quantity)
            write_cube(outputs[trial.scene], cube, force=force)

    # The unmatched fraction and the saved predictions are at gain 1, whatever the cases are.
    taken = [*names, UNMATCHED] if is_consistent else names
    tried = [*cases, PLAIN] if is_consistent or save else cases
    scores = _score(model, setup, scenes, taken, tried, write)
    if is_consistent:
        facts[UNMATCHED] = float(scores[UNMATCHED][..., -1].mean())

    facts |= scenes.scale_facts(peak, floor) | {"peak": peak, "floor": floor}
    has_several = model.several_cameras or bool(dataset.several)
    facts["scale"] = describe_scale(dataset.config, dataset.camera, has_several)
    facts["wavelengths"] = np.asarray(dataset.camera.wavelengths)[dataset.shared_bands].tolist()
    facts["self_ensemble"] = self_ensemble
    if dataset.several and len(cases) == 1:
        facts[cases[0].axis] = cases[0].value
        per_scene = {name: scores[name][..., 0] for name in names}
        return Scores(per_scene, scenes.names, "camera", list(dataset.several.cameras), facts)
    per_scene = {name: scores[name][..., : len(cases)].mean(axis=1) for name in names}
    return Scores(per_scene, scenes.names, cases[0].axis, [case.value for case in cases], facts)


def setup_facts(
    model: Model, config: Config, settings: Settings, given: Cameras | None
) -> dict[str, object]:
    """Returns the method, data, camera and protocol of an evaluation, and any caveats."""
    caveats = list(model.caveats)
    if given:
        camera = "as given"
    elif model.run or "camera.name" in settings:
        camera = config.camera.name
    else:  # A model file keeps only the sensitivities.
        camera = "the model's"
    if model.several_cameras and camera == "the model's":
        caveats.append("Only the model's default camera is scored. Pass others with --camera.")
    if config.evaluate.protocol == "ntire2022" and config.backbone == "awan":
        caveats.append(_AWAN_CAVEAT)
        logger.warning(_AWAN_CAVEAT)
    facts: dict[str, object] = {"method": config.method, "scenario": config.scenario}
    facts |= {"data": config.data.name, "camera": camera, "step": model.step}
    facts["precision"] = model.precision
    return facts | {"protocol": config.evaluate.protocol, "caveats": caveats}


def _camera_splits(model: Model, cameras: Cameras) -> dict[str, str]:
    """Says of each camera whether the model's training used it."""
    if model.config.method == "surface" and not model.several_cameras:
        return dict.fromkeys(cameras, "unknown")  # Its random cameras are not recorded.
    own = None if model.several_cameras else model.camera
    return {name: model.provenance.split_of_camera(x, own) for name, x in cameras.items()}


def _check_patches(model: Model, dataset: Dataset, settings: Settings, split: str) -> None:
    """Refuses the built-in scenes for a model trained on their spectra, and warns of a default."""
    if dataset.config.data.name != "patches":
        return
    if model.provenance.spectra and split not in ("train", "all"):
        raise InputError(
            "This model has no test set, and the built-in patches scenes are painted with spectra "
            "that it was trained on. Pass cubes or tables with --source, or use --split all."
        )
    if "data.name" not in settings and not (model.run and model.config.data.name == "patches"):
        logger.warning("No data is named, so the model is scored on the simulated patches scenes.")


def _cases(
    setup: EvalSetup, gains: Sequence[float] | None, exposure: bool, stress: bool
) -> list[Case]:
    if stress:
        return [Case("stress", name) for name in stresses(setup.dataset)]
    if gains is None:
        gains = GAINS if setup.protocol.has_floor and not setup.dataset.several else [1.0]
    factors = [float(gain) for gain in gains]
    if not factors or not all(0 < gain < np.inf for gain in factors):
        raise InputError(f"Gains are numbers above 0, not {factors}.")
    return [Case("exposure" if exposure else "gain", gain) for gain in factors]


def _score(
    model: Model,
    setup: EvalSetup,
    scenes: Scenes,
    names: Sequence[str],
    cases: Sequence[Case],
    inspect: Callable[[Trial], object],
) -> dict[str, np.ndarray]:
    """Returns each score with shape (scenes, cameras, cases)."""
    predictor = setup.compile(model.method.with_precision(model.precision))
    cameras = list(setup.dataset.several.cameras) or [""]
    cases = [case._replace(camera=camera) for camera in cameras for case in cases]
    total = len(scenes) * len({simplest(case, setup.dataset) for case in cases})
    with tqdm(total=total, unit="image", leave=False, disable=None) as bar:
        found = setup.score(
            predictor, model.variables, scenes, names, cases, lambda x: (inspect(x), bar.update())
        )
    return {name: x.reshape(len(scenes), len(cameras), -1) for name, x in found.items()}
