"""Binds a folder to a training, or checks that the run in it is that training."""

import dataclasses
import logging
import shutil

import numpy as np

from sissr_jax import losses
from sissr_jax.config import Config
from sissr_jax.errors import InputError
from sissr_jax.files.runs import RECORD, Run
from sissr_jax.registry import names_code, split_call
from sissr_jax.user_code import code_digest

logger = logging.getLogger(__name__)

# The cubes are compared by content, and a micro-batch changes only the rounding.
_MAY_CHANGE = {"data.source", "data.download", "train.micro_batch"}


def code_digests(config: Config) -> dict[str, str]:
    """Returns the digest of the user's code behind each field that names some."""
    fields = config.flat()
    calls = {
        key: [fields[key]] for key in ("backbone", "method", "train.optimizer", "train.select")
    }
    calls["train.loss"] = [call for _, call in losses.split_terms(config.train.loss)]
    digests = {
        key: [code_digest(split_call(call)[0]) for call in own if names_code(call)]
        for key, own in calls.items()
    }
    return {key: "+".join(own) for key, own in digests.items() if own}


def claim(new: Run) -> None:
    """Starts a run in its locked folder, or lets the one that is there go on, perhaps for longer.

    A start that never got to log a step binds nothing.
    """
    if not (new.folder / RECORD).exists():
        new.create()
        return
    old = Run.open(new.folder)
    changes, reached = _changes(old, new), old.saved_step() or 0
    if changes and old.has_not_begun():
        old.discard()
        new.create()
        return
    if changes:
        raise InputError(
            f"{new.folder} holds a run with another config: {'; '.join(changes)}. "
            "Undo the change to resume it, or use a new workdir."
        )
    if new.config.train.steps != old.config.train.steps:
        logger.info("Extending %s from step %d, on the longer schedule.", new.folder, reached)
        shutil.rmtree(new.folder / "results", ignore_errors=True)  # They were of earlier weights.
        old = dataclasses.replace(old, extended_at=[*old.extended_at, reached])
    if old.config != new.config:
        dataclasses.replace(old, config=new.config).update()


def _changes(old: Run, new: Run) -> list[str]:
    before, now = old.config.flat(), new.config.flat()
    is_longer = (
        now["train.steps"] > before["train.steps"] > 0 and old.final_step == before["train.steps"]
    )
    free = _MAY_CHANGE | ({"train.steps"} if is_longer else set())
    if fields := [
        key for key in sorted(before | now) if key not in free and before.get(key) != now.get(key)
    ]:
        return [f"{key} was {before.get(key)!r} and is now {now.get(key)!r}" for key in fields]
    if edited := [
        key for key, own in old.provenance.code.items() if own != new.provenance.code.get(key)
    ]:
        return [f"the code of {key} ({now[key]}) has changed" for key in edited]
    if old.data_digest != new.data_digest:
        return ["data.source has other cubes or spectra"]
    if not np.allclose(old.camera.response, new.camera.response, 1e-4, 1e-9):
        return ["camera.name has other curves"]
    return []
