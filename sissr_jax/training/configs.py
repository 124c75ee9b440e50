"""Finds a config, applies the user's settings to it, and checks the result."""

import ast
import importlib
import inspect
import json
import math
import pkgutil
import re
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from sissr_jax.errors import InputError, unknown
from sissr_jax.files.runs import with_later_fields
from sissr_jax.registry import import_file

Settings = dict[str, Any]

_SHIPPED = "sissr_jax.experiments"
_NEXT_SETTING = re.compile(r",(?=\s*[A-Za-z_])")  # A comma inside a value, as in (8,8), stays.
_POSITIVE = (
    *("train.steps", "train.batch", "train.patch", "train.learning_rate", "train.gain_range"),
    *("train.pixels", "train.log_every", "train.validate_every", "train.checkpoint_every"),
    *("camera.gain", "data.pool", "data.refresh_every", "evaluate.pixels_at_once"),
)
_NOT_NEGATIVE = (
    *("train.warmup", "train.final_rate", "train.weight_decay", "train.micro_batch"),
    "evaluate.floor",
)
_AT_MOST = {"data.white_percentile": 100, "seed": 2**31 - 1, "evaluate.noise_seed": 2**31 - 1}


def load_config(spec: str, settings: Mapping[str, Any] | None = None) -> ConfigDict:
    """Returns the locked config for `NAME_OR_FILE[:k=v,...]`, with further settings applied.

    A setting is an argument of the file's `get_config`, or else a field such as `train.steps`.
    """
    module, given = find_config(spec)
    return build_config(module, given | dict(settings or {}))


def find_config(spec: str) -> tuple[ModuleType, Settings]:
    """Returns the module that `NAME_OR_FILE[:k=v,...]` names, and the settings after the colon."""
    name, _, text = spec.partition(":")
    settings = {}
    for setting in filter(None, _NEXT_SETTING.split(text)):
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(
                f"Cannot read {setting!r} in the config's name. Write it as key=value."
            )
        settings[key.strip()] = value.strip()

    path, folder = Path(name).expanduser(), Path(importlib.import_module(_SHIPPED).__path__[0])
    shipped = [m.name for m in pkgutil.iter_modules([str(folder)]) if m.name != "common"]
    if path.is_file() and not path.parent.samefile(folder):
        module = import_file(path.resolve())
    elif path.stem in shipped and (path.is_file() or path.name == name):
        module = importlib.import_module(f"{_SHIPPED}.{path.stem}")
    elif path.suffix:
        raise InputError(f"There is no config file {name}. Those shipped: {', '.join(shipped)}.")
    else:
        raise unknown("config", name, shipped)
    if not hasattr(module, "get_config"):
        raise InputError(f"{name} is not a config: it has to define get_config().")
    return module, settings


def build_config(module: ModuleType, settings: Mapping[str, Any]) -> ConfigDict:
    """Calls a module's `get_config` and applies the settings. Text becomes the field's type."""
    parameters = inspect.signature(module.get_config).parameters
    arguments = {
        key: _convert(key, value, parameters[key].default)
        for key, value in settings.items()
        if key in parameters
    }
    config = with_later_fields(module.get_config(**arguments).to_dict())
    fields = flatten(config)
    for key, value in settings.items():
        if key in parameters:
            continue
        if key not in fields and not re.fullmatch(r"options\.\w+", key):
            raise unknown("config field", key, [*fields, *parameters.keys() - fields.keys()])
        *sections, last = key.split(".")
        section = config
        for name in sections:
            section = section[name]
        section[last] = _convert(key, value, fields.get(key))
    if source := config["data"]["source"]:
        config["data"]["source"] = str(Path(source).expanduser().resolve())
    if (camera := Path(config["camera"]["name"]).expanduser()).suffix and camera.is_file():
        config["camera"]["name"] = str(camera.resolve())
    _check_ranges(flatten(config))
    return ConfigDict(config).lock()


def as_plain(config: ConfigDict) -> dict[str, Any]:
    """Returns the config as a run's record stores it."""
    return json.loads(json.dumps(with_later_fields(config.to_dict())))


def flatten(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the fields under their dotted names."""
    return flatten_dict(dict(config), sep=".")


def _convert(key: str, value: Any, old: Any) -> Any:
    if not isinstance(value, str) or isinstance(old, str):
        return value
    try:
        new = ast.literal_eval({"true": "True", "false": "False"}.get(value.lower(), value))
    except (ValueError, SyntaxError):
        new = value
    if type(old) is float and type(new) is int:
        new = float(new)
    elif type(old) is int and type(new) is float and new.is_integer():
        new = int(new)
    elif type(old) is tuple and type(new) is list:
        new = tuple(new)
    if old not in (None, inspect.Parameter.empty) and type(new) is not type(old):
        raise InputError(f"{key} takes a value like {old!r}, not {value!r}.")
    return new


def _check_ranges(fields: Mapping[str, Any]) -> None:
    for key in _POSITIVE:
        if not 0 < fields[key] < math.inf:
            raise InputError(f"{key} must be more than 0, not {fields[key]}.")
    for key in _NOT_NEGATIVE:
        if not 0 <= fields[key] < math.inf:
            raise InputError(f"{key} must be 0 or more, not {fields[key]}.")
    for key, most in _AT_MOST.items():
        if not 0 <= fields[key] <= most:
            raise InputError(f"{key} must be from 0 to {most}, not {fields[key]}.")
