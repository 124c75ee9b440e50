"""Losses by name: any measure, a weighted sum such as `mrae+0.1*sam`, or `my_file.py:my_loss`."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sissr_jax.errors import InputError, unknown
from sissr_jax.measures import BUILT_IN
from sissr_jax.measures.base import DEFAULT, Conditions, Input, Measure
from sissr_jax.measures.mean_error import derivative, l1, shape_derivative
from sissr_jax.physics.camera import Camera
from sissr_jax.registry import lookup, split_call


class Prediction(NamedTuple):
    """Estimated spectra, with a lower and an upper bound if the method predicts intervals."""

    spectra: Array
    low: Array | None = None
    high: Array | None = None


class Batch(NamedTuple):
    """Training patches, with the `gain` to apply to each and the `level` of its full image.

    If each patch has its own camera, the response has shape (patches, bands, channels).
    """

    rgb: Array
    spectra: Array
    camera: Camera
    gain: Array | float = 1.0
    level: Array | None = None


Loss = Callable[[Prediction | list[Prediction], Batch], dict[str, Array]]
"""Returns named scalar terms, which the training step adds up."""


def interval(reference: Array, estimate: Array, low: Array | None, high: Array | None) -> Array:
    """Returns the pinball loss of the 5% and 95% bounds in log space, in percent like MRAE."""
    if low is None or high is None:
        raise InputError("The loss 'interval' needs a method with intervals, such as surface.")

    def pinball(bound: Array, quantile: float) -> Array:
        miss = jnp.log(reference / jnp.maximum(bound, 0.01 * reference))
        return jnp.maximum(quantile * miss, (quantile - 1) * miss)

    return 100 * (pinball(low, 0.05) + pinball(high, 0.95))


LOSSES = BUILT_IN | {
    "sid": BUILT_IN["msid"],
    "l1": l1,
    "derivative": derivative,
    "shape_derivative": shape_derivative,
}

_CONTEXT = ("rgb", "camera", "low", "high")
_WEIGHT = r"\s*(?:(?P<weight>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\*\s*)?"
_END = r"(?:\s*\(.*?\))?)\s*(?:\+(?=\s*\S)|$)"
_NAMED_TERM = re.compile(rf"{_WEIGHT}(?P<call>(?P<name>[A-Za-z_]\w*){_END}")
_FILE_TERM = re.compile(rf"{_WEIGHT}(?P<call>(?P<file>[^*]+?\.py):\w+{_END}")


def get(spec: str, conditions: Conditions = DEFAULT) -> Callable[..., Array]:
    """Returns the scalar `loss(reference, estimate)` for a spec such as `"mrae+0.1*sam"`.

    Each term is in the units of its measure. A custom function takes the same two arguments, plus
    any that the spec sets, as in `my.py:back(power=2)`. If it has a parameter `rgb` or `camera`,
    pass that to the loss by keyword. If it returns an array, the mean is used. Where the reference
    is NaN, it receives ones in both the reference and the estimate.
    """
    terms = _terms(spec, conditions)

    def loss(reference: Input, estimate: Input, **context: object) -> Float[Array, ""]:
        values = (term(reference, estimate, **context) for term in terms.values())
        return functools.reduce(jnp.add, values)

    return loss


def for_training(spec: str, conditions: Conditions = DEFAULT) -> Loss:
    """Returns the loss for the training step, which gives each weighted term under its name.

    For a list of predictions, the terms of the later ones are named like `mrae/output_1`.
    """
    terms = _terms(spec, conditions)

    def loss(predictions: Prediction | list[Prediction], batch: Batch) -> dict[str, Array]:
        values = {}
        for index, one in enumerate(
            predictions if isinstance(predictions, list) else [predictions]
        ):
            context = {"rgb": batch.rgb, "camera": batch.camera, "low": one.low, "high": one.high}
            suffix = f"/output_{index}" if index else ""
            for name, term in terms.items():
                values[name + suffix] = term(batch.spectra, one.spectra, **context)
        return values

    return loss


def split_terms(spec: str) -> list[tuple[float, str]]:
    """Returns each term's weight and text. A plus sign may also be part of a file's path."""
    terms, place = list[tuple[float, str]](), 0
    while place < len(spec) or not terms:
        match = _term_at(spec, place)
        if not match:
            raise InputError(f"Cannot read the loss {spec!r}. Write it like 'mrae+0.1*sam'.")
        terms.append((float(match["weight"] or 1), match["call"]))
        place = match.end()
    return terms


def _term_at(spec: str, place: int) -> re.Match[str] | None:
    """Matches one term. In `a+b/my.py:f`, `a+b` is a folder only if no loss is named `a`."""
    named, in_file = _NAMED_TERM.match(spec, place), _FILE_TERM.match(spec, place)
    if named and named["name"] in LOSSES:
        return named
    if in_file and Path(in_file["file"]).expanduser().is_file():
        return in_file
    return named or in_file


def _terms(spec: str, conditions: Conditions) -> dict[str, Callable[..., Array]]:
    terms: dict[str, Callable[..., Array]] = {}
    for number, (weight, call) in enumerate(split_terms(spec), start=1):
        name, arguments = split_call(call)
        found = lookup("loss", name, LOSSES | {"interval": interval})
        label = name.rpartition(":")[2]
        if isinstance(found, Measure):
            term = _of_measure(found, conditions, arguments)
        else:
            term = _of_function(found, label, arguments)
        terms[f"{label}_{number}" if label in terms else label] = _weighted(term, weight)
    return terms


def _weighted(term: Callable[..., Array], weight: float) -> Callable[..., Array]:
    return lambda *cubes, **context: weight * jnp.mean(term(*cubes, **context))


def _of_measure(
    measure: Measure, conditions: Conditions, arguments: dict[str, object]
) -> Callable[..., Array]:
    for name in arguments:
        if name not in ("floor", "peak"):
            raise unknown(f"argument of {measure.label}", name, ("floor", "peak"))
    adjusted = conditions._replace(**arguments)  # type: ignore[arg-type]

    def term(reference: Input, estimate: Input, camera: Camera | None = None, **_: object) -> Array:
        response = adjusted.response if camera is None else camera.response
        return measure.loss(reference, estimate, adjusted._replace(response=response))

    if "camera" in measure.needs:
        return _for_each_camera(term)
    return lambda reference, estimate, **_: term(reference, estimate)


def _of_function(
    function: Callable[..., Array], label: str, arguments: dict[str, object]
) -> Callable[..., Array]:
    signature = inspect.signature(function)
    wanted = [name for name in list(signature.parameters)[2:] if name in _CONTEXT]
    try:
        signature.bind("reference", "estimate", **dict.fromkeys(wanted), **arguments)
    except TypeError as error:
        raise InputError(
            f"The loss {label}{signature} cannot be called: {error}. It receives the reference, "
            "the estimate, `rgb` and `camera` if it has them, and arguments set as in "
            f"{label}(a=1)."
        ) from None

    def term(reference: Input, estimate: Input, **context: object) -> Array:
        for name in wanted:
            if name not in context and signature.parameters[name].default is signature.empty:
                raise InputError(f"The loss {label} needs `{name}`. Pass it by keyword.")
        known = jnp.isfinite(reference)
        cubes = jnp.where(known, reference, 1), jnp.where(known, estimate, 1)
        given = {name: value for name, value in context.items() if name in wanted}
        value = function(*cubes, **given, **arguments)
        if value is None or isinstance(value, tuple | list | dict):
            raise InputError(
                f"The loss {label} returns a {type(value).__name__}. Return one number or array; "
                "to log several terms, write a function for each and add them in the config."
            )
        return value

    return _for_each_camera(term) if "camera" in wanted else term


def _for_each_camera(term: Callable[..., Array]) -> Callable[..., Array]:
    """Where each patch has its own camera, applies a term to each as a batch of one."""

    def mapped(reference: Input, estimate: Input, **context: Any) -> Array:
        camera = context.get("camera")
        if camera is None or (jnp.ndim(reference), jnp.ndim(camera.response)) != (4, 3):
            return term(reference, estimate, **context)

        def of_patch(response: Array, cubes: tuple, arrays: dict) -> Array:
            return term(*cubes, **arrays | {"camera": camera._replace(response=response)})

        inputs = (reference, estimate), context | {"camera": None}
        return jax.vmap(of_patch)(camera.response, *jax.tree.map(lambda x: x[:, None], inputs))

    return mapped
