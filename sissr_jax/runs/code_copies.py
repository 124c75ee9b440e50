"""The copy of its custom code that a run keeps. Nothing here executes that code."""

import contextlib
import shutil
from pathlib import Path

from sissr_jax import losses
from sissr_jax.code_in_memory import MAIN
from sissr_jax.config import CODE_FIELDS, Config
from sissr_jax.errors import InputError
from sissr_jax.files.atomic import replacing
from sissr_jax.registry import names_code, split_call
from sissr_jax.user_code import COPIES, code_digest, source_files

_ENTRY = "entry.txt"  # It has two lines: the name within the copy, and its digest.


def calls_of(config: Config, field: str) -> list[tuple[float, str]]:
    """Returns the weight and text of each thing that a field names. Only a loss has several."""
    text = config.flat()[field]
    return losses.split_terms(text) if field == "train.loss" else [(1.0, text)]


def custom_names(config: Config, field: str) -> list[str]:
    """Returns the custom code that a field names, without any arguments."""
    names = (split_call(call)[0] for _, call in calls_of(config, field))
    return list(filter(names_code, names))


def keep_code(folder: Path, config: Config) -> None:
    """Copies each file that a config names, and those that it imports, unless a copy exists."""
    for field in (*CODE_FIELDS, "data.name"):
        for number, name in enumerate(custom_names(config, field)):
            place = _place(folder, field, number)
            if not place.exists() and not name.startswith(MAIN):
                _copy(name, place)


def stored_text(folder: Path, config: Config, field: str) -> str:
    """Returns a field's value with the run's copies in place of the user's files."""
    names, texts = custom_names(config, field), []
    for weight, call in calls_of(config, field):
        if (name := split_call(call)[0]) in names:
            call = call.replace(name, _stored_name(folder, field, names.index(name), name), 1)
        texts.append(call if weight == 1 else f"{weight!r}*{call}")
    return "+".join(texts)


def has_copy(folder: Path | None, field: str) -> bool:
    """Returns whether there is a run, and it keeps a copy of a field's code."""
    return folder is not None and _place(folder, field, 0).exists()


def how_to_trust(folder: Path | None, field: str, name: str) -> str:
    """Tells the user how to let the custom code of a run, or of a model file, be executed."""
    option = field.removeprefix("train.").removesuffix(".name")
    if MAIN in name:
        return (
            f"It was defined in a notebook or script. Pass that object as {option}=, or move it to "
            f"a file and pass it as --{option}."
        )
    advice = f"If you trust that code, pass it as --{option}"
    if has_copy(folder, field):
        return f"{advice}, or use the run's own copy with --stored-code."
    return f"{advice}."


def _place(folder: Path, field: str, number: int) -> Path:
    return folder / COPIES / (f"{field}.{number + 1}" if number else field)


def _copy(name: str, place: Path) -> None:
    file, _, member = name.rpartition(":")
    root, files = source_files(Path(file).expanduser().resolve())
    with replacing(place) as partial:
        for source in files:
            target = partial / source.relative_to(root)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        entry = f"{files[0].relative_to(root).as_posix()}:{member}"
        (partial / _ENTRY).write_text(f"{entry}\n{code_digest(name)}\n", "utf-8")


def _stored_name(folder: Path, field: str, number: int, name: str) -> str:
    place, advice = _place(folder, field, number), how_to_trust(None, field, name)
    if not place.exists():
        raise InputError(f"{folder} has no copy of its {field}, {name}. {advice}")
    with contextlib.suppress(InputError, OSError, ValueError):
        entry, digest = (place / _ENTRY).read_text("utf-8").splitlines()
        if code_digest(stored := str(place.absolute() / entry)) == digest:
            return stored
    raise InputError(f"{place} is damaged or has been edited since the training. {advice}")
