"""The cameras of a run that has several, and the fingerprints by which a model recognises them."""

import dataclasses
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sissr_jax.config import Plain
from sissr_jax.physics.camera import Camera, same_camera

_PROBES = (0.013, 0.031, 0.071, 0.173)  # The frequencies of cosines, in radians per nm.

Cameras = dict[str, Camera]
"""Cameras by name, with the same bands and the same number of channels."""

CameraFingerprints = dict[str, list[list[float]]]
"""The fingerprints of the cameras in `train` and in `validation`."""


@dataclasses.dataclass(frozen=True, eq=False)
class CameraSet:
    """Several cameras, or none where a single camera is used.

    Attributes:
        cameras: All of them.
        held_out: The names of those that are used for validation, and not for training.
    """

    cameras: Cameras = dataclasses.field(default_factory=dict)
    held_out: tuple[str, ...] = ()

    @classmethod
    def read(cls, stored: Plain, wavelengths: ArrayLike) -> Self:
        """Reads what `stored` returned."""
        responses = stored.get("responses", {})
        cameras = {name: Camera(wavelengths, np.array(x, "f4")) for name, x in responses.items()}  # type: ignore[arg-type]
        return cls(cameras, tuple(stored.get("held_out", ())))

    def stored(self) -> Plain:
        """Returns the set as a run's record stores it."""
        responses = {name: np.asarray(x.response).tolist() for name, x in self.cameras.items()}
        return {"held_out": self.held_out, "responses": responses}

    @property
    def train(self) -> Cameras:
        """The cameras that training uses."""
        return {name: x for name, x in self.cameras.items() if name not in self.held_out}

    @property
    def default_names(self) -> list[str]:
        """The cameras to score: those held out, if there are any."""
        return list(self.held_out or self.cameras)

    def fingerprints(self) -> CameraFingerprints:
        """Returns the fingerprints of the cameras of each split."""
        splits = {"train": list(self.train), "validation": self.held_out}
        return {k: [fingerprint(self.cameras[name]) for name in v] for k, v in splits.items() if v}

    def matches(self, other: "CameraSet") -> bool:
        """Returns whether both sets have the same cameras, in the same order and splits."""
        if (list(self.cameras), self.held_out) != (list(other.cameras), other.held_out):
            return False
        return all(map(same_camera, self.cameras.values(), other.cameras.values()))

    def __bool__(self) -> bool:
        return bool(self.cameras)


def fingerprint(camera: Camera) -> list[float]:
    """Returns four numbers for each channel, which tell cameras apart whatever their gains."""
    response = np.asarray(camera.response, float)
    probes = np.cos(np.outer(_PROBES, camera.wavelengths))
    return (probes @ response / np.abs(response).sum(axis=0)).round(6).ravel().tolist()


def same_fingerprint(first: list[float], second: list[float]) -> bool:
    """Returns whether two cameras have the same channels, in any order."""
    one, other = (np.reshape(numbers, (len(_PROBES), -1)) for numbers in (first, second))
    matches = np.abs(one[:, :, None] - other[:, None]).max(axis=0) < 1e-4
    return bool(matches.any(axis=0).all() and matches.any(axis=1).all())
