"""Scores a model that sees one pixel on tables of spectra, and calibrates its intervals."""

import contextlib
import logging
import operator
from collections.abc import Callable, Sequence

import jax
import numpy as np

from sissr_jax import measures
from sissr_jax.data.spectrum_fingerprints import has_all_splits, hashes, were_learnt
from sissr_jax.data.surfaces import SurfaceDataset, completed, is_library, split_of
from sissr_jax.errors import InputError, unknown
from sissr_jax.evaluation.scores import Scores
from sissr_jax.files.tables.spectra_sets import Sets, read_sets
from sissr_jax.losses import Prediction
from sissr_jax.measures.base import DEFAULT, Conditions
from sissr_jax.models import Model
from sissr_jax.optics.illuminants import load_conditions
from sissr_jax.physics.camera import Camera
from sissr_jax.runs.model_files import ModelFile
from sissr_jax.runs.run import Run

logger = logging.getLogger(__name__)

FLOOR = 1e-3
"""True values under it count in no score."""

COVER = 0.9
_LEAST_COVER = 0.82
_WIDTH_OFFSET = 0.003
_LEFT_OUT_OF = {
    "train": (),
    "validation": ("train", "test"),
    "test": ("train", "validation"),
    "all": (),
}


def evaluate_tables(
    model: Model, source: str, camera: Camera, split: str, names: Sequence[str]
) -> Scores:
    """Scores each table on its simulated, noise-free colours. Seen spectra are left out."""
    if model.method.reach != 0:
        raise InputError("This model needs images, so it cannot be scored on a table. Name cubes.")
    if split not in _LEFT_OUT_OF:
        raise unknown("split", split, _LEFT_OUT_OF)
    is_split = is_library(source)
    if is_split and not split_of(source, split).is_dir():
        raise InputError(f"{source} has no reflectances/{split}. Name tables with --source.")
    sets = read_sets(split_of(source, split) if is_split else source, camera.wavelengths)
    if _LEFT_OUT_OF[split] and model.provenance.spectra:
        sets = _unseen(sets, seen_spectra(model, None if is_split else sets), split)
    found = predict_sets(lambda rgb: model.predict(rgb, camera), sets, camera)
    conditions = load_conditions(camera.wavelengths)._replace(response=camera.response, floor=FLOOR)
    rows = [set_scores(sets[name], found[name], names, conditions) for name in sets]
    per_set = {name: np.array([[row[name]] for row in rows]) for name in rows[0]}
    counts = {name: len(spectra) for name, spectra in sets.items()}
    scale = {"scale": "reflectance as a fraction", "peak": 1.0, "floor": FLOOR}
    return Scores(per_set, list(sets), "gain", [1.0], {"split": split, "spectra": counts} | scale)


def seen_spectra(model: Model | ModelFile, at_hand: Sets | None = None) -> str:
    """Returns the record of the spectra that a model has seen.

    Up to 0.3.0, a record lacked the validation spectra. They are found by splitting the training's
    table again, if that is the one `at_hand` or is still where the run read it.
    """
    record = model.provenance.spectra
    if at_hand and not has_all_splits(record):
        record = completed(record, at_hand)
    if model.run and model.config.method == "surface" and not has_all_splits(record):
        with contextlib.suppress(InputError):  # The table may be gone.
            surfaces = SurfaceDataset.from_config(model.config, run := Run.open(model.run))
            if surfaces.digest == run.data_digest:
                return surfaces.learnt_spectra(record)
    return record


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


def calibration_size(sets: Sets) -> float:
    """Returns the effective number of different spectra in a mean over the sets."""
    return len(sets) ** 2 / sum(1 / len(set(hashes(spectra))) for spectra in sets.values())


def needed_widening(sets: Sets, found: dict[str, Prediction]) -> float:
    """Returns the least factor on the logarithmic widths for 90% coverage of new spectra.

    This is conformal risk control (Angelopoulos et al., 2022). The bands of a spectrum err
    together, so a spectrum is one sample. The mean coverage of the sets must reach 0.9 even with
    one more spectrum that is missed in every band. No set's own may be under 0.82.
    """
    candidates, covers = np.geomspace(0.1, 10, 1000), []
    for name, truth in sets.items():
        counts = truth >= FLOOR
        values = np.array([truth, *found[name]])[:, counts]
        true, centre, low, high = np.log(np.maximum(values, 1e-12))
        reach = np.where(true < centre, centre - low, high - centre)
        needed = np.sort(np.abs(true - centre) / np.maximum(reach, 1e-12))
        covers.append(np.searchsorted(needed, candidates) / len(needed))
    size = calibration_size(sets)
    expected = np.mean(covers, axis=0) * size / (size + 1)
    is_enough = (expected >= COVER) & (np.min(covers, axis=0) >= _LEAST_COVER)
    return float(candidates[np.argmax(is_enough) if is_enough.any() else -1])


def _unseen(sets: Sets, record: str, split: str) -> Sets:
    others = _LEFT_OUT_OF[split]
    new = {name: spectra[~were_learnt(spectra, record, others)] for name, spectra in sets.items()}
    kept, given = (sum(map(len, x.values())) for x in (new, sets))
    or_else = "calibrated on them" if split == "test" else "keeps them for testing"
    if not kept:
        raise InputError(
            f"The model was trained on all these spectra, or {or_else}. Name others with --source, "
            "or ask for these with --split train."
        )
    if kept < given:
        count = given - kept
        logger.warning(
            "Left out, as the model was trained on them or %s: %d spectra.", or_else, count
        )
        if not has_all_splits(record):
            logger.warning(
                "This model does not record its validation spectra, so any here stay in."
            )
    return {name: spectra for name, spectra in new.items() if len(spectra)}
