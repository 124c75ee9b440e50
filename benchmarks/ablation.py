"""Takes `sissr_plus_even` apart, and gives `ssr` the parts that have nothing to do with invariance.

From the repository's root:

    sissr sweep --config benchmarks/ablation.py --workdir runs/ablation --config.data.source=CAVE
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array
from sissr_jax.experiments.cave import get_config as get_config

from sissr_jax import Camera
from sissr_jax.methods import Apply, Contextual
from sissr_jax.methods import plus_even as plus


def variant(
    encode: Callable[[Array], Array] = plus.encode,
    rough: Callable[[Array, Camera], Array] = plus.rough_spectra,
    *,
    invariant: bool = True,
) -> Callable[[Apply, Camera], Apply]:
    """Returns `sissr_plus_even` with parts replaced. If not `invariant`, the level is always 1."""

    def method(backbone: Apply, camera: Camera) -> Apply:
        def apply(variables: Any, rgb: Array, level: Array | float = 1.0) -> Array:
            relative = plus.balanced(rgb, camera) / level
            factors = plus.positive(backbone(variables, encode(relative)))
            return factors * rough(relative, camera) * level

        return Contextual(apply, lambda rgb: plus.image_level(rgb, camera)) if invariant else apply

    return method


def _chromaticity(relative: Array) -> Array:
    encoded = plus.encode(relative)
    return encoded - jnp.mean(encoded, axis=-1, keepdims=True)


def _flat_spectra(relative: Array, camera: Camera) -> Array:
    return jnp.mean(plus.rough_spectra(relative, camera), axis=-1, keepdims=True)


no_logarithm = variant(encode=lambda x: x)
no_brightness = variant(encode=_chromaticity)
flat_skip = variant(rough=_flat_spectra)
no_skip = variant(rough=lambda x, camera: jnp.ones(()))
ssr_skip = variant(encode=lambda x: x, invariant=False)
ssr_all = variant(invariant=False)


def get_grid() -> list[dict[str, Any]]:
    own = ("no_logarithm", "no_brightness", "flat_skip", "no_skip", "ssr_skip", "ssr_all")
    methods = [
        "sissr_plus_even",
        "sissr_plus_local",
        "ssr",
        *(f"benchmarks/ablation.py:{m}" for m in own),
    ]
    return [{"backbone": "hscnn_r", "scenario": "real", "method": method} for method in methods]
