"""Finds what a config string names: an entry of a table, or `my_file.py:my_name`."""

import ast
import functools
import hashlib
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from sissr_jax.errors import InputError, unknown
from sissr_jax.user_code import local_files

_CALL = re.compile(r"((?:.*\.py:)?\w+)\s*(\(.*\))", re.DOTALL)


def names_code(name: str) -> bool:
    """Tells whether looking `name` up would run a file of the user's."""
    return ".py:" in name


def lookup(kind: str, name: str, table: Mapping[str, object]) -> Any:
    """Returns `table[name]`, or the object that a name like `my_file.py:my_loss` points to."""
    if not names_code(name):
        if name not in table:
            raise unknown(kind, name, table)
        return table[name]
    path, _, member = name.rpartition(":")
    module = import_file(Path(path).expanduser().resolve())
    if not hasattr(module, member):
        raise InputError(f"{path} defines no {kind} called {member!r}. Check the name after ':'.")
    return getattr(module, member)


def split_call(text: str) -> tuple[str, dict[str, object]]:
    """Splits `name(power=2)` into the name and its arguments. They are read, and never run."""
    if not (match := _CALL.fullmatch(text.strip())):
        return text.strip(), {}
    try:
        call = ast.parse(f"f{match[2]}", mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            return match[1], {str(word.arg): ast.literal_eval(word.value) for word in call.keywords}
    except (SyntaxError, ValueError):
        pass
    raise InputError(f"Cannot read {text!r}. Name each argument, as in name(power=2, kind='a').")


def import_file(path: Path) -> ModuleType:
    """Runs a Python file and returns it as a module. It runs again only after an edit."""
    if not path.is_file():
        raise InputError(f"There is no Python file {path}. Check the path.")
    return _run(path, tuple(file.read_bytes() for file in local_files(path)))


@functools.cache
def _run(path: Path, sources: tuple[bytes, ...]) -> ModuleType:
    if str(path.parent) not in sys.path:  # So that it can import the files beside it.
        sys.path.append(str(path.parent))
    neighbours = {str(file) for file in local_files(path)[1:]}
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and vars(module).get("__file__") in neighbours:
            del sys.modules[name]  # It may be from before the edit.
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(sources[0], path, "exec"), vars(module))
    return module
