"""The errors that the user can fix."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator

_OUT_OF_MEMORY = re.compile(r"^RESOURCE_EXHAUSTED|out.of.memory", re.IGNORECASE)


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy, and the command prints only that."""


class DivergenceError(FloatingPointError):
    """A training gave a non-finite value. The command prints only the message."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """Returns the error for a `name` that is not among the `choices`."""
    choices = list(choices)
    if not choices:
        return InputError(f"Unknown {kind} {name!r}. There are none to choose from, so remove it.")
    if close := difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.75):
        return InputError(f"Unknown {kind} {name!r}. Did you mean {close[0]!r}?")
    return InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(choices)}.")


def cause_of(error: Exception) -> str:
    """Returns an error's message, with its type unless the message is meant to stand alone."""
    return str(error) if isinstance(error, InputError | OSError) else repr(error)


@contextlib.contextmanager
def needing_memory(remedy: str) -> Iterator[None]:
    """Turns running out of host or device memory into an `InputError` that gives the remedy."""
    try:
        yield
    except InputError:
        raise
    except (MemoryError, RuntimeError, ValueError) as error:  # JAX raises either of the last two.
        if not isinstance(error, MemoryError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        cause = str(error).partition("\n")[0].rstrip(".") or "MemoryError"
        raise InputError(f"There is not enough memory ({cause}). {remedy}") from error
