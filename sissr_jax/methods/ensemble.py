"""Self-ensembling: test-time augmentation with flips and rotations."""

import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
from jaxtyping import Array

from sissr_jax.losses import Prediction
from sissr_jax.methods.method import RGB, Key, Level, MethodWrapper, Variables
from sissr_jax.physics.camera import Camera


@dataclasses.dataclass(frozen=True)
class SelfEnsemble(MethodWrapper):
    """Averages a method over the eight flips and rotations of an image.

    It takes eight times as long. An invariant method stays invariant.
    """

    def predict(
        self, variables: Variables, rgb: RGB, camera: Camera, level: Level = None, key: Key = None
    ) -> tuple[Prediction, Variables]:
        if self.reach == 0:  # A per-pixel method would give eight equal results.
            return self.inner.predict(variables, rgb, camera, level, key)

        def over_flips(image: Array) -> Prediction:
            def predict(flips: Array) -> Prediction:
                found, _ = self.inner.predict(variables, _flip(flips, image), camera, level, key)
                return jax.tree.map(functools.partial(_flip, flips), found)

            flips = jnp.array(list(itertools.product((False, True), repeat=2)))
            return jax.tree.map(lambda x: x.mean(axis=0), jax.lax.map(predict, flips))

        image = jnp.asarray(rgb)
        upright, transposed = over_flips(image), over_flips(image.swapaxes(-3, -2))
        return jax.tree.map(
            lambda a, b: (a + b.swapaxes(-3, -2)) / 2, upright, transposed
        ), variables


def _flip(flips: Array, x: Array) -> Array:
    x = jnp.where(flips[0], jnp.flip(x, -3), x)
    return jnp.where(flips[1], jnp.flip(x, -2), x)
