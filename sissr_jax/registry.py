"""Resolves a name in a config: an entry of a registry, or custom code as `my_file.py:my_name`."""

import ast
import contextlib
import functools
import hashlib
import importlib.abc
import importlib.util
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import ModuleSpec
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any

from sissr_jax import code_in_memory
from sissr_jax.code_in_memory import MAIN
from sissr_jax.errors import InputError, unknown
from sissr_jax.user_code import code_digest, local_modules, package_of

_CALL = re.compile(r"((?:.*\.py:)?\w+)\s*(\(.*\))", re.DOTALL)
_being_imported: list[Path] = []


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


def import_file(path: Path) -> ModuleType:
    """Runs a Python file and returns it as a module. It runs again only after an edit."""
    if not path.is_file():
        raise InputError(f"There is no Python file {path}. Check the path.")
    if path in _being_imported:
        refuse_work_on_import()
    modules = local_modules(path)
    _LOCAL_MODULES.use(modules)
    return _run(path, tuple(file.read_bytes() for file in (path, *modules.values())))


def refuse_work_on_import() -> None:
    """Raises `InputError` if called while a user's script is being imported for a definition."""
    if _being_imported:
        raise InputError(
            f"{_being_imported[-1]} calls sissr while it is being imported for your custom code. "
            'Put that call under `if __name__ == "__main__":`.'
        )


class _LocalModules(importlib.abc.MetaPathFinder):
    """Finds the neighbours of the user's file that was last asked for.

    A function may import one only when it is called, while `sys.path` has another version of it.
    """

    def __init__(self) -> None:
        self._files: dict[str, Path] = {}

    def use(self, modules: Mapping[str, Path]) -> None:
        """Makes these files the source of their modules."""
        _forget_modules(name for name, file in modules.items() if self._files.get(name) != file)
        self._files.update(modules)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        file = self._files.get(name)
        is_ours = file and file.is_file() and name not in sys.stdlib_module_names
        return importlib.util.spec_from_file_location(name, file) if is_ours else None


_LOCAL_MODULES = _LocalModules()


@functools.cache
def _run(path: Path, sources: tuple[bytes, ...]) -> ModuleType:
    _forget_modules(local_modules(path))
    root, package = package_of(path)
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__, module.__package__ = str(path), package
    with _importing(path, [str(path.parent), str(root)]):
        exec(compile(sources[0], path, "exec"), vars(module))
    return module


def _forget_modules(modules: Iterable[str]) -> None:
    """Unloads modules of these names, which may be outdated or come from another folder."""
    tops = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names
    for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
        del sys.modules[name]
    importlib.invalidate_caches()


@contextlib.contextmanager
def _importing(path: Path, folders: list[str]) -> Iterator[None]:
    """Puts folders first on `sys.path` during an import, and last afterwards for late imports."""
    sys.path[:0] = folders
    _being_imported.append(path)
    try:
        yield
    finally:
        _being_imported.pop()
        for folder in folders:
            sys.path.remove(folder)
            if folder not in sys.path:
                sys.path.append(folder)


_FOLDER_OF_CODE = re.compile(r"[^*+]*[/\\](?=[^/\\]*\.py:)")


def without_folders(value: object) -> str:
    """Returns a value as text, without the folders of custom code or of an absolute path."""
    text = str(value).replace(MAIN, "")
    if ".py:" in text:
        return _FOLDER_OF_CODE.sub("", text)
    return PurePath(text).name if PurePath(text).is_absolute() else text
