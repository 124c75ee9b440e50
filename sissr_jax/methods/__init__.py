"""Ways to turn RGB into spectra. All end as `apply(variables, rgb)`."""

from collections.abc import Callable

from sissr_jax.methods.baseline import Baseline, Pixels
from sissr_jax.methods.consistency import consistent, match_rgb
from sissr_jax.methods.plus import WINDOW, Contextual, image_level, sissr_plus, sissr_plus_local
from sissr_jax.methods.regression import Linear, RootPolynomial
from sissr_jax.methods.sparse_coding import SparseCoding
from sissr_jax.methods.wrappers import Apply, sissr, ssr, ssr_n, ssr_n_input
from sissr_jax.physics.camera import Camera

__all__ = [
    "BASELINES",
    "REACH",
    "TRAINED_AS",
    "WRAPPERS",
    "Apply",
    "Baseline",
    "Contextual",
    "Linear",
    "Pixels",
    "RootPolynomial",
    "SparseCoding",
    "consistent",
    "image_level",
    "match_rgb",
    "sissr",
    "sissr_plus",
    "sissr_plus_local",
    "ssr",
    "ssr_n",
    "ssr_n_input",
]

WRAPPERS: dict[str, Callable[[Apply, Camera], Apply]] = {
    "ssr": ssr,
    "ssr_n": ssr_n,
    "ssr_n_input": ssr_n_input,
    "sissr": sissr,
    "sissr_plus": sissr_plus,
    "sissr_plus_local": sissr_plus_local,
}
TRAINED_AS = {"ssr_n": "ssr", "ssr_n_input": "ssr"}
"""The wrappers that have no training of their own, and whose weights they use."""

REACH = dict.fromkeys(WRAPPERS, 0) | {"sissr_plus": 1, "sissr_plus_local": WINDOW // 2}
"""At most how many pixels further a wrapper looks than its backbone."""

BASELINES = {"linear": Linear, "root_polynomial": RootPolynomial, "sparse_coding": SparseCoding}
