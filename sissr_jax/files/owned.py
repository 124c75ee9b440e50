"""Output files that a command may overwrite without --force, as long as nobody has changed them."""

import contextlib
import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sissr_jax.errors import InputError
from sissr_jax.files.atomic import replacing, write_text, writing

LEDGER = ".sissr-files.json"
logger = logging.getLogger(__name__)


@contextlib.contextmanager
def owning(
    folder: Path, names: Sequence[str], force: bool, obsolete: Iterable[str] = ()
) -> Iterator[Path]:
    """Yields a temporary folder to write the named files to, and then copies them to `folder`.

    The checksums are recorded before any file is copied, so the command still recognises its files
    after it has been killed at any point.

    Args:
        folder: Where the files and the ledger of their checksums are kept.
        names: The files that the block writes.
        force: Whether to replace files that sissr did not write, or that have been changed.
        obsolete: Files that an earlier call may have written. They are deleted if unchanged.
    """
    _refuse_changed(folder, names, force)
    with tempfile.TemporaryDirectory(prefix="sissr-") as staging:
        yield Path(staging)
        _refuse_changed(folder, names, force)  # The block may have taken minutes.
        ledger = _read_ledger(folder)
        new = {name: _digest(Path(staging, name)) for name in names}
        either = {name: f"{ledger.get(name, '')} {digest}" for name, digest in new.items()}
        write_text(folder / LEDGER, json.dumps(ledger | either))
        for path in (folder / name for name in obsolete):
            if _is_unchanged(path, ledger):
                with writing(path):
                    path.unlink()
            elif os.path.lexists(path):
                logger.warning("%s is out of date, but may hold your edits, so it is kept.", path)
            ledger.pop(path.name, None)
        for name in names:
            with replacing(folder / name) as partial:
                shutil.copyfile(Path(staging, name), partial)
        write_text(folder / LEDGER, json.dumps(ledger | new, indent=2))


def _refuse_changed(folder: Path, names: Iterable[str], force: bool) -> None:
    ledger = _read_ledger(folder)
    for path in (folder / name for name in names):
        if not force and os.path.lexists(path) and not _is_unchanged(path, ledger):
            raise InputError(
                f"{path} was edited or not written by sissr. Move it, or replace it with --force."
            )


def _is_unchanged(path: Path, ledger: dict[str, str]) -> bool:
    """Returns whether a file has a listed checksum. There are two while it is being replaced."""
    is_plain_file = path.is_file() and not path.is_symlink()
    return is_plain_file and _digest(path) in str(ledger.get(path.name, "")).split()


def _read_ledger(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / LEDGER).read_bytes()))
    except (OSError, ValueError, TypeError):  # Without a ledger, no file counts as unchanged.
        return {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
