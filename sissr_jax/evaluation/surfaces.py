"""Scores a model that sees one pixel on tables of spectra, and calibrates its intervals."""

import logging
import operator
from collections.abc import Callable, Sequence

import jax
import numpy as np

from sissr_jax import measures
from sissr_jax.data.surfaces import is_library, split_of, were_learnt
from sissr_jax.errors import InputError
from sissr_jax.evaluation.scores import Scores
from sissr_jax.files.lights import load_conditions
from sissr_jax.files.spectra_sets import Sets, read_sets
from sissr_jax.losses import Prediction
from sissr_jax.measures.base import DEFAULT, Conditions
from sissr_jax.models import Model
from sissr_jax.physics.camera import Camera

logger = logging.getLogger(__name__)

FLOOR = 1e-3
"""True values under it count in no score."""

COVER = 0.9
_LEAST_COVER = 0.82
_WIDTH_OFFSET = 0.003


def evaluate_tables(
    model: Model, source: str, camera: Camera, split: str, names: Sequence[str]
) -> Scores:
    """Scores each table on its simulated, noise-free colours. Learnt spectra are left out."""
    if model.method.reach != 0:
        raise InputError("This model needs images, so it cannot be scored on a table. Name cubes.")
    is_split = is_library(source)
    sets = read_sets(split_of(source, split) if is_split else source, camera.wavelengths)
    if split not in ("train", "all"):
        sets = _unlearnt(sets, model.provenance.spectra)
    found = predict_sets(lambda rgb: model.predict(rgb, camera), sets, camera)
    conditions = load_conditions(camera.wavelengths)._replace(response=camera.response, floor=FLOOR)
    rows = [set_scores(sets[name], found[name], names, conditions) for name in sets]
    per_set = {name: np.array([[row[name]] for row in rows]) for name in rows[0]}
    counts = {name: len(spectra) for name, spectra in sets.items()}
    return Scores(per_set, list(sets), "gain", [1.0], {"split": split, "spectra": counts})


def predict_sets(
    predict: Callable[[np.ndarray], Prediction], sets: Sets, camera: Camera
) -> dict[str, Prediction]:
    """Predicts the simulated colours of all sets in one call, so that it is compiled once."""
    whole = jax.device_get(predict(np.concatenate([*sets.values()]) @ np.asarray(camera.response)))
    found, start = {}, 0
    for name, spectra in sets.items():
        rows, start = slice(start, start + len(spectra)), start + len(spectra)
        found[name] = jax.tree.map(operator.itemgetter(rows), whole)
    return found


def set_scores(
    truth: np.ndarray,
    found: Prediction,
    names: Sequence[str] = ("mrae",),
    conditions: Conditions = DEFAULT,
) -> dict[str, float]:
    """Returns measures and, if there are intervals, their `cover` and logarithmic `width`."""
    spectra, low, high = (None if part is None else np.asarray(part) for part in found)
    scores, counts = {}, truth >= FLOOR
    for name in names:
        if name == "mrae":  # In numpy, since each size of a set would be compiled anew.
            scores[name] = 100 * np.mean(np.abs(spectra - truth)[counts] / truth[counts])
        else:
            scores[name] = measures.get(name)(truth, found.spectra, conditions)
    if low is not None and high is not None:
        scores["cover"] = np.mean(((low <= truth) & (truth <= high))[counts])
        scores["width"] = np.mean(np.log((high + _WIDTH_OFFSET) / (low + _WIDTH_OFFSET)))
    return {name: float(value) for name, value in scores.items()}


def needed_widening(sets: Sets, found: dict[str, Prediction]) -> float:
    """The least factor on the logarithmic widths at which the sets' mean cover is 0.9.

    No set's cover may be under 0.82.
    """
    candidates, covers = np.geomspace(0.1, 10, 1000), []
    for name, truth in sets.items():
        counts = truth >= FLOOR
        values = np.array([truth, *found[name]])[:, counts]
        true, centre, low, high = np.log(np.maximum(values, 1e-12))
        reach = np.where(true < centre, centre - low, high - centre)
        needed = np.sort(np.abs(true - centre) / np.maximum(reach, 1e-12))
        covers.append(np.searchsorted(needed, candidates) / len(needed))
    is_enough = (np.mean(covers, axis=0) >= COVER) & (np.min(covers, axis=0) >= _LEAST_COVER)
    return float(candidates[np.argmax(is_enough) if is_enough.any() else -1])


def _unlearnt(sets: Sets, learnt: str) -> Sets:
    new = {name: spectra[~were_learnt(spectra, learnt)] for name, spectra in sets.items()}
    kept, given = (sum(map(len, x.values())) for x in (new, sets))
    if not kept:
        raise InputError(
            "The model was trained on all these spectra. Name others, or add --split train."
        )
    if kept < given:
        logger.warning("Left out, as the model was trained on them: %d spectra.", given - kept)
    return {name: spectra for name, spectra in new.items() if len(spectra)}
