"""Sets of measured reflectances, and the cameras and lights that they are seen with in training."""

import dataclasses
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np

from sissr_jax import colour_tables
from sissr_jax.config import Config
from sissr_jax.data.cameras import named_camera
from sissr_jax.data.spectrum_fingerprints import extended, has_all_splits, hashes, were_learnt
from sissr_jax.errors import InputError, unknown
from sissr_jax.files.tables.spectra_sets import Sets, read_sets
from sissr_jax.optics.cameras import load_camera
from sissr_jax.optics.illuminants import load_light
from sissr_jax.physics.bands import VISIBLE
from sissr_jax.physics.camera import Camera
from sissr_jax.runs.run import Run

SURFACES = "surfaces"
"""The `data.name` of a training on tables of spectra."""

LIBRARY_WEIGHTS = (
    "earthlib_vegetation*0.15,earthlib_soil*0.25,earthlib_urban*0.5,earthlib_ground*0.5,"
    "usgs_minerals*0.5,usgs_soils*0.5,usgs_vegetation*1.5,japan_natural*1.5,revigo_oil_paints*2,"
    "iset_charts*2.5,rawtoaces*2.5,cie224*2"
)
"""The default for a library: large sets of similar spectra count for less, varied ones for more."""

_FOR_VALIDATION, _FOR_TEST = 5, 10  # One spectrum in so many is held out.
_SMALL_TABLE, _FOR_VALIDATION_IF_SMALL = range(45, 100), 3  # A fifth would calibrate too roughly.
_OBSERVER_COPIES = 3


@dataclasses.dataclass(frozen=True, eq=False)
class SurfaceDataset:
    """What a config's `data.source` gives to learn from, on the 31 visible bands.

    Attributes:
        camera: That of the config, which validation and a share of training use.
        test: What is held out of a user's table for `evaluate`. A library's is never opened.
        curves: The cameras that are mixed in training, of shape (cameras, 3, bands).
    """

    config: Config
    camera: Camera
    train: Sets
    validation: Sets
    test: Sets
    curves: np.ndarray

    @classmethod
    def from_config(cls, config: Config, run: Run | None = None) -> Self:
        """Reads a library's sets, or splits a user's spectra as an existing `run` did."""
        source, camera = config.data.source, named_camera(config.camera, VISIBLE)
        samples = np.maximum(colour_tables.reflectances(), 0).astype(np.float32)
        general = {"rawtoaces": samples[:190], "cie224": samples[190:]}
        if is_library(source):
            train, validation = (read_sets(split_of(source, x)) for x in ("train", "validation"))
            train, test = train | general, Sets()
        elif source:
            has_test = run is None or has_all_splits(run.provenance.spectra)
            train, validation, test = held_out(read_sets(source), source, has_test=has_test)
            train |= general
        else:
            train, validation, test = held_out({"own": samples}, "colour-science", has_test=False)
        if run is None:
            defaults = _weights(LIBRARY_WEIGHTS) if is_library(source) else general
            for name in _weights(config.data.weights).keys() - {*train, *defaults}:
                raise unknown("set in data.weights", name, train)
        return cls(config, camera, train, validation, test, _curves(source, camera))

    @property
    def digest(self) -> str:
        """Identifies the spectra by their content."""
        spectra = np.concatenate([*self.train.values(), *self.validation.values()])
        return hashlib.sha256("".join(hashes(spectra)).encode()).hexdigest()[:16]

    @property
    def splits(self) -> dict[str, Sets]:
        """The sets of each split that has any."""
        splits = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: sets for name, sets in splits.items() if sets}

    def summary(self) -> str:
        """Counts the spectra."""
        counts = (f"{sum(map(len, sets.values()))} {name}" for name, sets in self.splits.items())
        return f"{', '.join(counts)} spectra, {len(self.curves)} cameras"

    def learnt_spectra(self, before: str) -> str:
        """Adds the fingerprints of all splits to those of an earlier training."""
        return extended(before, {name: sets.values() for name, sets in self.splits.items()})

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


def held_out(sets: Sets, source: str, *, has_test: bool) -> tuple[Sets, Sets, Sets]:
    """Splits spectra into train, validation and test, each as one set called `own`.

    The choice is the same in any order of the rows, and repeated rows stay together. Without
    `has_test`, it is the choice that 0.3.0 made.
    """
    spectra = np.concatenate([*sets.values()])
    distinct, which = np.unique(hashes(spectra), return_inverse=True)
    if len(distinct) < _FOR_VALIDATION:
        raise InputError(
            f"{source} has {len(distinct)} different spectra. Training needs {_FOR_VALIDATION} or "
            "more."
        )
    lots = np.random.RandomState(0).permutation(len(distinct))[which]
    period = (
        _FOR_VALIDATION_IF_SMALL if has_test and len(distinct) in _SMALL_TABLE else _FOR_VALIDATION
    )
    tests = (lots % _FOR_TEST == 1) & has_test
    validates = (lots % period == 0) & ~tests
    test = {"own": spectra[tests]} if has_test else {}
    return {"own": spectra[~validates & ~tests]}, {"own": spectra[validates]}, test


def completed(record: str, sets: Sets) -> str:
    """Adds the validation spectra to a record of 0.3.0, if these sets are what it was tuned on."""
    if len(set(hashes(np.concatenate([*sets.values()])))) < _FOR_VALIDATION:
        return record
    train, validation, _ = held_out(sets, "", has_test=False)
    if not were_learnt(train["own"], record).all():
        return record
    return extended(record, {"train": train.values(), "validation": validation.values()})


def training_lights() -> np.ndarray:
    """Returns the CIE's lights and black bodies of 2500 to 10,000 K, each with a mean of 1."""
    names = [name for name in colour_tables.illuminants() if not name.startswith("ISO")]
    mireds = np.linspace(100, 400, 16)[:, None]
    bodies = VISIBLE**-5 / np.expm1(14.388 * mireds / VISIBLE)
    lights = np.array([*map(load_light, names), *bodies])
    return (lights / lights.mean(axis=-1, keepdims=True)).astype(np.float32)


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
