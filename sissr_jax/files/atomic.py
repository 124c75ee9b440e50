"""Atomic writes, which either finish or leave the old file intact, and checks of output paths."""

import contextlib
import errno
import os
import platform
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from sissr_jax.errors import InputError
from sissr_jax.user_code import COPIES

DIVERGED = "diverged.npz"
TRAINED_PARTS = ("checkpoints", "metrics.jsonl", "results", "tensorboard", COPIES, DIVERGED)
BACKUPS = "run_backups"
RUN_PARTS = ("run.json", *TRAINED_PARTS, "scored_as.txt", BACKUPS)
_BAND_PART = re.compile(r".*\d\D*\.(png|tiff?|bmp)|cube\.json", re.IGNORECASE)
_URL = re.compile(r"[a-z][a-z0-9+.-]+:/", re.IGNORECASE)  # `Path` reduces "//" to "/".
_PARTIAL = re.compile(r"\.(?P<stem>.*)\.(?:(?P<host>[0-9a-f]{8})-)?(?P<pid>\d{1,9})\.partial\b.*")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_HOST = f"{zlib.crc32(platform.node().encode()):08x}"


class WriteError(InputError, OSError):
    """The operating system refused to write a file. The message names the file."""


@contextlib.contextmanager
def needing_room(path: Path) -> Iterator[None]:
    """Turns a full disk, in a block that writes `path`, into a `WriteError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Compiled libraries report only the text of the system's error.
        for number in _NO_ROOM:
            if os.strerror(number) in f"{error} {error.__cause__}":
                raise _cannot_write(path, OSError(number, os.strerror(number))) from error
        raise


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Like `needing_room`, but for any `OSError`."""
    refuse_url(path)
    try:
        with needing_room(path):
            yield
    except InputError:
        raise
    except OSError as error:
        raise _cannot_write(path, error) from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path with the same suffix, and then moves that file onto `path`."""
    with writing(path):
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(path)
        stem = path.stem[:40]  # Keeps the temporary name within the limit on length.
        partial = path.with_name(f".{stem}.{_HOST}-{os.getpid()}.partial{path.suffix}")
        try:
            yield partial
            partial.replace(path)
        finally:
            remove(partial)


def write_text(path: Path, text: str) -> None:
    """Replaces `path` with `text` in one step."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def refuse_url(path: Path) -> None:
    """Raises an error for a URL such as gs://bucket/run, which would become a local folder."""
    if _URL.match(path.as_posix()):
        address = path.as_posix().replace(":/", "://", 1)
        raise InputError(f"{address} is a URL. Pass a local path, or mount the storage locally.")


def split_choice(name: str | os.PathLike[str]) -> tuple[Path, str]:
    """Splits `FILE:CHOICE`. The choice is empty if the whole name exists or no prefix is a file."""
    text = os.fspath(name)
    if not Path(text).exists():
        for colon in re.finditer(":", text):
            if Path(text[: colon.start()]).is_file():
                return Path(text[: colon.start()]), text[colon.end() :]
    return Path(text), ""


def refuse_outputs(outputs: Iterable[Path], inputs: Iterable[Path | None], force: bool) -> None:
    """Raises an error if an output would replace an input, or any other file without `force`.

    Files are compared by device and inode, so links and other spellings of a path are recognised.
    An input may be written as `FILE:CHOICE` or `srgb:FILE`.
    """
    named = [split_choice(_without_camera(path))[0] for path in inputs if path]
    outputs, sources = list(outputs), [path for path in named if path.exists()]
    places = {_identity(p): path for path in sources for p in (path, *path.resolve().parents)}
    parts = {_identity(part): path for path in sources for part in _parts(path)}
    for output in outputs:
        refuse_url(output)
        if output.exists() and (source := places.get(_identity(output))):
            verb = "is" if output.samefile(source) else "contains"
            raise InputError(f"{output} {verb} the input {source}. Choose another name.")
        for place in (output, *output.resolve().parents):
            if place.exists() and (source := parts.get(_identity(place))):
                raise InputError(f"{output} is part of the input {source}. Choose another name.")
    for output in outputs:
        if os.path.lexists(output) and not force:
            raise InputError(f"{output} exists. Choose another name, or replace it with --force.")


def _without_camera(name: Path) -> Path:
    return name if name.exists() else Path(str(name).removeprefix("srgb:"))


def _cannot_write(path: Path, error: OSError) -> WriteError:
    cause = os.strerror(error.errno) if error.errno else str(error).partition("\n")[0]
    remedy = "Free some space, or choose" if error.errno in (None, *_NO_ROOM) else "Choose"
    named = WriteError(f"Cannot write {path}: {cause}. {remedy} another location.")
    named.errno = error.errno
    return named


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _parts(folder: Path) -> list[Path]:
    """Returns the files that belong to a run or to a folder of bands."""
    if not folder.is_dir():
        return []
    if (folder / RUN_PARTS[0]).exists():
        return [folder / name for name in RUN_PARTS if (folder / name).exists()]
    return [p for p in folder.iterdir() if _BAND_PART.fullmatch(p.name) and p.is_file()]


def _remove_abandoned(path: Path) -> None:
    """Removes the partial files that killed processes of this host left beside `path`."""
    with contextlib.suppress(PermissionError), os.scandir(path.parent) as entries:
        for match in filter(None, (_PARTIAL.fullmatch(entry.name) for entry in entries)):
            ours = match["host"] == _HOST if match["host"] else match["stem"] == path.stem
            if ours and _has_ended(int(match["pid"])):
                remove(path.with_name(match.string))


def _has_ended(pid: int) -> bool:
    if os.name != "posix":  # Elsewhere, signal 0 affects the process.
        return False
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def remove(path: Path) -> None:
    """Removes a file, a link or a folder, and ignores any failure."""
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        path.unlink()
