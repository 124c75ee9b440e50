"""Linear and root-polynomial regression, fitted for relative error (Lin and Finlayson, 2021)."""

import dataclasses
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Real

from sissr_jax.errors import InputError
from sissr_jax.measures import Conditions, mrae
from sissr_jax.methods.method import Classical, Pixels, Variables
from sissr_jax.physics.camera import Camera, project
from sissr_jax.physics.scale import polar

# Ridge strengths, relative to the largest singular value. Weaker ones give coefficients so large
# that float32 rounding would show in the spectra.
_RIDGES = np.logspace(-4.5, 0, 19, dtype=np.float32)

_DEFAULT_DEGREE = 6
_DEFAULT_MONOMIALS, _MOST_MONOMIALS = 250, 5000


def root_polynomial_features(
    rgb: Real[ArrayLike, "*pixels channels"], degree: int | None
) -> Float[Array, "*pixels terms"]:
    """Returns the k-th root of each monomial of degree k <= `degree`, without repeats.

    Every term is proportional to the gain. Negative channels count as zero. Without a degree, it
    is 6, or less if the channels would otherwise give more than 250 monomials.
    """
    exponents = _exponents(np.shape(rgb)[-1], degree)
    direction, length = polar(jnp.maximum(rgb, 0))
    dark = direction == 0
    terms = jnp.exp(project(jnp.log(jnp.where(dark, 1, direction)), exponents))
    return length * jnp.where(project(dark.astype(terms.dtype), exponents) > 0, 0, terms)


def _exponents(channels: int, degree: int | None) -> np.ndarray:
    """Returns the exponent of each channel in each term, with shape (channels, terms)."""
    if degree is None:
        degree = min(_DEFAULT_DEGREE, _highest_degree(channels, _DEFAULT_MONOMIALS))
    highest = _highest_degree(channels, _MOST_MONOMIALS)
    if not 1 <= degree <= highest:
        raise InputError(
            f"The degree must be from 1 to {highest} for a camera of this many channels "
            f"({channels}), not {degree}. Change options.degree."
        )
    powers = sorted(
        np.bincount(factors, minlength=channels).tolist()
        for order in range(1, degree + 1)
        for factors in itertools.combinations_with_replacement(range(channels), order)
    )
    return np.array([np.divide(p, sum(p)) for p in powers if math.gcd(*p) == 1]).T


def _highest_degree(channels: int, monomials: int) -> int:
    """Returns the highest degree that has at most this many monomials, but at least 1."""
    return next(d for d in itertools.count(1) if math.comb(channels + d + 1, channels) > monomials)


@dataclasses.dataclass(frozen=True)
class RootPolynomial(Classical):
    """A linear map from root-polynomial features. Degree 1 is plain linear regression."""

    degree: int | None = None

    def fit(
        self, key: PRNGKeyArray, train: Pixels, validation: Pixels, camera: Camera, floor: float
    ) -> dict[str, Array]:
        """Minimises each band's squared relative error. Validation selects the ridge strength."""
        features = root_polynomial_features(train.rgb, self.degree)
        held_out = root_polynomial_features(validation.rgb, self.degree)

        def fit_band(band: tuple[Array, Array]) -> Array:
            target, held_out_target = band
            is_valid = (target > 0) & (target >= floor)
            rows = features / jnp.where(is_valid, target, jnp.inf)[:, None]
            u, s, vt = jnp.linalg.svd(rows, full_matrices=False)
            damped = jnp.where(s > 0, s / (s**2 + (_RIDGES[:, None] * s[0]) ** 2), 0)
            candidates = project(damped * jnp.sum(u, axis=0), vt)
            errors = jax.vmap(lambda x: mrae.loss(held_out_target, x, Conditions(floor=floor)))(
                project(candidates, held_out.T)
            )
            return candidates[jnp.argmin(errors)]

        return {"matrix": jax.lax.map(fit_band, (train.spectra.T, validation.spectra.T)).T}

    def apply(self, variables: Variables, rgb: ArrayLike) -> Float[Array, "*pixels bands"]:
        return project(root_polynomial_features(rgb, self.degree), variables["matrix"])


@dataclasses.dataclass(frozen=True)
class Linear(RootPolynomial):
    """A linear map from the channels."""

    degree: int | None = 1
