"""The consistency projection, after which each spectrum projects back to its pixel."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from sissr_jax.losses import Prediction
from sissr_jax.methods.least_change import freedom_of, linear_match, nonnegative_match
from sissr_jax.methods.method import (
    RGB,
    Apply,
    Contextual,
    Key,
    Level,
    MethodWrapper,
    Values,
    Variables,
)
from sissr_jax.methods.scale_invariant import Signals, Spectra
from sissr_jax.physics.camera import Camera, as_float, project, require_channels
from sissr_jax.physics.scale import polar

Response = Real[ArrayLike, "bands channels"]

MATCH_TOLERANCE = 1e-4
"""The largest residual, relative to the norm of the RGB, at which a spectrum matches its pixel."""

_GROUPS = 32
_PEAK = 8.0
_IMPOSSIBLE = 0.02  # The residual above which a colour counts as outside the camera's gamut.


def consistent(apply: Apply, camera: Camera) -> Apply:
    """Appends the consistency projection `match_rgb` to `apply`. It preserves invariance."""
    if isinstance(apply, Contextual):
        return dataclasses.replace(apply, apply=consistent(apply.apply, camera))

    def matched(variables: Variables, rgb: Signals, *context: Level) -> Spectra:
        return match_rgb(apply(variables, rgb, *context), rgb, camera.response)

    return matched


@dataclasses.dataclass(frozen=True)
class Consistent(MethodWrapper):
    """A `Method` followed by the consistency projection `match_rgb`."""

    def predict(
        self, variables: Variables, rgb: RGB, camera: Camera, level: Level = None, key: Key = None
    ) -> tuple[Prediction, Variables]:
        prediction, variables = self.inner.predict(variables, rgb, camera, level, key)
        matched = match_rgb(prediction.spectra, rgb, camera.response)
        if prediction.low is None or prediction.high is None:
            return Prediction(matched), variables
        low, high = jnp.minimum(prediction.low, matched), jnp.maximum(prediction.high, matched)
        return Prediction(matched, low, high), variables


def match_rgb(
    spectra: Real[ArrayLike, "*pixels bands"], rgb: Signals, response: Response
) -> Spectra:
    """Applies the smallest relative change to each spectrum that makes it project to `rgb`.

    The result is non-negative. A spectrum is kept if its colour is outside the camera's gamut, or
    could only be matched by a narrow spike in a barely visible band. The correction fades out
    towards such colours, so the result is a continuous function of the inputs.
    """
    channels = jnp.shape(response)[-1]
    require_channels(rgb, channels)
    unit = jnp.sum(jnp.abs(as_float(response))) / channels
    response, (target, length) = as_float(response) / unit, polar(rgb)
    start = jnp.maximum(as_float(spectra), 0) * (unit / jnp.where(length == 0, 1, length))
    start, target = (x.reshape(-1, x.shape[-1]) for x in (start, target))

    # The closed form solves every pixel whose spectrum stays within its bounds.
    matched = jnp.asarray(linear_match(start, freedom_of(start), target, response))
    within = (matched >= 0) & (matched <= _ceiling(start, target, response))
    unsettled = ~within.all(axis=-1) & (length.ravel() > 0)

    # The others are gathered and solved iteratively in groups. Empty groups are skipped.
    size = -(-len(start) // _GROUPS)
    (places,) = jnp.nonzero(unsettled, size=size * _GROUPS, fill_value=len(start))

    def settle(matched: Array, group: Array) -> tuple[Array, None]:
        def search(matched: Array) -> Array:
            rows = jnp.where(group < len(start), group, group[0])
            return matched.at[group].set(_search(start[rows], target[rows], response), mode="drop")

        return jax.lax.cond(group[0] < len(start), search, lambda x: x, matched), None

    matched, _ = jax.lax.scan(settle, matched, places.reshape(_GROUPS, size))
    return matched.reshape(jnp.shape(spectra)) * (length / unit)


def largest_plausible(rgb: Values, response: Values) -> Values:
    """Returns the highest plausible peak of a spectrum for each colour, with shape (..., 1).

    It is a multiple of the flat spectrum that is as bright as the strongest channel.
    """
    xp = rgb.__array_namespace__()
    levels = xp.abs(rgb) / xp.abs(response).sum(axis=0)
    return _PEAK * functools.reduce(xp.maximum, xp.split(levels, levels.shape[-1], axis=-1))


def residual(
    spectra: Real[ArrayLike, "*pixels bands"], rgb: Signals, response: Response
) -> Float[Array, "*pixels"]:
    """Returns the back-projection error relative to the norm of the RGB, or 0 for black."""
    length = polar(rgb)[1][..., 0]
    miss = polar(project(spectra, response) - as_float(rgb))[1][..., 0]
    return jnp.where(length == 0, 0, miss / jnp.where(length == 0, 1, length))


def unmatched(
    spectra: Real[ArrayLike, "*pixels bands"], rgb: Signals, response: Response
) -> Bool[Array, "*pixels"]:
    """Returns a mask of the spectra that do not project back to their pixel."""
    return residual(spectra, rgb, response) > MATCH_TOLERANCE


def _search(start: Array, target: Array, response: Array) -> Array:
    """Returns the non-negative match, faded back to `start` where it misses or is implausible."""
    # Bands near zero get more freedom the further the linear solution has left its bounds.
    # Otherwise, the few bands that a poor estimate has would grow into spikes.
    ceiling, freedom = _ceiling(start, target, response), freedom_of(start)
    linear = linear_match(start, freedom, target, response)
    _, violation = polar(linear - jnp.clip(linear, 0, ceiling))
    freedom = jnp.maximum(freedom, jnp.minimum(2 * violation, 0.3))

    matched = nonnegative_match(start, freedom, target, response)
    _, miss = polar(target - project(matched, response))
    _, excess = polar(jnp.maximum(matched / ceiling - 1.5, 0))
    fade = jnp.clip(jnp.maximum((miss - MATCH_TOLERANCE) / _IMPOSSIBLE, excess), 0, 1)
    return (1 - fade) * matched + fade * start


def _ceiling(start: Array, target: Array, response: Array) -> Array:
    """Returns the upper bound of a match. It is never below the method's own estimate."""
    return jnp.maximum(largest_plausible(target, response), start)
