"""Sets of measured reflectances, and the cameras and lights that they are seen with in training."""

import dataclasses
import hashlib
import textwrap
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np

from sissr_jax.config import Config
from sissr_jax.data.cameras import named_camera
from sissr_jax.errors import InputError
from sissr_jax.files import colour_tables
from sissr_jax.files.cameras import load_camera
from sissr_jax.files.lights import load_light
from sissr_jax.files.spectra_sets import Sets, read_sets
from sissr_jax.physics.bands import VISIBLE
from sissr_jax.physics.camera import Camera

SURFACES = "surfaces"
"""The `data.name` of a training on tables of spectra."""

_HELD_OUT = 5  # One in so many.
_DIGITS = 8
_OBSERVER_COPIES = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Surfaces:
    """What a config's `data.source` gives to learn from, on the 31 visible bands.

    Attributes:
        camera: That of the config, which validation and a share of training use.
        curves: The cameras that are mixed in training, of shape (cameras, 3, bands).
    """

    config: Config
    camera: Camera
    train: Sets
    validation: Sets
    curves: np.ndarray

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Reads a library's `train` and `validation` sets, or splits a user's spectra."""
        source, camera = config.data.source, named_camera(config.camera, VISIBLE)
        samples = np.maximum(colour_tables.reflectances(), 0).astype(np.float32)
        general = {"rawtoaces": samples[:190], "cie224": samples[190:]}
        if is_library(source):
            train, validation = (read_sets(split_of(source, x)) for x in ("train", "validation"))
            train |= general
        elif source:
            train, validation = _held_out(np.concatenate([*read_sets(source).values()]), source)
            train |= general
        else:
            train, validation = _held_out(samples, "colour-science")
        return cls(config, camera, train, validation, _curves(source, camera))

    @property
    def digest(self) -> str:
        """Identifies the spectra by their content."""
        spectra = np.concatenate([*self.train.values(), *self.validation.values()])
        return hashlib.sha256("".join(fingerprints(spectra)).encode()).hexdigest()[:16]

    def summary(self) -> str:
        """Counts the spectra."""
        train, validation = (sum(map(len, x.values())) for x in (self.train, self.validation))
        return f"{train} train and {validation} validation spectra, {len(self.curves)} cameras"

    def learnt_spectra(self, before: str) -> str:
        """Adds the fingerprints of the training spectra to those of an earlier training."""
        own = fingerprints(np.concatenate([*self.train.values()]))
        return "".join(sorted({*textwrap.wrap(before, _DIGITS), *own}))

    def odds(self) -> np.ndarray:
        """Returns each spectrum's chance. A set's is its weight times the root of its size."""
        weights = _weights(self.config.data.weights)
        sizes = {name: len(spectra) for name, spectra in self.train.items()}
        odds = np.concatenate([np.full(n, weights.get(x, 1) / n**0.5) for x, n in sizes.items()])
        if not odds.any():
            raise InputError("data.weights leaves no set to train on. Raise one above 0.")
        return odds / odds.sum()


def is_library(source: str) -> bool:
    """Tells whether a source is a folder with sets under `reflectances/train` and the like."""
    return bool(source) and split_of(source, "train").is_dir()


def split_of(source: str, split: str) -> Path:
    """Returns the folder in which a library has the sets of one split."""
    return Path(source, "reflectances", split)


def fingerprints(spectra: np.ndarray) -> list[str]:
    """Returns a short hash of each spectrum's shape, from which it cannot be rebuilt."""
    shapes = np.rint(997.0 * spectra / spectra.max(axis=-1, keepdims=True)).astype("<i2")
    return [f"{zlib.crc32(shape.tobytes()):0{_DIGITS}x}" for shape in shapes]


def were_learnt(spectra: np.ndarray, learnt: str) -> np.ndarray:
    """Tells which spectra are among those of `Surfaces.learnt_spectra`."""
    return np.isin(fingerprints(spectra), textwrap.wrap(learnt, _DIGITS))


def training_lights() -> np.ndarray:
    """Returns the CIE's lights and black bodies of 2500 to 10,000 K, each with a mean of 1."""
    names = [name for name in colour_tables.illuminants() if not name.startswith("ISO")]
    mireds = np.linspace(100, 400, 16)[:, None]
    bodies = VISIBLE**-5 / np.expm1(14.388 * mireds / VISIBLE)
    lights = np.array([*map(load_light, names), *bodies])
    return (lights / lights.mean(axis=-1, keepdims=True)).astype(np.float32)


def _held_out(spectra: np.ndarray, source: str) -> tuple[Sets, Sets]:
    """The choice is the same in any order of the rows, and repeated rows stay together."""
    distinct, which = np.unique(fingerprints(spectra), return_inverse=True)
    if len(distinct) < _HELD_OUT:
        raise InputError(
            f"{source} has {len(distinct)} different spectra. Training needs {_HELD_OUT} or more."
        )
    is_held = np.random.RandomState(0).permutation(len(distinct))[which] % _HELD_OUT == 0
    return {"own": spectra[~is_held]}, {"own": spectra[is_held]}


def _curves(source: str, own: Camera) -> np.ndarray:
    """A library's cameras, or else the built-in ones and the config's. Then the CIE's observers."""

    def of(cameras: Iterable[Camera]) -> list[np.ndarray]:
        return [np.transpose(camera.response) / np.max(camera.response) for camera in cameras]

    table = Path(source, "sensitivities", "train.csv")
    if is_library(source) and table.is_file():
        (rows,) = read_sets(table).values()
        if len(rows) % 3:
            raise InputError(f"{table} has {len(rows)} rows. Give each camera three: R, G and B.")
        cameras, copies = list(rows.reshape(-1, 3, len(VISIBLE))), _OBSERVER_COPIES
    else:
        # Curves with negative lobes, such as sRGB's, could see nothing of some lights.
        physical = [own] if np.min(own.response) >= 0 else []
        built_in = [load_camera(name, quiet=True) for name in colour_tables.CAMERAS]
        cameras, copies = of(built_in + physical), 1
    return np.array(cameras + of(map(load_camera, colour_tables.OBSERVERS)) * copies, np.float32)


def _weights(text: str) -> dict[str, float]:
    weights = {}
    for entry in filter(str.strip, text.split(",")):
        name, _, number = entry.partition("*")
        if not number.strip().replace(".", "", 1).isdecimal():
            raise InputError(f"Cannot read {entry!r} in data.weights. Write it like 'own*2'.")
        weights[name.strip()] = float(number)
    return weights
