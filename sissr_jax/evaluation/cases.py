"""The images on which a scene is scored: at a gain, at an exposure, or under stress."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import PRNGKeyArray

from sissr_jax.data.dataset import Dataset, SceneArrays

GAINS = (0.1, 0.5, 1.0, 2.0, 10.0)

STRESSES = {
    "none": "The scenario's image, unchanged.",
    "ramp": "The gain falls from 1 at the left to 0.1 at the right.",
    "shadow": "The gain is 0.1 on one side of the diagonal, with a hard edge.",
    "clipped": "Four times the exposure, clipped at the white level.",
    "noisier": "The real sensor, with a tenth of the electrons.",
    "metamers": "Each spectrum is reduced to the part that the camera sees, and clipped at zero.",
    "lamp": "A corner is 8 times as bright as white. That corner is not scored.",
}


class Case(NamedTuple):
    """What is varied and how, such as `("gain", 0.5)` or `("stress", "shadow")`.

    `camera` names one of the data set's several cameras, in place of its default.
    """

    axis: str
    value: float | str
    camera: str = ""


PLAIN = Case("gain", 1.0)


class CaseImage(NamedTuple):
    """An input image. Its estimate divided by `divisor` should be `factor` times the reference."""

    rgb: np.ndarray
    divisor: np.ndarray
    factor: float = 1.0
    reference: np.ndarray | None = None  # By default, the scene's cube.


def stresses(dataset: Dataset) -> list[str]:
    """Returns the stress tests that apply. A measured image can only be multiplied."""
    if not dataset.has_images:
        return []
    return list(STRESSES)[:3] if dataset.is_measured else list(STRESSES)


def simplest(case: Case, dataset: Dataset) -> Case:
    """Returns the gain that gives the same image as a case, or else the case itself."""
    if (case.axis, case.value) == ("stress", "none"):
        return PLAIN._replace(camera=case.camera)
    if case.axis == "exposure" and not dataset.is_measured:
        is_linear = case.value == 1 or dataset.scenario.name == "ideal"
        return case._replace(axis="gain") if is_linear else case
    return case


def case_images(
    cases: Iterable[Case], position: int, scene: SceneArrays, dataset: Dataset
) -> Iterator[CaseImage]:
    """Yields the image of a scene for each case. Its position in its split seeds the noise."""
    key = dataset.noise_key(position)
    for camera, of_camera in itertools.groupby(cases, lambda case: case.camera):
        seen = dataset.seen_by(camera)
        rgb = seen.image(key, scene)
        ones = np.ones_like(rgb[..., :1])
        for axis, value, _ in of_camera:
            if isinstance(value, str):
                yield _stressed(value, key, scene.spectra, rgb, seen)
            elif axis == "exposure":
                yield CaseImage(seen.image(key, SceneArrays(value * scene.spectra)), ones, value)
            else:
                yield CaseImage(value * rgb, ones, value)


def _stressed(
    name: str, key: PRNGKeyArray, cube: np.ndarray, rgb: np.ndarray, dataset: Dataset
) -> CaseImage:
    response, ones = np.asarray(dataset.camera.response), np.ones_like(rgb[..., :1])
    if name == "clipped":
        return CaseImage(np.minimum(dataset.image(key, SceneArrays(4 * cube)), 1), 4 * ones)
    if name == "noisier":
        sensor = dataset.scenario
        sensor = dataclasses.replace(sensor, name="real", electrons=sensor.electrons / 10)
        return CaseImage(dataset.image(key, SceneArrays(cube), sensor), ones)
    if name == "metamers":
        visible = np.maximum(cube @ response @ np.linalg.pinv(response), 0)
        return CaseImage(dataset.image(key, SceneArrays(visible)), ones, reference=visible)
    if name == "lamp":
        side = int(np.clip(min(cube.shape[:2]) // 8, 1, 32))
        near = side + side // 2
        lit, reference = rgb.copy(), cube.copy()
        lit[:side, :side] = 8 * response.sum(axis=0)
        reference[:near, :near] = np.nan
        return CaseImage(lit, ones, reference=reference)
    y, x = np.meshgrid(*(np.linspace(0, 1, n, dtype="f4") for n in cube.shape[:2]), indexing="ij")
    gain = (0.1**x if name == "ramp" else np.where(x > y, 0.1, 1))[..., None].astype("f4")
    return CaseImage(gain * rgb, gain)
