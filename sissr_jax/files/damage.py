"""Turns a library's failure to read a file into a message that names the file."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sissr_jax.errors import InputError


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Guards a block that only reads `path`."""
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the path.")
    try:
        with np.errstate(all="ignore"):  # Damaged numbers are values like any other.
            yield
    except InputError as error:
        if str(path) in str(error) or re.search(rf"(?<!\w){re.escape(path.stem)}\.\w", str(error)):
            raise
        raise InputError(f"{path}: {error}") from error
    except PermissionError:
        raise
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Crop or resample it first.") from None
    except Exception as error:  # The format libraries share no type for a file that is cut short.
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path} is truncated or damaged ({cause}). Copy or download it again."
        ) from error
