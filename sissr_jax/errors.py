"""The error for a mistake that the user can mend."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy, and the command prints only that."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """Returns the error for a `name` that is not among the `choices`."""
    choices = list(choices)
    if not choices:
        return InputError(f"Unknown {kind} {name!r}. There is none to choose, so leave it out.")
    if close := difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.75):
        return InputError(f"Unknown {kind} {name!r}. Did you mean {close[0]!r}?")
    return InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(choices)}.")
