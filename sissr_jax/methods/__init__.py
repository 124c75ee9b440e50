"""Methods that reconstruct spectra from RGB.

Most are *wrappers*, such as `sissr`: functions that take a backbone's `apply(variables, rgb)` and a
camera, and return a new `apply`. `Method` is the common interface of wrapped networks, classical
methods and `Surface`.
"""

from sissr_jax.methods.any_camera import sissr_any
from sissr_jax.methods.assembly import CLASSICAL, STANDALONE, WRAPPERS, assemble, trained_as
from sissr_jax.methods.consistency import Consistent, consistent, match_rgb
from sissr_jax.methods.ensemble import SelfEnsemble
from sissr_jax.methods.method import Apply, Classical, Contextual, Method, Pixels, Variables
from sissr_jax.methods.network import Network, Wrapper, wrapper
from sissr_jax.methods.plus import sissr_plus, sissr_plus_even, sissr_plus_local
from sissr_jax.methods.scale_invariant import sissr, ssr, ssr_min_max, ssr_n, ssr_n_input
from sissr_jax.methods.surface import Surface

__all__ = [
    "CLASSICAL",
    "STANDALONE",
    "WRAPPERS",
    "Apply",
    "Classical",
    "Consistent",
    "Contextual",
    "Method",
    "Network",
    "Pixels",
    "SelfEnsemble",
    "Surface",
    "Variables",
    "Wrapper",
    "assemble",
    "consistent",
    "match_rgb",
    "sissr",
    "sissr_any",
    "sissr_plus",
    "sissr_plus_even",
    "sissr_plus_local",
    "ssr",
    "ssr_min_max",
    "ssr_n",
    "ssr_n_input",
    "trained_as",
    "wrapper",
]
