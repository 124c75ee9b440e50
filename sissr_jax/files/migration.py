"""Brings what earlier releases stored to today's form. Nothing else knows of the old forms.

Nothing is rewritten on disk. A config field that a release lacked gets its default, unless that
release behaved otherwise.
"""

from sissr_jax.config import Config, Plain, flatten

# Fields whose default has changed since run format 1, with the values that it went by.
_DEFAULTS_OF_FORMAT_1 = {"data.rules": 1, "data.pool": 32}


def run_config(record: Plain) -> tuple[Config, Plain]:
    """Returns a run's config, and the settings that resuming it must keep despite new defaults."""
    config = Config.parse(record["config"])
    if record["format_version"] > 1:
        return config, {}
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
    config = Config.parse(header["config"])
    return config if header["format_version"] > 1 else config.changed(_first_sissr_plus(config))


def _first_sissr_plus(config: Config) -> Plain:
    """In 0.2.0, `sissr_plus` was the function that is now `sissr_plus_even`."""
    return {"computed_as": "sissr_plus_even"} if config.method == "sissr_plus" else {}
