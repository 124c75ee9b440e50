"""The fields of a config, with their types, defaults and ranges. See also docs/training.md.

Users write a `ConfigDict`. It is parsed once into a `Config`, which the rest of the package uses.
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
"""A dict that can be stored as JSON."""

CODE_FIELDS = ("backbone", "method", "train.loss", "train.optimizer")
"""The fields that may name custom code which shapes the weights."""


@dataclass(frozen=True)
class CameraConfig:
    name: str = "cie1964"  # One camera, or a table or folder of several.
    channels: str = ""  # The columns of its table, as in "R,G,B,NIR" or "all"; by default R, G, B.
    balance: bool = True
    gain: float = 1.0
    fit_gains: bool = False
    mix: bool = False  # With several cameras, whether training draws random mixtures of them.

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
    white_percentile: float = 0.0  # Each cube is divided by this percentile; 0 turns that off.
    white_camera: str = ""  # The camera of that percentile; by default the run's, if it has one.
    hold_out: bool = True  # If false, the validation scenes and cameras are trained on too.
    skip: str = ""  # The scenes to leave out, separated by commas.
    test: str = ""  # The names of the test scenes, in place of the set's own.
    validation: str = ""  # The names of the validation scenes, in place of the set's own.
    size: int = 256  # The side that CAVE is averaged to; 0 keeps it as stored.
    tile: int = 0  # The side of the squares that each scene is cut into; 0 keeps it whole.
    rules: int = 3  # Internal: the version of the code that reads and splits a user's files.
    pool: int = 0  # The number of training cubes on the devices; 0 chooses it by their memory.
    refresh_every: int = 50  # The steps between replacements of a cube in the pool.
    weights: str = ""  # Weights of sets of surfaces, as in "own*2,cie224*0.5"; the default is 1.
    encoding: str = ""  # This field and those below say how to read a folder's files.
    variable: str = ""
    band_axis: int | None = None
    wavelengths: str = ""
    resample: str = ""

    def __post_init__(self) -> None:
        _require_positive(self, "data.rules", "data.refresh_every")
        _require_up_to(math.inf, self, "data.pool", "data.size", "data.tile")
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
    clip: float = 0.0  # The maximum norm of the gradient; 0 turns clipping off.
    ema: float = 0.0  # The decay of the weights' moving average; 0 turns it off.
    init_from: str = ""  # A run or model file to start from.
    freeze: str = ""  # Patterns of the weights to freeze, separated by commas.
    flip: bool = False
    gain_range: float = 1.0  # Each patch gets a random gain between this and its inverse.
    precision: str = "float32"  # Or bfloat16, for the backbone alone.
    micro_batch: int = 0  # The patches per gradient accumulation step; 0 is the whole batch.
    pixels: int = 100_000  # The number of pixels that a classical method is fitted to.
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
    floor: float = 0.0  # MRAE leaves out reference values below this.
    noise_seed: int = 0
    pixels_at_once: int = 2**19

    def __post_init__(self) -> None:
        _require_positive(self, "evaluate.pixels_at_once")
        _require_up_to(math.inf, self, "evaluate.floor")
        _require_up_to(2**31 - 1, self, "evaluate.noise_seed")


@dataclass(frozen=True)
class Config:
    """The complete description of a run."""

    backbone: str = "unet"
    method: str = "sissr"
    scenario: str = "ideal"
    budget: str = "cpu"
    seed: int = 0
    options: Plain = field(default_factory=dict)  # Arguments of the backbone or classical method.
    convention: Plain = field(default_factory=dict)  # The `Convention` of imported weights.
    computed_as: str = ""  # Internal: the present name of the wrapper that trained older weights.
    camera: CameraConfig = field(default_factory=CameraConfig)
    sensor: SensorConfig = field(default_factory=SensorConfig)
    data: DataConfig = field(default_factory=DataConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    evaluate: EvaluateConfig = field(default_factory=EvaluateConfig)
    own_fields: Plain = field(default_factory=dict)  # Extra fields from a user's config file.

    def __post_init__(self) -> None:
        _require_up_to(2**31 - 1, self, "seed")

    @classmethod
    def parse(cls, nested: Plain) -> Self:
        """Reads nested fields. Those that are missing get their defaults."""
        return cls().changed(flatten(json.loads(json.dumps(nested, default=_as_text))))

    def changed(self, settings: Mapping[str, object]) -> Self:
        """Returns a copy with new values for some dotted names, such as `train.steps`."""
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
        f"A config holds only numbers and text, not {value!r}. Write custom code as "
        "my_file.py:name."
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
