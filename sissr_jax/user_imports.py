"""Runs a user's Python file, with the neighbours that it imports in a package of their own.

One process may hold several versions of a file, such as the copies of two runs and the file that
is being edited. Each must get its own neighbours, even from an import inside a function.
"""

import builtins
import contextlib
import functools
import importlib.abc
import importlib.util
import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from sissr_jax.errors import InputError
from sissr_jax.user_code import COPIES, local_modules, package_of

_being_imported: list[Path] = []
_numbers = itertools.count()


def import_file(path: Path) -> ModuleType:
    """Runs a Python file and returns it as a module. It runs again only after an edit."""
    if not path.is_file():
        raise InputError(f"There is no Python file {path}. Check the path.")
    if path in _being_imported:
        refuse_work_on_import()
    files = (path, *local_modules(path).values())
    return _run(path, tuple((file, file.read_bytes()) for file in files))


def refuse_work_on_import() -> None:
    """Raises `InputError` if called while a user's script is being imported for a definition."""
    if _being_imported:
        raise InputError(
            f"{_being_imported[-1]} calls sissr while it is being imported for your custom code. "
            'Put that call under `if __name__ == "__main__":`.'
        )


@functools.cache
def _run(path: Path, sources: tuple[tuple[Path, bytes], ...]) -> ModuleType:
    root, package = package_of(path)
    private = _PrivatePackage(path, dict(sources))
    sys.meta_path.insert(0, private)
    importlib.invalidate_caches()
    name = f"{private.name}_main"
    module = sys.modules[name] = ModuleType(name)
    module.__file__, module.__package__ = str(path), package and f"{private.name}.{package}"
    with _importing(path, [str(path.parent), str(root)]):
        private.exec_module(module)
    return module


class _PrivatePackage(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Holds one version of a file's neighbours, and leads their `import` statements there."""

    def __init__(self, path: Path, sources: Mapping[Path, bytes]) -> None:
        self.name = f"user_code_{next(_numbers)}"
        self._path, self._sources, self._files = path, sources, local_modules(path)
        if self._files:  # They may import the file in turn, as a package's __init__.py does.
            own = path.relative_to(package_of(path)[0]).with_suffix("").parts
            self._files[".".join(own).removesuffix(".__init__")] = path
        self._tops = {name.partition(".")[0] for name in self._files} - sys.stdlib_module_names

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        top, _dot, inner = name.partition(".")
        if top != self.name:
            return None
        if file := self._files.get(inner):
            folders = [str(file.parent)] if file.name == "__init__.py" else None
            return importlib.util.spec_from_file_location(
                name, file, loader=self, submodule_search_locations=folders
            )
        if inner:  # Python finds it in the folder of its parent.
            return None
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(self._path.parent), str(package_of(self._path)[0])]
        return spec

    def exec_module(self, module: ModuleType) -> None:
        file = Path(str(module.__file__))
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(self._sources[file], file, "exec"), vars(module))

    def _import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        is_statement = not isinstance(fromlist, list)  # C code, such as pickle, passes a list.
        if level or top not in self._tops or not is_statement:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self.name}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{self.name}.{top}"]


@contextlib.contextmanager
def _importing(path: Path, folders: list[str]) -> Iterator[None]:
    """Puts folders first on `sys.path` during an import, for modules that are found by other means.

    Afterwards they stay last on it, unless they belong to a run's copy.
    """
    sys.path[:0] = folders
    _being_imported.append(path)
    try:
        yield
    finally:
        _being_imported.pop()
        for folder in folders:
            sys.path.remove(folder)
            if folder not in sys.path and COPIES not in path.parts:
                sys.path.append(folder)
