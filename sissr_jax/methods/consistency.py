"""A last step for any method, after which each spectrum projects back to its pixel."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, Real

from sissr_jax.losses import Prediction
from sissr_jax.methods.method import Apply, Around, Contextual, Values, Variables
from sissr_jax.methods.wrappers import Signals, Spectra
from sissr_jax.physics.camera import Camera, as_float, project
from sissr_jax.physics.scale import polar

MATCH_TOLERANCE = 1e-4
"""A spectrum matches its pixel if it misses by no more than this share of the pixel's length."""

_CLOSE = (MATCH_TOLERANCE / 10) ** 2
_ROUNDS = 32
_GROUPS = 32


def consistent(apply: Apply, camera: Camera) -> Apply:
    """Returns the method followed by `match_rgb`. An invariant method stays invariant."""
    if isinstance(apply, Contextual):
        return dataclasses.replace(apply, apply=consistent(apply.apply, camera))

    def matched(variables: Variables, rgb: Signals, *context: ArrayLike | None) -> Spectra:
        return match_rgb(apply(variables, rgb, *context), rgb, camera.response)

    return matched


@dataclasses.dataclass(frozen=True)
class Consistent(Around):
    """What `consistent` does, for a `Method`."""

    def predict(
        self,
        variables: Variables,
        rgb: ArrayLike,
        camera: Camera,
        level: ArrayLike | None = None,
        key: PRNGKeyArray | None = None,
    ) -> tuple[Prediction, Variables]:
        prediction, variables = self.inner.predict(variables, rgb, camera, level, key)
        matched = match_rgb(prediction.spectra, rgb, camera.response)
        if prediction.low is None or prediction.high is None:
            return Prediction(matched), variables
        low, high = jnp.minimum(prediction.low, matched), jnp.maximum(prediction.high, matched)
        return Prediction(matched, low, high), variables

    def tabulate(
        self, variables: Variables, colours: np.ndarray, camera: Camera
    ) -> list[np.ndarray] | None:
        return self.inner.tabulate(variables, colours, camera)


def match_rgb(
    spectra: Real[ArrayLike, "*pixels bands"], rgb: Signals, response: Real[ArrayLike, "bands 3"]
) -> Spectra:
    """Changes each spectrum as little as it can, relatively, so that it projects to `rgb`.

    No value becomes negative. Where noise has made a colour that no light has, the spectrum stays
    as it is: the nearest possible colour would need a spike in a band that is hardly seen.
    """
    unit = jnp.sum(jnp.abs(as_float(response))) / 3
    response, (target, length) = as_float(response) / unit, polar(rgb)
    start = jnp.maximum(as_float(spectra), 0) * (unit / jnp.where(length == 0, 1, length))
    start, target = (x.reshape(-1, x.shape[-1]) for x in (start, target))

    # One linear step settles every pixel in which no band reaches zero.
    matched = jnp.maximum(linear_step(start, target, response), 0)
    unsettled = (_squared(target - project(matched, response)) > _CLOSE) & (length.ravel() > 0)

    # The others are gathered and searched a group at a time, so few of them cost little.
    size = -(-len(start) // _GROUPS)
    (places,) = jnp.nonzero(unsettled, size=size * _GROUPS, fill_value=len(start))

    def settle(matched: Array, group: Array) -> tuple[Array, None]:
        def search(matched: Array) -> Array:
            own = jnp.where(group < len(start), group, group[0])
            return matched.at[group].set(_search(start[own], target[own], response), mode="drop")

        return jax.lax.cond(group[0] < len(start), search, lambda x: x, matched), None

    matched, _ = jax.lax.scan(settle, matched, places.reshape(_GROUPS, size))
    return matched.reshape(jnp.shape(spectra)) * (length / unit)


def linear_step(start: Values, target: Values, response: Values) -> Values:
    """The least relative change that gives spectra near 1 their colours. It may go below zero.

    Numpy arrays stay in numpy.
    """
    freedom = _freedom(start)
    with jax.default_matmul_precision("highest"):
        step = _solve(freedom @ _products(response), 0.0, target - start @ response)
        return start + freedom * (step @ response.T)


def residual(
    spectra: Real[ArrayLike, "*pixels bands"], rgb: Signals, response: Real[ArrayLike, "bands 3"]
) -> Float[Array, "*pixels"]:
    """Returns how far each projection misses its pixel, as a share of the pixel's length.

    It is 0 for a black pixel.
    """
    length, miss = (
        polar(rgb)[1][..., 0],
        polar(project(spectra, response) - as_float(rgb))[1][..., 0],
    )
    return jnp.where(length == 0, 0, miss / jnp.where(length == 0, 1, length))


def unmatched(
    spectra: Real[ArrayLike, "*pixels bands"], rgb: Signals, response: Real[ArrayLike, "bands 3"]
) -> Bool[Array, "*pixels"]:
    """Tells which spectra do not project back to their pixel."""
    return residual(spectra, rgb, response) > MATCH_TOLERANCE


class _Search(NamedTuple):
    """The state of each pixel: where it stands, where it goes next, and the best place so far."""

    multipliers: Array
    objective: Array
    step: Array
    share: Array
    best: Array
    least: Array


def _search(start: Array, target: Array, response: Array) -> Array:
    """Newton's method on the dual problem, with backtracking. Where it fails, `start` stays."""
    freedom, products = _freedom(start), _products(response)
    # Keeps a step finite when fewer than three bands are left.
    damping = 1e-5 * project(freedom, jnp.sum(response**2, axis=-1, keepdims=True))[:, 0]

    def at(multipliers: Array) -> Array:
        return jnp.maximum(start + freedom * project(multipliers, response.T), 0)

    def improve(old: _Search) -> _Search:
        trial = old.multipliers + old.share[:, None] * old.step
        spectra = at(trial)
        miss = target - project(spectra, response)
        step = _solve(project(jnp.where(spectra > 0, freedom, 0), products), damping, miss)
        objective = jnp.sum(trial * target, axis=-1) - jnp.sum(spectra**2 / freedom, axis=-1) / 2
        record = (_squared(miss) < old.least) & (old.least > _CLOSE)
        moves = record | (objective > old.objective)
        return _Search(
            jnp.where(moves[:, None], trial, old.multipliers),
            jnp.where(moves, objective, old.objective),
            jnp.where(moves[:, None], step, old.step),
            jnp.where(moves, jnp.minimum(2 * old.share, 1), old.share / 4),
            jnp.where(record[:, None], trial, old.best),
            jnp.where(record, _squared(miss), old.least),
        )

    def unless_done(search: _Search, _: None) -> tuple[_Search, None]:
        return jax.lax.cond(jnp.any(search.least > _CLOSE), improve, lambda x: x, search), None

    zeros, ones = jnp.zeros_like(target), jnp.ones_like(damping)
    search = _Search(zeros, -jnp.inf * ones, zeros, ones, zeros, jnp.inf * ones)
    search, _ = jax.lax.scan(unless_done, search, length=_ROUNDS)
    return at(jnp.where(search.least[:, None] <= MATCH_TOLERANCE**2 / 4, search.best, 0))


def _freedom(start: Values) -> Values:
    """How readily each band changes: in proportion to its value, and a little at zero."""
    return start + 1e-3


def _products(response: Values) -> Values:
    """The upper triangle of each band's outer product."""
    rows, columns = np.triu_indices(3)
    return response[:, rows] * response[:, columns]


def _squared(x: Array) -> Array:
    return x[:, 0] ** 2 + x[:, 1] ** 2 + x[:, 2] ** 2


def _solve(upper: Values, damping: Array | float, vector: Values) -> Values:
    """Solves a damped, symmetric 3x3 system in each row by elimination, which XLA can fuse."""
    xp = upper.__array_namespace__()
    barrier = (lambda x: x) if xp is np else jax.lax.optimization_barrier
    (a, b, c, d, e, f), (u, v, w) = barrier((upper.T, vector.T))
    a, d, f = a + damping, d + damping, f + damping
    d, e, v = xp.maximum(d - b / a * b, 1e-7 * d), e - b / a * c, v - b / a * u
    z = (w - c / a * u - e / d * v) / xp.maximum(f - c / a * c - e / d * e, 1e-7 * f)
    y = (v - e * z) / d
    return barrier(xp.stack([(u - b * y - c * z) / a, y, z])).T
