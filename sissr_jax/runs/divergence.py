"""The file in which a diverged run keeps the cause, and the inputs of the step that failed."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, PyTree

from sissr_jax.files.atomic import DIVERGED, replacing
from sissr_jax.files.damage import reading
from sissr_jax.losses import Batch
from sissr_jax.measures import Conditions
from sissr_jax.physics.camera import Camera


class StepInputs(NamedTuple):
    """Everything that the loss of one step depends on. `key` is the data of a PRNG key."""

    variables: PyTree
    batch: Batch
    key: Array
    conditions: Conditions


def write_divergence(folder: Path, step: int, cause: str, inputs: StepInputs | None) -> None:
    """Records why a run stopped. A failed validation has no `inputs`."""
    tree = _as_dicts(inputs) if inputs else {}
    arrays = {name: x for name, x in flatten_dict(tree, sep="/").items() if x is not None}
    with replacing(folder / DIVERGED) as partial:
        np.savez(partial, step=step, cause=cause, **arrays)


def describe_divergence(folder: Path) -> str:
    """Returns the step and the cause, or an empty string if the run has not diverged."""
    if not (folder / DIVERGED).exists():
        return ""
    with reading(folder / DIVERGED), np.load(folder / DIVERGED) as file:
        return f"diverged at step {file['step']}, where {file['cause']}"


def read_inputs(folder: Path) -> StepInputs | None:
    """Returns the inputs of the step at which a run diverged, if it kept them."""
    if not (folder / DIVERGED).exists():
        return None
    with reading(folder / DIVERGED), np.load(folder / DIVERGED) as file:
        tree = unflatten_dict(dict(file), sep="/")
    if "batch" not in tree:
        return None
    batch = Batch(**tree["batch"] | {"camera": Camera(**tree["batch"]["camera"])})
    return StepInputs(tree["variables"], batch, tree["key"], Conditions(**tree["conditions"]))


def _as_dicts(value: PyTree) -> PyTree:
    if not hasattr(value, "_asdict"):
        return value
    return {name: _as_dicts(part) for name, part in value._asdict().items()}
