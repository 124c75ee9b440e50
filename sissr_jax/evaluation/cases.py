"""Scores a method on images that break what it was trained to expect."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from sissr_jax import measures
from sissr_jax.data.sets import SceneArrays
from sissr_jax.evaluation.scoring import EvalSetup, Evaluate, over_scenes
from sissr_jax.measures import PAPER_MEASURES
from sissr_jax.methods import Apply, Variables
from sissr_jax.physics.camera import project
from sissr_jax.physics.scenarios import simulate

STRESSES = {
    "none": "The scenario as it is.",
    "ramp": "The gain falls from 1 at the left to 0.1 at the right.",
    "shadow": "The gain is 0.1 on one side of the diagonal, with a hard edge.",
    "clipped": "Four times the exposure, clipped at the white level.",
    "noisier": "The real sensor, with a tenth of the electrons.",
    "metamers": "Each spectrum keeps only what the camera can see, clipped at zero.",
    "lamp": "A corner is 8 times as bright as white. The scene is scored away from it.",
}


def stresses(setup: EvalSetup) -> list[str]:
    """Returns those that can be made. A measured image can only be multiplied."""
    return list(STRESSES)[: 3 if setup.is_measured else None]


def stress_evaluator(
    apply: Apply, setup: EvalSetup, names: Sequence[str] = PAPER_MEASURES
) -> Evaluate:
    """Returns `evaluate(variables, scenes)`, which gives each measure as (scenes, stresses).

    An estimate is divided by the gain or exposure again before it is scored.
    """

    def score(variables: Variables, key: PRNGKeyArray, scene: SceneArrays) -> dict[str, Array]:
        def one(case: tuple[Array, Array, Array]) -> dict[str, Array]:
            rgb, gain, reference = case
            estimate = apply(variables, rgb) / gain
            return measures.score(reference, estimate, setup.measures(names), setup.conditions)

        cases = [stressed(name, key, scene, setup) for name in stresses(setup)]
        return jax.lax.map(one, tuple(map(jnp.stack, zip(*cases, strict=True))))

    return over_scenes(score, setup, names)


def stressed(
    name: str, key: PRNGKeyArray, scene: SceneArrays, setup: EvalSetup
) -> tuple[ArrayLike, ...]:
    """Returns the image, the gain at each of its pixels, and the reference."""
    cube, (camera, sensor) = scene.spectra, (setup.camera, setup.scenario)
    y, x = np.meshgrid(*(np.linspace(0, 1, n, dtype="f4") for n in cube.shape[:2]), indexing="ij")
    gain = {"ramp": 0.1**x, "shadow": np.where(x > y, 0.1, 1)}.get(name, np.ones_like(x))
    gain = gain[..., None].astype("f4")
    if name == "clipped":
        return jnp.minimum(simulate(key, 4 * cube, camera, sensor), 1), 4 * gain, cube
    if name == "noisier":
        sensor = dataclasses.replace(sensor, name="real", electrons=sensor.electrons / 10)
        return simulate(key, cube, camera, sensor), gain, cube
    if name == "lamp":
        side = int(np.clip(min(cube.shape[:2]) // 8, 1, 32))
        lit = setup.image(key, scene).at[:side, :side].set(8 * np.sum(camera.response, axis=0))
        near = side + side // 2
        return lit, gain, jnp.asarray(cube).at[:near, :near].set(jnp.nan)
    if name == "metamers":
        visible = project(project(cube, camera.response), np.linalg.pinv(camera.response))
        scene = SceneArrays(jnp.maximum(visible, 0))  # type: ignore[arg-type]
    return gain * setup.image(key, scene), gain, scene.spectra
