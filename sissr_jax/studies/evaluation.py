"""Scores a method on a sequence of scenes, one scene in memory at a time."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from sissr_jax.measures import USUAL, Conditions
from sissr_jax.methods import Apply
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.scenarios import MEASURED, Scenario, simulate
from sissr_jax.studies.sweeps import exposure_sweep, gain_sweep

Scores = dict[str, np.ndarray]


class Scene(NamedTuple):
    """A cube, and the linear RGB that a real camera took of it, if the data set has that."""

    spectra: np.ndarray
    rgb: np.ndarray | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Protocol:
    """How images are made and scored.

    Attributes:
        camera: The simulated camera.
        scenario: Its sensor.
        conditions: What the measures need.
        noise_seed: Fixes the noise, so that all methods see the same images.
        pixels_at_once: Gains are run together up to this many pixels in all.
    """

    camera: Camera
    scenario: Scenario
    conditions: Conditions
    noise_seed: int = 0
    pixels_at_once: int = 2**19

    def key(self, scene: int) -> PRNGKeyArray:
        """Returns the noise key of the scene at this position of its split."""
        return jax.random.fold_in(jax.random.key(self.noise_seed), scene)

    def image(self, key: PRNGKeyArray, scene: Scene) -> Array:
        """Returns the RGB of a scene: simulated with this key, or as it was measured."""
        if self.scenario.name == MEASURED:
            return jnp.asarray(scene.rgb)
        return self._simulate(key, scene.spectra)

    @functools.cached_property
    def _simulate(self) -> Callable[..., Array]:
        return jax.jit(functools.partial(simulate, camera=self.camera, scenario=self.scenario))


def evaluator(
    apply: Apply,
    protocol: Protocol,
    gains: Sequence[float] = (1.0,),
    *,
    names: Sequence[str] = USUAL,
    exposure: bool = False,
) -> Callable[[Any, Iterable[Scene]], Scores]:
    """Returns `evaluate(variables, scenes)`, which gives each measure with shape (scenes, gains).

    With `exposure`, the gains scale the light before the sensor instead of the finished image.
    """

    def options(spectra: Array) -> dict[str, Any]:
        chunk = max(protocol.pixels_at_once // spectra[..., 0].size, 1)
        return {"names": names, "conditions": protocol.conditions, "chunk": chunk}

    @jax.jit
    def over_gain(variables: Any, rgb: Array, spectra: Array) -> dict[str, Array]:
        return gain_sweep(apply, variables, rgb, spectra, gains, **options(spectra))

    @jax.jit
    def over_exposure(variables: Any, key: PRNGKeyArray, spectra: Array) -> dict[str, Array]:
        sensor = protocol.camera, protocol.scenario
        return exposure_sweep(key, apply, variables, spectra, *sensor, gains, **options(spectra))

    def score(variables: Any, key: PRNGKeyArray, scene: Scene) -> dict[str, Array]:
        if exposure:
            return over_exposure(variables, key, scene.spectra)
        return over_gain(variables, protocol.image(key, scene), scene.spectra)

    def evaluate(variables: Any, scenes: Iterable[Scene]) -> Scores:
        rows = [jax.device_get(score(variables, protocol.key(i), x)) for i, x in enumerate(scenes)]
        return {name: np.stack([row[name] for row in rows]).astype(float) for name in names}

    return evaluate
