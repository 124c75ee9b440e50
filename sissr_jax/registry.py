"""Resolves a name in a config: an entry of a registry, or custom code as `my_file.py:my_name`."""

import ast
import re
import sys
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

from sissr_jax import code_in_memory
from sissr_jax.code_in_memory import MAIN
from sissr_jax.errors import InputError, unknown
from sissr_jax.user_code import code_digest
from sissr_jax.user_imports import import_file

_CALL = re.compile(r"((?:.*\.py:)?\w+)\s*(\(.*\))", re.DOTALL)
_FOLDER_OF_CODE = re.compile(r"[^*+]*[/\\](?=[^/\\]*\.py:)")


def names_code(name: str) -> bool:
    """Returns whether `name` refers to custom code, which looking it up would run."""
    return ".py:" in name


def lookup(kind: str, name: str, table: Mapping[str, object]) -> Any:
    """Returns `table[name]`, or the object that a name like `my_file.py:my_loss` points to."""
    if not names_code(name):
        if name in table:
            return table[name]
        if ":" in name or name.endswith(".py"):
            raise InputError(f"Cannot read the {kind} {name!r}. Write it as my_file.py:name.")
        if callable(getattr(sys.modules["__main__"], name, None)):
            raise InputError(f"Unknown {kind} {name!r}. To use your own, write {MAIN}{name}.")
        raise unknown(kind, name, table)
    if name.startswith(MAIN):
        return code_in_memory.find(name)
    path, _, member = name.rpartition(":")
    module = import_file(Path(path).expanduser().resolve())
    if not hasattr(module, member):
        raise InputError(f"{path} defines no {kind} called {member!r}. Check the name after ':'.")
    return getattr(module, member)


def digest_like(code: object, earlier: str) -> str:
    """Returns a digest of trusted code or its name, of the same kind as an `earlier` digest.

    A definition that has moved from a notebook to a file therefore still matches.
    """
    if not earlier.startswith(code_in_memory.DIGEST_PREFIX):
        is_in_memory = isinstance(code, str) and code.startswith(MAIN)
        return code_digest(code_in_memory.find(str(code)) if is_in_memory else code)
    return code_in_memory.digest(lookup("definition", code, {}) if isinstance(code, str) else code)


def split_call(text: str) -> tuple[str, dict[str, object]]:
    """Splits `name(power=2)` into the name and its literal arguments, without running any code."""
    if not (match := _CALL.fullmatch(text.strip())):
        return text.strip(), {}
    try:
        call = ast.parse(f"f{match[2]}", mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            return match[1], {str(word.arg): ast.literal_eval(word.value) for word in call.keywords}
    except (SyntaxError, ValueError):
        pass
    raise InputError(f"Cannot read {text!r}. Use keyword arguments, as in name(power=2, kind='a').")


def without_folders(value: object) -> str:
    """Returns a value as text, without the folders of custom code or of an absolute path."""
    text = str(value).replace(MAIN, "")
    if ".py:" in text:
        return _FOLDER_OF_CODE.sub("", text)
    return PurePath(text).name if PurePath(text).is_absolute() else text
