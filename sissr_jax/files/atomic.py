"""Writes that either finish or leave the old file as it was."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from sissr_jax.errors import InputError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, with the same suffix, and then moves that file onto `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replaces `path` with `text` in one step."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def refuse_existing(paths: Iterable[Path], force: bool) -> None:
    """Keeps an output from replacing anything, unless the user has said that it may."""
    for path in paths:
        if path.exists() and not force:
            raise InputError(f"{path} exists. Choose another name, or replace it with --force.")
