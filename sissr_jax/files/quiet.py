"""Keeps native libraries from printing their own account of a damaged file."""

import contextlib
import io
import os
import threading
from collections.abc import Iterator
from pathlib import Path

_STDERR = 2
_ONE_AT_A_TIME = threading.RLock()


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Discards what a block prints, from Python to stdout or from C to stderr."""
    with _ONE_AT_A_TIME, Path(os.devnull).open("wb") as nowhere:
        saved = os.dup(_STDERR)
        try:
            os.dup2(nowhere.fileno(), _STDERR)
            with contextlib.redirect_stdout(io.StringIO()):
                yield
        finally:
            os.dup2(saved, _STDERR)
            os.close(saved)
