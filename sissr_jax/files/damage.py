"""Turns a library's failure to read a file into one message that names the file."""

import contextlib
import io
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sissr_jax.errors import InputError

_STDERR = 2
_REDIRECTION_LOCK = threading.RLock()


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns errors in a block that reads `path` into an `InputError` that names the file."""
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the path.")
    try:
        with np.errstate(all="ignore"):  # Damaged values must not trigger NumPy warnings.
            yield
    except InputError as error:
        if str(path) in str(error) or re.search(rf"(?<!\w){re.escape(path.stem)}\.\w", str(error)):
            raise
        raise InputError(f"{path}: {error}") from error
    except PermissionError:
        raise
    except IsADirectoryError as error:
        raise InputError(f"{error.filename or path} is a folder. Pass a file.") from None
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Crop or resample it first.") from None
    except Exception as error:  # Each library raises its own error type for a damaged file.
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path} is truncated or damaged ({cause}). Copy or download it again."
        ) from error


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Discards what a block prints, from Python to stdout or from C to stderr."""
    with _REDIRECTION_LOCK, Path(os.devnull).open("wb") as nowhere:
        saved = os.dup(_STDERR)
        try:
            os.dup2(nowhere.fileno(), _STDERR)
            with contextlib.redirect_stdout(io.StringIO()):
                yield
        finally:
            os.dup2(saved, _STDERR)
            os.close(saved)
