"""JAX's cache of compiled programs, kept private and repaired when an entry is truncated."""

import contextlib
import glob
import os
import re
import stat
import warnings
from collections.abc import Iterator
from pathlib import Path

_CACHE_WARNING = re.compile(
    r"Error (reading|writing) persistent compilation cache entry for '(.*?)':"
)


@contextlib.contextmanager
def keeping_compiled_programs() -> Iterator[None]:
    """Turns the cache on, unless the user has set it. JAX reads the settings on import."""
    folder = None if "JAX_COMPILATION_CACHE_DIR" in os.environ else _private_folder()
    if folder is None:
        yield
        return
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**30))
    # By default only programs that took a second are kept, but a command has many that take less.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    # On Intel CPUs with AVX-512, XLA takes a tuning flag for a missing instruction, and logs long
    # errors on every cache hit. It has no finer filter, and real failures are raised anyway.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    show = warnings.showwarning

    def repair_or_show(message: Warning | str, *details: object, **more: object) -> None:
        if match := _CACHE_WARNING.match(str(message)):
            _drop_truncated_entries(folder, program=match[2])
        else:
            show(message, *details, **more)  # type: ignore[arg-type]

    warnings.showwarning = repair_or_show
    try:
        yield
    finally:
        warnings.showwarning = show


def _private_folder() -> Path | None:
    """Returns the folder of the cache, or None if other users could plant programs in it."""
    try:
        caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        folder = caches / "sissr" / "compiled"
        for level in (folder.parent, folder):
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = level.stat()
            others_can_write = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
            if os.name == "posix" and (status.st_uid != os.getuid() or others_can_write):
                return None
    except (OSError, RuntimeError):  # There is no home, or it is read-only.
        return None
    return folder


def _drop_truncated_entries(folder: Path, program: str) -> None:
    """Removes a program's entries, which JAX never replaces, and any unfinished entries."""
    with contextlib.suppress(OSError):
        for path in folder.glob(f"{glob.escape(program)}-*"):
            path.unlink(missing_ok=True)
        for entry in folder.glob("*-cache"):
            # JAX writes the time of use last, and stores nothing more while one is missing.
            if not entry.with_name(entry.name.removesuffix("cache") + "atime").exists():
                entry.unlink(missing_ok=True)
