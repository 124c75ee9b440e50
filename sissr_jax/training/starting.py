"""How a training starts: from random or stored weights, in a new or an existing run folder."""

import dataclasses
import logging

from flax.traverse_util import flatten_dict

from sissr_jax.code_in_memory import DIGEST_PREFIX
from sissr_jax.config import CODE_FIELDS, Config, Plain
from sissr_jax.data.migration import full_provenance
from sissr_jax.errors import InputError
from sissr_jax.methods import Variables, trained_as
from sissr_jax.models.loading import open_model
from sissr_jax.physics.camera import same_camera
from sissr_jax.registry import digest_like, names_code
from sissr_jax.runs.camera_sets import fingerprint
from sissr_jax.runs.checksums import checksum
from sissr_jax.runs.code_copies import calls_of, custom_names, keep_code
from sissr_jax.runs.provenance import Provenance
from sissr_jax.runs.run import RECORD, Run
from sissr_jax.training.extension import change_steps, starting_point
from sissr_jax.user_code import code_digest

logger = logging.getLogger(__name__)

# Cubes and cameras are compared by content, and a micro-batch changes only the rounding.
_MAY_CHANGE = {"data.source", "data.download", "camera.name", "train.micro_batch"}
_MAY_NAME_CODE = (*CODE_FIELDS, "train.select")


@dataclasses.dataclass(frozen=True)
class Start:
    """The initial weights (None for random ones), and the config and provenance that they bring."""

    variables: Variables | None = None
    convention: Plain = dataclasses.field(default_factory=dict)
    computed_as: str = ""
    provenance: Provenance = dataclasses.field(default_factory=Provenance)


def open_start(config: Config) -> Start:
    """Opens `train.init_from`: the best weights of a run, a model file or an import."""
    if not config.train.init_from:
        return Start(convention=config.convention)
    stored = open_model(config.train.init_from)
    was = stored.config.computed_as or stored.config.method
    computed_as = stored.config.computed_as if stored.config.method == config.method else ""
    if computed_as:
        logger.warning(
            "These weights are of an earlier %s, and continue as %s.", config.method, was
        )
    elif trained_as(was) != trained_as(config.method):
        logger.warning("These weights were trained as %s, and continue as %s.", was, config.method)
    digest = checksum(flatten_dict(stored.variables, sep="/"))[:16]
    provenance = dataclasses.replace(
        full_provenance(stored), notice=stored.notice, init_digest=digest
    )
    if not stored.several_cameras:
        provenance = provenance.with_cameras({"train": [fingerprint(stored.camera)]})
    return Start(stored.variables, stored.config.convention, computed_as, provenance)


def code_digests(config: Config) -> dict[str, str]:
    """Returns the digest of the custom code behind each field that names some."""
    digests = {}
    for key in _MAY_NAME_CODE:
        if found := [code_digest(name) for name in custom_names(config, key)]:
            digests[key] = "+".join(found)
    return digests


def create_or_resume(new: Run) -> None:
    """Starts a run in its locked folder, or resumes the one there, perhaps with other steps.

    A run that never logged a step is replaced, so a failed start leaves the folder reusable.
    """
    if (new.folder / RECORD).exists():
        _resume(Run.open(new.folder), new)
    else:
        new.create()
    keep_code(new.folder, new.config)


def _resume(old: Run, new: Run) -> None:
    changes = _changes(old, new)
    if old.is_empty() and (changes or old.config != new.config):
        old.discard()
        new.create()
        return
    if changes:
        more = f"; and {len(changes) - 5} more" if len(changes) > 5 else ""
        raise InputError(
            f"{new.folder} holds a run with another config: {'; '.join(changes[:5])}{more}. "
            "Undo the change to resume it, or use a new workdir."
        )
    if new.config.train.steps != old.config.train.steps or old.backup.exists():
        change_steps(old, new.config)
    elif old.config != new.config:
        dataclasses.replace(old, config=new.config).update()


def _changes(old: Run, new: Run) -> list[str]:
    before, now = old.config.flat(), new.config.flat()
    free = _free_fields(old, new)
    fields = [key for key in sorted(before | now) if before.get(key) != now.get(key)]
    if changed := [key for key in fields if key not in free]:
        return [f"{key} was {before.get(key)!r} and is now {now.get(key)!r}" for key in changed]
    digests = {key: code for key, code in old.provenance.code.items() if names_code(before[key])}
    if edited := list(filter(None, (_edit(new.config, key, digests[key]) for key in digests))):
        return edited
    if len({old.provenance.init_digest, new.provenance.init_digest} - {""}) > 1:
        return ["train.init_from has other weights"]
    if old.data_digest != new.data_digest:
        return ["data.source has other cubes or spectra"]
    if not (same_camera(old.camera, new.camera) and old.several.matches(new.several)):
        return ["camera.name has other spectral sensitivities"]
    return []


def _edit(config: Config, key: str, trained: str) -> str:
    """Says how a field's code differs from the digest of a training, if it does."""
    earlier = trained.split("+")
    if list(map(digest_like, custom_names(config, key), earlier)) == earlier:
        return ""
    change = f"the code of {key} ({config.flat()[key]}) has changed"
    if DIGEST_PREFIX in trained:
        return f"{change}, or a value that it uses, and only code in a file is kept with a run"
    return change


def _free_fields(old: Run, new: Run) -> set[str]:
    """Returns the fields that may differ: the steps, and the paths of files that have moved."""
    free = set(_MAY_CHANGE)
    has_schedule = 0 < old.config.train.steps == old.final_step  # Imports and fits have none.
    if has_schedule and starting_point(old, new.config.train.steps):
        free.add("train.steps")
    for key in old.provenance.code:
        if _without_files(old.config, key) == _without_files(new.config, key):
            free.add(key)
    return free


def _without_files(config: Config, key: str) -> list[tuple[float, str]]:
    return [(weight, call.split(".py:", 1)[-1]) for weight, call in calls_of(config, key)]
