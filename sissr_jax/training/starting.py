"""The weights that a training starts from, if they are not random."""

import dataclasses
import logging

from flax.traverse_util import flatten_dict

from sissr_jax.config import Config, Plain
from sissr_jax.evaluation.experiment import Seen
from sissr_jax.evaluation.reopening import seen_scenes
from sissr_jax.evaluation.surfaces import seen_spectra
from sissr_jax.methods import Variables, trained_as
from sissr_jax.models.loading import open_model
from sissr_jax.runs.checksums import checksum

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Start:
    """Weights, how they are computed with, what they have learnt from, and their terms."""

    variables: Variables | None = None
    convention: Plain = dataclasses.field(default_factory=dict)
    computed_as: str = ""
    seen: Seen = dataclasses.field(default_factory=dict)
    spectra: str = ""
    notice: str = ""

    @property
    def digest(self) -> str:
        """Identifies the weights by their content; empty for random ones."""
        return checksum(flatten_dict(self.variables, sep="/"))[:16] if self.variables else ""

    def seen_with(self, scenes: Seen) -> Seen:
        """Returns what the model will have seen after a training on more scenes."""
        return {
            name: list(dict.fromkeys(self.seen.get(name, []) + own)) for name, own in scenes.items()
        }


def open_start(config: Config) -> Start:
    """Opens `train.init_from`: the best weights of a run, a model file or an import."""
    if not config.train.init_from:
        return Start(convention=config.convention)
    stored = open_model(config.train.init_from)
    was = stored.config.computed_as or stored.config.method
    computed_as = stored.config.computed_as if stored.config.method == config.method else ""
    if computed_as:
        logger.warning("These weights are of an earlier %s, and go on as %s.", config.method, was)
    elif trained_as(was) != trained_as(config.method):
        logger.warning("These weights were trained as %s, and go on as %s.", was, config.method)
    learnt = seen_scenes(stored), seen_spectra(stored), stored.notice
    return Start(stored.variables, stored.config.convention, computed_as, *learnt)
