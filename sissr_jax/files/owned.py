"""Files that a command rewrites unasked, and only while they are as it left them."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from sissr_jax.errors import InputError
from sissr_jax.files.atomic import write_text

LEDGER = ".sissr-files.json"


@contextlib.contextmanager
def owning(
    folder: Path, names: Iterable[str], force: bool, recognise: Callable[[Path], bool] | None = None
) -> Iterator[None]:
    """Guards a block that writes the named files, and notes the checksum of each that it wrote.

    Args:
        folder: Where the files and the ledger of their checksums are.
        names: All that the block may write.
        force: Whether to replace files of another origin, or that were changed since.
        recognise: Tells by its content whether a file that the ledger lacks is the command's own.
    """
    ledger, before = _read_ledger(folder), {name: _digest(folder / name) for name in names}
    recognised = {}
    for name, digest in before.items():
        path = folder / name
        if digest and name not in ledger and recognise and recognise(path):
            ledger[name] = recognised[name] = digest
        is_own = digest is not None and ledger.get(name) == digest
        if os.path.lexists(path) and not is_own and not force:
            raise InputError(
                f"{path} is not as sissr wrote it. Move it away, or replace it with --force."
            )

    def note(written: Iterable[str]) -> None:
        digests = {name: digest for name in written if (digest := _digest(folder / name))}
        notes = recognised | _read_ledger(folder) | digests
        write_text(folder / LEDGER, json.dumps(notes, indent=2))

    try:
        yield
    except BaseException:
        changed = [name for name, digest in before.items() if _digest(folder / name) != digest]
        if changed:
            with contextlib.suppress(OSError):  # The first failure is the one to tell.
                note(changed)
        raise
    note(before)


def _read_ledger(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / LEDGER).read_bytes()))
    except (OSError, ValueError, TypeError):  # Then it vouches for nothing.
        return {}


def _digest(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
