"""Scores weights on the validation split while they train, and calibrates prediction intervals."""

import logging

import jax
import numpy as np

from sissr_jax import measures
from sissr_jax.data.cameras import paired
from sissr_jax.data.spectrum_fingerprints import hashes
from sissr_jax.data.surfaces import REFLECTANCE_FLOOR, Tables
from sissr_jax.devices import add_over_hosts
from sissr_jax.errors import InputError
from sissr_jax.evaluation.cases import PLAIN
from sissr_jax.evaluation.details import pixel_errors, ratio, render
from sissr_jax.evaluation.scoring import EvalSetup, Trial
from sissr_jax.files.tables.spectra_sets import Sets
from sissr_jax.losses import Prediction
from sissr_jax.methods import Method, Variables
from sissr_jax.methods.surface import with_widening
from sissr_jax.training.metrics import Images

logger = logging.getLogger(__name__)

_COVERAGE, _MIN_COVERAGE_OF_A_SET = 0.9, 0.82
# Under 9 spectra no interval can guarantee 90%, and up to 11 only one that misses almost nothing.
_MIN_TO_CALIBRATE = 12
_IMAGE_SIDE = 512
_WHITE_AT_MRAE = 60


class Validation:
    """Called with variables, it returns their mean scores, and images of the first scene.

    Each host takes a share of the scenes. Several held-out cameras take them in turn.

    Attributes:
        criterion: The score that selects the best weights.
    """

    def __init__(self, setup: EvalSetup, method: Method) -> None:
        select = setup.dataset.config.train.select
        self.criterion, self._best = f"validation/{select}", measures.get(select).best
        self._setup, self._predictor = setup, setup.compile(method)
        self._scenes = setup.dataset.split("validation")
        names = *measures.PAPER_MEASURES, select, *setup.interval_names(method)
        self._names = list(dict.fromkeys(names))
        self._sets = self._scenes.sets if isinstance(self._scenes, Tables) else {}
        self._calibrates = bool(self._sets) and self._can_calibrate()
        setup.protocol.check_size(*self._scenes.sizes.min(axis=0))

    def __call__(self, variables: Variables) -> tuple[dict[str, float], Images]:
        images: Images = {}

        def show_first(trial: Trial) -> None:
            if not images and self._setup.dataset.has_images:
                images.update(self._images(trial))

        pairs = paired(len(self._scenes), self._setup.dataset.several.held_out)
        share = pairs[jax.process_index() :: jax.process_count()]
        sums = dict.fromkeys(self._names, np.float64(0))
        for camera in dict.fromkeys(name for _, name in share):
            scenes = self._scenes.only(scene for scene, name in share if name == camera)
            cases = [PLAIN._replace(camera=camera)]
            scores = self._setup.score(
                self._predictor, variables, scenes, self._names, cases, show_first
            )
            sums = {name: sums[name] + scores[name].sum() for name in self._names}
        sums = add_over_hosts(sums)
        means = {f"validation/{name}": float(sums[name]) / len(pairs) for name in self._names}
        return means, images

    def prefers(self, score: float, other: float) -> bool:
        """Returns whether one value of the criterion is better than another."""
        return score < other if self._best == "low" else score > other

    def calibrated(self, variables: Variables) -> Variables:
        """Returns the variables with their prediction intervals calibrated, if they have any."""
        if not self._calibrates:
            return variables
        predictions = {}

        def keep(trial: Trial) -> None:
            name = self._scenes.names[trial.scene]
            count = len(self._sets[name])
            predictions[name] = jax.tree.map(lambda x: np.asarray(x)[0, :count], trial.prediction)

        unwidened = with_widening(variables, 1.0)
        self._setup.score(self._predictor, unwidened, self._scenes, self._names, inspect=keep)
        return with_widening(variables, needed_widening(self._sets, predictions))

    def _images(self, trial: Trial) -> Images:
        """Returns a scene, and its MRAE on a fixed scale of black, red, yellow and white."""
        setup, stride = self._setup, -(-max(trial.cube.shape[:2]) // _IMAGE_SIDE)
        cubes = trial.cube, trial.prediction.spectra
        errors = ratio(*pixel_errors(setup.protocol, *cubes, setup.conditions))
        heat = np.clip(3 * errors[::stride, ::stride, None] / _WHITE_AT_MRAE - np.arange(3), 0, 1)
        scene = setup.protocol.crop(np.asarray(trial.cube))[::stride, ::stride]
        return {
            "validation/scene": render(scene, setup),
            "validation/error_map": np.round(255 * np.nan_to_num(heat, nan=0.5)).astype(np.uint8),
        }

    def _can_calibrate(self) -> bool:
        size = round(_effective_size(self._sets))
        if size >= _MIN_TO_CALIBRATE:
            return True
        problem = (
            f"Calibrating 90% intervals needs {_MIN_TO_CALIBRATE} validation spectra (a table of "
            f"45), and there are {size}."
        )
        if not self._setup.dataset.config.train.init_from:
            raise InputError(f"{problem} Add spectra, or set train.init_from=photo.")
        logger.warning("%s The starting model's calibration is kept.", problem)
        return False


def needed_widening(sets: Sets, predictions: dict[str, Prediction]) -> float:
    """Returns the smallest factor on the logarithmic widths for 90% coverage of new spectra.

    This is conformal risk control (Angelopoulos et al., 2022). The errors in the bands of a
    spectrum are correlated, so a spectrum counts as one sample. The mean coverage of the sets must
    reach 0.9 even with one more spectrum that is missed in every band, and each set's must reach
    0.82.
    """
    candidates, coverages = np.geomspace(0.1, 10, 1000), []
    for name, truth in sets.items():
        values = np.array([truth, *predictions[name]])[:, truth >= REFLECTANCE_FLOOR]
        true, centre, low, high = np.log(np.maximum(values, 1e-12))
        half_width = np.where(true < centre, centre - low, high - centre)
        needed = np.sort(np.abs(true - centre) / np.maximum(half_width, 1e-12))
        coverages.append(np.searchsorted(needed, candidates) / len(needed))
    size = _effective_size(sets)
    expected = np.mean(coverages, axis=0) * size / (size + 1)
    is_enough = (expected >= _COVERAGE) & (np.min(coverages, axis=0) >= _MIN_COVERAGE_OF_A_SET)
    return float(candidates[np.argmax(is_enough) if is_enough.any() else -1])


def _effective_size(sets: Sets) -> float:
    """Returns the effective number of different spectra in a mean over the sets."""
    return len(sets) ** 2 / sum(1 / len(set(hashes(spectra))) for spectra in sets.values())
