"""Finds a config file, and applies the user's settings to it."""

import ast
import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType

from ml_collections import ConfigDict, FieldReference

from sissr_jax.code_in_memory import name_of
from sissr_jax.config import CODE_FIELDS, Config, Plain, flatten
from sissr_jax.errors import InputError, unknown
from sissr_jax.user_imports import import_file

Settings = Mapping[str, object]

_BUILT_IN = "sissr_jax.experiments"
# Splits at commas between settings, but not inside a value like (8,8), f(a=1,b=2) or one,two.
_NEXT_SETTING = re.compile(r",(?=\s*[A-Za-z_][\w.]*\s*=|\s*$)(?![^()]*\))")


def load_config(spec: str, settings: Settings | None = None) -> ConfigDict:
    """Returns the locked config for `NAME_OR_FILE[:k=v,...]`, with further settings applied.

    A setting is an argument of the file's `get_config`, or else a field such as `train.steps`.
    """
    module, given = find_config(spec)
    return build_config(module, given | dict(settings or {}))


def find_config(spec: str) -> tuple[ModuleType, dict[str, object]]:
    """Returns the module that `NAME_OR_FILE[:k=v,...]` names, and the settings after the colon."""
    name, _, text = spec.partition(":")
    settings: dict[str, object] = {}
    for setting in filter(None, _NEXT_SETTING.split(text)):
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"Cannot read {setting!r} in the config. Write it as key=value.")
        settings[key.strip()] = value.strip()

    path, folder = Path(name).expanduser(), Path(importlib.import_module(_BUILT_IN).__path__[0])
    built_in = [m.name for m in pkgutil.iter_modules([str(folder)]) if m.name != "common"]
    if path.is_file() and not path.parent.samefile(folder):
        module = import_file(path.resolve())
    elif path.stem in built_in and (path.is_file() or path.name == name):
        module = importlib.import_module(f"{_BUILT_IN}.{path.stem}")
    elif path.suffix:
        raise InputError(f"There is no config file {name}. Choose from: {', '.join(built_in)}.")
    else:
        raise unknown("config", name, built_in)
    if not hasattr(module, "get_config"):
        raise InputError(f"{name} is not a config file. It must define get_config().")
    return module, settings


def split_values(text: str) -> list[str]:
    """Splits at commas, but not inside brackets or quotes, as in `(8,8),(16,16)`."""
    values, depth = [""], 0
    for part in re.findall(r"""'[^']*'|"[^"]*"|.""", text, re.DOTALL):
        depth += (part in "([{") - (part in ")]}")
        if part == "," and not depth:
            values.append("")
        else:
            values[-1] += part
    return [value.strip() for value in values]


def build_config(module: ModuleType, settings: Settings) -> ConfigDict:
    """Calls a module's `get_config` and applies the settings. Text is parsed as the field's type.

    If `get_config` has a parameter `data_source`, it receives the setting `data.source`.
    """
    parameters = inspect.signature(module.get_config).parameters
    if "data_source" in parameters and (source := settings.get("data.source")):
        settings = {**settings, "data_source": Path(str(source)).expanduser()}
    arguments = {
        key: _convert(key, value, parameters[key].default)
        for key, value in settings.items()
        if key in parameters
    }
    nested = module.get_config(**arguments).to_dict()
    fields = flatten(Config().nested()) | flatten(nested)
    for key, value in settings.items():
        if key in parameters:
            continue
        if key not in fields and not re.fullmatch(r"options\.\w+", key):
            raise unknown("config field", key, [*fields, *parameters.keys() - fields.keys()])
        section, _, name = key.rpartition(".")
        (nested[section] if section else nested)[name] = _convert(key, value, fields.get(key))
    # A class or function may later be assigned in place of a name.
    _change_code_fields(nested, lambda name: FieldReference(name, field_type=object))
    config = ConfigDict(nested).lock()
    if not parse_config(config).train.steps:
        raise InputError("train.steps must be more than 0, not 0.")
    return config


def parse_config(fields: ConfigDict) -> Config:
    """Validates a user's config, and makes its paths absolute so that a run opens from anywhere."""
    nested = fields.to_dict()
    _change_code_fields(nested, _named)
    loaded_as = nested.pop("loaded_as", None)
    config = Config.parse(nested)
    if loaded_as:
        _refuse_late_choices(config.flat(), **loaded_as)
    if config.data.name == "patches" and config.data.source:
        raise InputError(
            "The data set patches takes no data.source. Use --config folder for cubes."
        )
    return _with_absolute_paths(config)


def _change_code_fields(nested: Plain, change: Callable[[object], object]) -> None:
    for key in CODE_FIELDS:
        section, _, name = key.rpartition(".")
        fields = nested.get(section, {}) if section else nested
        if name in fields:
            fields[name] = change(fields[name])


def _named(value: object) -> object:
    return name_of(value) if callable(value) else value


def _refuse_late_choices(fields: Plain, name: str, **choices: object) -> None:
    """Raises if a choice such as `budget` changed after loading, but its derived fields did not."""
    get_config = importlib.import_module(f"{_BUILT_IN}.{name}").get_config

    def recipe(arguments: Settings) -> Plain:
        nested = get_config(**arguments).to_dict() | {"loaded_as": {}}
        return Config.parse(nested).flat()

    late = {key: fields[key] for key in choices if fields.get(key, choices[key]) != choices[key]}
    old, new = (recipe(choices), recipe(choices | late)) if late else ({}, {})
    for key, value in old.items():
        if key not in choices and fields.get(key) == value != new.get(key):
            text = ",".join(f"{choice}={given}" for choice, given in late.items())
            raise InputError(
                f"{text} was set too late, so {key} is still {value}. Set it when loading, as in "
                f'load_config("{name}:{text}"), or pass it on to {name}.get_config.'
            )


def with_settings(config: Config, settings: Settings) -> Config:
    """Returns a parsed config with some fields changed. Text is parsed as the field's type."""
    fields = config.flat()
    for key in settings.keys() - fields.keys():
        raise unknown("config field", key, fields)
    values = {key: _convert(key, value, fields[key]) for key, value in settings.items()}
    return _with_absolute_paths(config.changed(values))


def _with_absolute_paths(config: Config) -> Config:
    def absolute(path: str) -> str:
        return str(Path(path).expanduser().resolve())

    def camera(name: str) -> str:
        """A built-in name has no suffix. A table may be followed by a choice, as in TABLE:NAME."""
        for end in [len(name), *(colon.start() for colon in re.finditer(":", name))]:
            if Path(name[:end]).suffix and Path(name[:end]).expanduser().is_file():
                return absolute(name[:end]) + name[end:]
        return name

    source, start = config.data.source, config.train.init_from
    paths = {"camera.name": camera(config.camera.name)}
    paths["data.white_camera"] = camera(config.data.white_camera)
    if source:
        paths["data.source"] = absolute(source)
    if start and (start != "photo" or Path(start).exists()):
        paths["train.init_from"] = absolute(start)
    return config.changed(paths)


def _convert(key: str, value: object, old: object) -> object:
    if key in CODE_FIELDS and callable(value):
        return name_of(value)
    if isinstance(value, Path):
        return str(value)
    if isinstance(old, str) and isinstance(value, list | tuple):
        return ",".join(value)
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
