"""Brings what earlier releases stored to today's form. Nothing else knows of the old forms.

Nothing is rewritten on disk. A config field that a release lacked gets its default, unless that
release behaved otherwise.
"""

import numpy as np

from sissr_jax.config import Config, DataConfig, Plain, flatten
from sissr_jax.methods.assembly import without_unused_backbone

# Fields whose default has changed since run format 1, with the values that it went by.
_DEFAULTS_OF_FORMAT_1 = {"data.rules": 1, "data.pool": 32}

# What the axes of a result ran over in its formats 1 and 2. The first had no stress tests.
_MEASURES_OF_OLD_RESULTS = ("mrae", "rmse", "sam")
_GAIN_1_OF_OLD_RESULTS = 2
_STRESSES_OF_OLD_RESULTS = ("none", "ramp", "shadow", "clipped", "noisier", "metamers")


def run_config(record: Plain) -> tuple[Config, Plain]:
    """Returns a run's config, and the settings that resuming it must keep despite new defaults."""
    config = _parsed(record)
    if record["format_version"] > 1:
        return config, _earlier_rules(config)
    stored = flatten(record["config"])
    kept: Plain = {
        key: old for key, old in _DEFAULTS_OF_FORMAT_1.items() if stored.get(key, old) == old
    }
    if config.train.schedule in ("halving", "constant"):  # These took no notice of it.
        kept["train.final_rate"] = 0.0
    kept |= _first_sissr_plus(config)
    return config.changed(kept), kept


def model_config(header: Plain) -> Config:
    """Returns the config in the header of a model file."""
    config = _parsed(header)
    return config if header["format_version"] > 1 else config.changed(_first_sissr_plus(config))


def _earlier_rules(config: Config) -> Plain:
    """A run goes on reading its cubes as it did when it began."""
    return {"data.rules": config.data.rules} if config.data.rules < DataConfig.rules else {}


def old_result_name(method: str) -> str:
    """Returns the name that a test result had in formats 1 and 2, a user's method's too."""
    return f"{method.rpartition(':')[2]}.npz"


def old_result(
    arrays: dict[str, np.ndarray], name: str, config: Config
) -> tuple[Plain, dict[str, np.ndarray]]:
    """Returns what can be told of the origin of a result of format 1 or 2, and its arrays."""
    is_own = name == old_result_name(config.method)
    method = config.method if is_own else name.removesuffix(".npz")
    arrays = dict(arrays)
    at_gain_1 = arrays["over_gain"][..., _GAIN_1_OF_OLD_RESULTS]
    scores = dict(zip(_MEASURES_OF_OLD_RESULTS, at_gain_1, strict=True))
    scores |= zip(("aligned_mrae", "aligned_rmse"), arrays.pop("aligned", ()), strict=False)
    by_stress = np.moveaxis(arrays.pop("stress"), -1, 0) if "stress" in arrays else ()
    stress = dict(zip(_STRESSES_OF_OLD_RESULTS, by_stress, strict=False))
    arrays |= {f"scores/{measure}": values for measure, values in scores.items()}
    arrays |= {f"stress/{case}": values for case, values in stress.items()}
    return {"method": method, "split": "test", "protocol": "whole"}, arrays


def _parsed(record: Plain) -> Config:
    """Up to 0.3.0, a method without a backbone could record one."""
    return without_unused_backbone(Config.parse(record["config"]))


def _first_sissr_plus(config: Config) -> Plain:
    """In 0.2.0, `sissr_plus` was the function that is now `sissr_plus_even`."""
    return {"computed_as": "sissr_plus_even"} if config.method == "sissr_plus" else {}
