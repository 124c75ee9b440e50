"""Every field of a config, with its type, its default and its range. docs/training.md has more.

Users write a `ConfigDict`. It is parsed once into a `Config`, and all else takes that.
"""

import dataclasses
import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from sissr_jax.errors import InputError

Plain = dict[str, Any]
"""Data as JSON holds it."""


@dataclass(frozen=True)
class CameraConfig:
    name: str = "cie1964"
    balance: bool = True
    gain: float = 1.0
    fit_gains: bool = False

    def __post_init__(self) -> None:
        _require_positive(self, "camera.gain")


@dataclass(frozen=True)
class SensorConfig:
    bits: int = 8
    truncate: bool = False
    electrons: float = 10_000.0
    dark_noise: float = 5.0


@dataclass(frozen=True)
class DataConfig:
    name: str = "patches"
    source: str = ""
    download: bool = False
    white_percentile: float = 0.0  # Each cube is divided by it; 0 keeps cubes as stored.
    hold_out: bool = True  # Without it, the validation scenes train too.
    skip: str = ""  # Names of scenes, with commas between them.
    rules: int = 3  # The version of the rules by which a user's files are read and split.
    pool: int = 0  # Training cubes on the devices at a time; 0 is as many as suit their memory.
    refresh_every: int = 50  # Steps until one is replaced, if there are more.
    weights: str = ""  # Of sets of surfaces, as in "own*2,cie224*0.5". Others have 1.
    encoding: str = ""  # This and the rest settle what a folder's files leave open.
    variable: str = ""
    band_axis: int | None = None
    wavelengths: str = ""
    resample: str = ""

    def __post_init__(self) -> None:
        _require_positive(self, "data.rules", "data.refresh_every")
        _require_up_to(math.inf, self, "data.pool")
        _require_up_to(100, self, "data.white_percentile")


@dataclass(frozen=True)
class TrainConfig:
    steps: int = 0
    batch: int = 16
    patch: int = 24
    loss: str = "mrae"
    select: str = "mrae"  # The validation measure that picks the best weights.
    optimizer: str = "adam"
    learning_rate: float = 3e-3
    schedule: str = "cosine"
    warmup: int = 0
    final_rate: float = 0.0
    weight_decay: float = 0.0
    clip: float = 0.0  # The largest norm of the gradient; 0 is no limit.
    ema: float = 0.0  # The decay of an average of the weights; 0 keeps none.
    init_from: str = ""  # A run or model file to start from.
    freeze: str = ""  # Patterns of weights to hold still, with commas between them.
    flip: bool = False
    gain_range: float = 1.0  # Patches get a gain between its inverse and it.
    precision: str = "float32"  # Or bfloat16, for the backbone alone.
    micro_batch: int = 0  # Patches in memory at a time; 0 is the whole batch.
    pixels: int = 100_000  # The sample that a classical method is fitted to.
    log_every: int = 100
    validate_every: int = 2000
    checkpoint_every: int = 2000

    def __post_init__(self) -> None:
        sizes = ("batch", "patch", "pixels", "learning_rate", "gain_range")
        periods = ("log_every", "validate_every", "checkpoint_every")
        _require_positive(self, *(f"train.{name}" for name in sizes + periods))
        amounts = ("steps", "warmup", "final_rate", "weight_decay", "clip", "micro_batch")
        _require_up_to(math.inf, self, *(f"train.{name}" for name in amounts))
        if not 0 <= self.ema < 1:
            raise InputError(f"train.ema must be 0 or more and under 1, not {self.ema}.")


@dataclass(frozen=True)
class EvaluateConfig:
    protocol: str = "whole"
    floor: float = 0.0  # MRAE leaves out reference values under it.
    noise_seed: int = 0
    pixels_at_once: int = 2**19

    def __post_init__(self) -> None:
        _require_positive(self, "evaluate.pixels_at_once")
        _require_up_to(math.inf, self, "evaluate.floor")
        _require_up_to(2**31 - 1, self, "evaluate.noise_seed")


@dataclass(frozen=True)
class Config:
    """All that describes a run."""

    backbone: str = "unet"
    method: str = "sissr"
    scenario: str = "ideal"
    budget: str = "cpu"
    seed: int = 0
    options: Plain = field(default_factory=dict)  # Of the backbone, or of a classical method.
    convention: Plain = field(default_factory=dict)  # What imported weights were fed.
    computed_as: str = ""  # The wrapper that the method meant when these weights were trained.
    camera: CameraConfig = field(default_factory=CameraConfig)
    sensor: SensorConfig = field(default_factory=SensorConfig)
    data: DataConfig = field(default_factory=DataConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    evaluate: EvaluateConfig = field(default_factory=EvaluateConfig)
    own_fields: Plain = field(default_factory=dict)  # Those that a user's config file adds.

    def __post_init__(self) -> None:
        _require_up_to(2**31 - 1, self, "seed")

    @classmethod
    def parse(cls, nested: Plain) -> Self:
        """Reads nested fields. Those that are missing get their defaults."""
        return cls().changed(flatten(json.loads(json.dumps(nested, default=_as_text))))

    def changed(self, settings: Mapping[str, object]) -> Self:
        """Returns the config with other values for some dotted names, such as `train.steps`."""
        nested, known = dataclasses.asdict(self), flatten(dataclasses.asdict(Config()))
        for key, value in settings.items():
            section, _, name = key.partition(".")
            if name and (key in known or section in ("options", "convention")):
                nested[section][name] = value
            elif key in known:
                nested[key] = value
            else:
                nested["own_fields"][key] = value
        for section, old in vars(self).items():
            if dataclasses.is_dataclass(old):
                nested[section] = dataclasses.replace(old, **nested[section])  # type: ignore[type-var]
        return type(self)(**nested)

    def nested(self) -> Plain:
        """Returns the fields as a run's record stores them."""
        fields = dataclasses.asdict(self)
        return fields.pop("own_fields") | fields

    def flat(self) -> Plain:
        """Returns the fields under their dotted names."""
        return flatten(self.nested())


def flatten(nested: Plain, prefix: str = "") -> Plain:
    """Returns the fields of each section under dotted names."""
    flat: Plain = {}
    for name, value in nested.items():
        is_section = isinstance(value, dict) and not prefix
        flat |= flatten(value, f"{name}.") if is_section else {prefix + name: value}
    return flat


def _as_text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise InputError(
        f"A config holds numbers and text, so that it can be stored, and not {value!r}. Name your "
        "own code as my_file.py:name."
    )


def _require_positive(section: object, *keys: str) -> None:
    for key in keys:
        value = getattr(section, key.rpartition(".")[2])
        if not 0 < value < math.inf:
            raise InputError(f"{key} must be more than 0, not {value}.")


def _require_up_to(maximum: float, section: object, *keys: str) -> None:
    allowed = "0 or more" if maximum == math.inf else f"from 0 to {maximum}"
    for key in keys:
        value = getattr(section, key.rpartition(".")[2])
        if not (0 <= value <= maximum and value < math.inf):
            raise InputError(f"{key} must be {allowed}, not {value}.")
