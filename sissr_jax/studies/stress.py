"""Scores a method on images that break what it was trained to expect."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from sissr_jax import measures
from sissr_jax.measures import USUAL
from sissr_jax.methods import Apply
from sissr_jax.physics.camera import project
from sissr_jax.physics.scenarios import MEASURED, simulate
from sissr_jax.studies.evaluation import Evaluate, Protocol, Scene, over_scenes

STRESSES = {
    "none": "The scenario as it is.",
    "ramp": "The gain falls from 1 at the left to 0.1 at the right.",
    "shadow": "The gain is 0.1 on one side of the diagonal, with a hard edge.",
    "clipped": "Four times the exposure, clipped at the white level.",
    "noisier": "The real sensor, with a tenth of the electrons.",
    "metamers": "Each spectrum keeps only what the camera can see, clipped at zero.",
}


def stresses(protocol: Protocol) -> list[str]:
    """Returns those that can be made. A measured image can only be multiplied."""
    return list(STRESSES)[: 3 if protocol.scenario.name == MEASURED else None]


def stress_evaluator(apply: Apply, protocol: Protocol, names: Sequence[str] = USUAL) -> Evaluate:
    """Returns `evaluate(variables, scenes)`, which gives each measure as (scenes, stresses).

    An estimate is divided by the gain or exposure again before it is scored.
    """

    def score(variables: Any, key: PRNGKeyArray, scene: Scene) -> dict[str, Array]:
        def one(case: tuple[Array, Array, Array]) -> dict[str, Array]:
            rgb, gain, reference = case
            estimate = apply(variables, rgb) / gain
            return measures.score(reference, estimate, names, protocol.conditions)

        cases = [_stressed(name, key, scene, protocol) for name in stresses(protocol)]
        return jax.lax.map(one, tuple(map(jnp.stack, zip(*cases, strict=True))))

    return over_scenes(score, protocol, names)


def _stressed(
    name: str, key: PRNGKeyArray, scene: Scene, protocol: Protocol
) -> tuple[Any, Any, Any]:
    """Returns the image, the gain at each of its pixels, and the reference."""
    cube, (camera, sensor) = scene.spectra, (protocol.camera, protocol.scenario)
    y, x = np.meshgrid(*(np.linspace(0, 1, n, dtype="f4") for n in cube.shape[:2]), indexing="ij")
    gain = {"ramp": 0.1**x, "shadow": np.where(x > y, 0.1, 1)}.get(name, np.ones_like(x))
    gain = gain[..., None].astype("f4")
    if name == "clipped":
        return jnp.minimum(simulate(key, 4 * cube, camera, sensor), 1), 4 * gain, cube
    if name == "noisier":
        sensor = dataclasses.replace(sensor, name="real", electrons=sensor.electrons / 10)
        return simulate(key, cube, camera, sensor), gain, cube
    if name == "metamers":
        visible = project(project(cube, camera.response), np.linalg.pinv(camera.response))
        scene = Scene(jnp.maximum(visible, 0))  # type: ignore[arg-type]
    return gain * protocol.image(key, scene), gain, scene.spectra
