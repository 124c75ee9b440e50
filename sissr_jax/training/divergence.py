"""Stops a run at its first non-finite value, names the cause, and replays that step."""

import math
import os
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from sissr_jax import losses
from sissr_jax.code_in_memory import MAIN, name_of
from sissr_jax.config import Config
from sissr_jax.devices import is_leader
from sissr_jax.errors import DivergenceError, InputError
from sissr_jax.files.atomic import DIVERGED
from sissr_jax.methods import assemble, trained_as
from sissr_jax.methods.network import require_fit
from sissr_jax.registry import names_code
from sissr_jax.runs.code_copies import how_to_trust, stored_text
from sissr_jax.runs.divergence import StepInputs, read_inputs, write_divergence
from sissr_jax.runs.run import Run
from sissr_jax.training.step import Predict, make_objective, predict_at_gain, predictor_of

Code = str | Callable[..., object] | None
_OPTIONS = {"backbone": "backbone", "method": "method", "loss": "train.loss"}


def require_finite(scores: Mapping[str, float], step: int, run: Run) -> None:
    """Stops a run whose validation scores are not finite."""
    for name, value in scores.items():
        if not math.isfinite(value):
            advice = "Check the network in inference mode, or lower train.learning_rate."
            _stop(run, step, f"{name} is {value}", advice)


def stop_at_step(
    run: Run, step: int, metrics: Mapping[str, float], predict: Predict, inputs: StepInputs
) -> NoReturn:
    """Stops a run whose loss or gradient is not finite, and keeps the inputs of that step."""
    loss = losses.for_training(run.config.train.loss, inputs.conditions)
    advice = (
        f"Its batch and weights are in {run.folder / DIVERGED}. To find the operation, run "
        f"`{_replay_command(run)}`."
    )
    _stop(run, step, _cause(metrics, predict, loss, inputs), advice, inputs)


def replay(
    run: str | os.PathLike[str],
    *,
    backbone: Code = None,
    method: Code = None,
    loss: Code = None,
    stored_code: bool = False,
) -> dict[str, float]:
    """Repeats the step at which a run diverged, one operation at a time, under JAX's NaN checker.

    The first operation that gives a NaN raises `FloatingPointError`, with a traceback through your
    code. That code may have been edited since, to test a fix. No data set is needed.

    Args:
        run: The run's folder.
        backbone: The run's custom backbone, as a class or `my_file.py:name`.
        method: Its custom method.
        loss: Its loss, if that has custom terms, or any other loss.
        stored_code: Whether to execute the run's own copy of any custom code that is not passed.

    Returns:
        The terms of the loss, if they and the gradient are finite.
    """
    opened = Run.open(Path(run).expanduser())
    if not (inputs := read_inputs(opened.folder)):
        raise InputError(f"No training step of {run} has diverged, so there is none to replay.")
    given = {"backbone": backbone, "method": method, "train.loss": loss}
    config = _with_code(opened, given, stored_code)
    camera, (variables, batch, key_data, conditions) = opened.camera, inputs
    built = assemble(config, np.size(camera.wavelengths), channels=camera.channels)
    key = jax.random.wrap_key_data(key_data)
    shapes = jax.eval_shape(built.init, key, batch.rgb[:1], camera)  # type: ignore[union-attr]
    require_fit(variables, shapes, run)

    predict = predictor_of(built, config.train)
    objective = make_objective(predict, losses.for_training(config.train.loss, conditions))
    variables, batch = jax.device_put((variables, batch))

    def step() -> tuple[dict[str, Array], PyTree]:
        with_gradient = jax.grad(objective, has_aux=True)
        gradient, (terms, _) = with_gradient(variables["params"], variables, batch, key)
        return terms, gradient

    # An infinity, and a NaN that is masked later, are often intended. So each checker is used only
    # if the result has its kind of value.
    terms, gradient = step()
    for result in (terms, gradient):
        values = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(result)])
        if not np.isfinite(values).all():
            with jax.debug_nans() if np.isnan(values).any() else jax.debug_infs():
                step()
            raise InputError(
                f"The weights or the batch in {opened.folder / DIVERGED} are not finite."
            )
    return {name: float(value) for name, value in terms.items()}


def _with_code(run: Run, given: Mapping[str, Code], stored_code: bool) -> Config:
    """Returns the config as it was trained, with the custom code that the caller allows."""
    config = run.config.changed({"method": trained_as(run.config.method)})
    names = {field: name_of(code) for field, code in given.items() if code}
    for field in given:
        if field in names or not names_code(name := config.flat()[field]):
            continue
        if not stored_code:
            raise InputError(
                f"{run.folder} uses {name!r}, and opening a run never runs code that it names. "
                f"{how_to_trust(run.folder, field, name)}"
            )
        names[field] = stored_text(run.folder, config, field)
    return config.changed(names)


def _stop(
    run: Run, step: int, cause: str, advice: str, inputs: StepInputs | None = None
) -> NoReturn:
    if is_leader():
        write_divergence(run.folder, step, cause, inputs)
    raise DivergenceError(f"Training diverged at step {step}, where {cause}. {advice}")


def _cause(
    metrics: Mapping[str, float], predict: Predict, loss: losses.Loss, inputs: StepInputs
) -> str:
    """Names the first of the output, a term, its gradient and the network's that is not finite."""
    variables, batch, key_data, _ = inputs

    @jax.jit
    def finiteness(variables: PyTree) -> tuple[Array, dict[str, Array]]:
        outputs, _ = predict_at_gain(predict, variables, batch, jax.random.wrap_key_data(key_data))
        gradients = {
            name: jax.grad(lambda x, name=name: loss(x, batch)[name])(outputs)
            for name in loss(outputs, batch)
        }
        return _is_finite(outputs), {name: _is_finite(x) for name, x in gradients.items()}

    has_output, has_gradient = jax.device_get(finiteness(variables))
    terms = {name: metrics[f"loss/{name}"] for name in has_gradient}
    broken = " and ".join(f"{name} is {x}" for name, x in terms.items() if not math.isfinite(x))
    if not has_output:
        return "the network's output is not finite" + (broken and f", so the loss term {broken}")
    if broken:
        return f"the loss term {broken}"
    if names := [name for name, is_finite in has_gradient.items() if not is_finite]:
        return f"the gradient of the loss term {' and '.join(names)} is not finite"
    return "the gradient inside the network is not finite"


def _is_finite(tree: PyTree) -> Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


def _replay_command(run: Run) -> str:
    fields = run.config.flat()
    code = {
        option: fields[field] for option, field in _OPTIONS.items() if names_code(fields[field])
    }
    if any(MAIN in name for name in code.values()):
        options = "".join(f", {option}={name!r}" for option, name in code.items())
        return f"sissr_jax.replay({str(run.folder)!r}{options})"
    words = (f"--{option}={name}" for option, name in code.items())
    return shlex.join(["sissr", "replay", str(run.folder), *words])
