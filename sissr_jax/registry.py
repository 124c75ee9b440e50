"""Finds what a config string names: an entry of a table, or `my_file.py:my_name`."""

import functools
import importlib.util
import sys
import zlib
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from sissr_jax.errors import InputError, unknown


def names_code(name: str) -> bool:
    """Tells whether looking `name` up would run a file of the user's."""
    return ".py:" in name


def lookup(kind: str, name: str, table: Mapping[str, Any]) -> Any:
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


@functools.cache
def import_file(path: Path) -> ModuleType:
    """Runs a Python file, once a process, and returns it as a module."""
    name = f"{path.stem}_{zlib.crc32(bytes(path)):08x}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"There is no Python file {path}. Check the path.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
