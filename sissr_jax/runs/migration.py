"""Converts what earlier releases stored to today's form.

Only this module and `data.migration` know the old forms. Nothing is rewritten on disk. A config
field that a release lacked gets its default, unless that release behaved otherwise.
"""

import contextlib
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sissr_jax.config import Config, DataConfig, Plain, flatten
from sissr_jax.methods.assembly import without_unused_backbone

logger = logging.getLogger(__name__)

# The fields whose default has changed since run format 1, with their values then.
_DEFAULTS_OF_FORMAT_1 = {"data.rules": 1, "data.pool": 32}

# The axes of a result in its formats 1 and 2. The first had no stress tests.
_MEASURES_OF_OLD_RESULTS = ("mrae", "rmse", "sam")
_GAIN_1_OF_OLD_RESULTS = 2
_STRESSES_OF_OLD_RESULTS = ("none", "ramp", "shadow", "clipped", "noisier", "metamers")


class Rules(NamedTuple):
    """How a run reads its cubes. `data.rules` keeps the version that the run began with."""

    version: int

    @property
    def has_exact_split_names(self) -> bool:
        """Whether only folders named train, val, valid, validation and test are splits."""
        return self.version == 1

    @property
    def digests_code(self) -> bool:
        """Whether editing a custom builder prepares its set again."""
        return self.version > 1

    @property
    def checks_bands(self) -> bool:
        """Whether wavelengths are checked and bad bands are interpolated."""
        return self.version > 2

    def name_prepared_set(self, follows_rules: bool, is_custom: bool) -> bool:
        """Returns whether the version is part of the name of a builder's prepared set."""
        return (follows_rules and self.version > 1) or (is_custom and self.checks_bands)

    def for_other_cubes(self) -> int:
        """Returns the newest version that splits a folder in the same way."""
        return 3 if self.version == 2 else self.version


def run_config(record: Plain) -> tuple[Config, Plain]:
    """Returns a run's config, and the settings that resuming it must keep despite new defaults."""
    config = _parsed(record)
    if record["format_version"] > 1:
        rules = config.data.rules
        return config, {"data.rules": rules} if rules < DataConfig.rules else {}
    stored = flatten(record["config"])
    kept: Plain = {
        key: old for key, old in _DEFAULTS_OF_FORMAT_1.items() if stored.get(key, old) == old
    }
    if config.train.schedule in ("halving", "constant"):  # These ignored the final rate.
        kept["train.final_rate"] = 0.0
    kept |= _first_sissr_plus(config)
    return config.changed(kept), kept


def resumed_config(config: Config, stored: Config, kept: Plain, folder: Path) -> Config:
    """Returns the config with which to resume a run, given what `run_config` returned for it."""
    fields = config.flat()
    if changes := [f"{key}={old}" for key, old in kept.items() if fields[key] != old]:
        logger.warning("%s began in an earlier sissr, and keeps %s.", folder, ", ".join(changes))
    return config.changed({"computed_as": config.computed_as or stored.computed_as} | kept)


def model_config(header: Plain) -> Config:
    """Returns the config in the header of a model file."""
    config = _parsed(header)
    return config if header["format_version"] > 1 else config.changed(_first_sissr_plus(config))


@contextlib.contextmanager
def indexed_checkpoint(item: Path) -> Iterator[Path]:
    """Yields an orbax item, or a stand-in for one that lacks the index of all hosts' arrays.

    0.2.0 saved no such index in a folder with a name like w[1].
    """
    if (item / "manifest.ocdbt").exists() or (item / "ocdbt.process_1").exists():
        yield item
        return
    with tempfile.TemporaryDirectory() as scratch:
        for entry in (*(item / "ocdbt.process_0").iterdir(), *filter(Path.is_file, item.iterdir())):
            Path(scratch, entry.name).symlink_to(entry)
        yield Path(scratch)


def old_result_name(method: str) -> str:
    """Returns the file name of a test result in formats 1 and 2."""
    return f"{method.rpartition(':')[2]}.npz"


def old_result(
    arrays: dict[str, np.ndarray], name: str, origin: Plain, extended_at: list[int]
) -> tuple[Plain, dict[str, np.ndarray]]:
    """Returns the header and arrays of a result in format 1 or 2, given its run's `origin`.

    These formats had no header. They were scored on whole images, before any extension of the run.
    """
    origin = origin | {"protocol": "whole", "step": min(extended_at, default=origin["step"])}
    if name != old_result_name(origin["method"]):
        origin["method"] = name.removesuffix(".npz")
    arrays = dict(arrays)
    at_gain_1 = arrays["over_gain"][..., _GAIN_1_OF_OLD_RESULTS]
    scores = dict(zip(_MEASURES_OF_OLD_RESULTS, at_gain_1, strict=True))
    scores |= zip(("aligned_mrae", "aligned_rmse"), arrays.pop("aligned", ()), strict=False)
    by_stress = np.moveaxis(arrays.pop("stress"), -1, 0) if "stress" in arrays else ()
    stress = dict(zip(_STRESSES_OF_OLD_RESULTS, by_stress, strict=False))
    arrays |= {f"scores/{measure}": values for measure, values in scores.items()}
    arrays |= {f"stress/{case}": values for case, values in stress.items()}
    return {"origin": origin, "cubes": origin["trained_on"], "scenes": None, "cost": None}, arrays


def _parsed(record: Plain) -> Config:
    """Up to 0.3.0, a method without a backbone could record one."""
    return without_unused_backbone(Config.parse(record["config"]))


def _first_sissr_plus(config: Config) -> Plain:
    """In 0.2.0, `sissr_plus` was the function that is now `sissr_plus_even`."""
    return {"computed_as": "sissr_plus_even"} if config.method == "sissr_plus" else {}
