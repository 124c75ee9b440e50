"""Digests of custom code, with which a run detects edits. The code is parsed and never run."""

import ast
import hashlib
import inspect
from collections.abc import Iterator
from pathlib import Path

from sissr_jax import code_in_memory
from sissr_jax.errors import InputError

COPIES = "run_code"
"""The folder in which a run keeps its copies of custom code."""

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


def code_digest(code: object) -> str:
    """Returns a digest of `my_file.py:name`, or of a function or class; empty if there is no file.

    It covers that definition, what it uses of its file, and the user's files that it imports.
    Comments, docstrings, layout and unrelated definitions do not count.
    """
    if isinstance(code, str) and code.startswith(code_in_memory.MAIN):
        return code_in_memory.digest(code_in_memory.find(code))
    if isinstance(code, str):
        file, _, member = code.rpartition(":")
    else:
        file = getattr(inspect.getmodule(code), "__file__", None) or ""
        member = getattr(code, "__name__", "")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        return ""
    used = _used_statements(_parse(path), member)
    imported = _imported(used, path)
    trees = [used, *(_parse(imported[name]) for name in sorted(imported))]
    return hashlib.sha256(repr(_outline(trees)).encode()).hexdigest()[:16]


def local_modules(path: Path) -> dict[str, Path]:
    """Returns the modules beside a file or in its package that it imports, even indirectly."""
    return _imported(_parse(path), path)


def source_files(path: Path) -> tuple[Path, list[Path]]:
    """Returns a folder, and the files below it that make up a file's code, that one first."""
    root, _ = package_of(path)
    packages = [folder / "__init__.py" for folder in path.parents if root in folder.parents]
    return root, list(dict.fromkeys([path, *packages, *local_modules(path).values()]))


def package_of(path: Path) -> tuple[Path, str]:
    """Returns the folder from which a file's package is imported, and its name, if it has one."""
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    return root, ".".join(path.parent.relative_to(root).parts)


def _parse(path: Path) -> list[ast.stmt]:
    """Returns a file's statements, without docstrings and the `if __name__ ==` block."""
    try:
        tree = ast.parse(path.read_bytes(), path)
    except SyntaxError as error:
        raise InputError(
            f"{path}, line {error.lineno}: {error.msg}. Fix this syntax error."
        ) from error
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *_DEFINITIONS)) and ast.get_docstring(node) is not None:
            del node.body[0]
    return [node for node in tree.body if not ast.unparse(node).startswith("if __name__ ==")]


def _outline(tree: object) -> object:
    """Returns a syntax tree as lists, which unlike `ast.dump` are equal in all Python versions."""
    if isinstance(tree, list):
        return [_outline(node) for node in tree]
    if not isinstance(tree, ast.AST):
        return tree
    fields = [(name, value) for name, value in ast.iter_fields(tree) if value not in (None, [])]
    if isinstance(tree, ast.JoinedStr):  # Some releases of Python pad an f-string with empty parts.
        fields = [("values", [part for part in tree.values if getattr(part, "value", None) != ""])]
    return [type(tree).__name__, *([name, _outline(value)] for name, value in fields)]


def _used_statements(body: list[ast.stmt], member: str) -> list[ast.stmt]:
    """Returns the statements that `member` depends on, and all those that define no name."""
    wanted, used = {member}, list[ast.stmt]()
    while True:
        found = [node for node in body if not _defined(node) or _defined(node) & wanted]
        if len(found) == len(used):
            return used
        used = found
        wanted |= {node.id for node in _nodes(used) if isinstance(node, ast.Name)}


def _defined(node: ast.stmt) -> set[str]:
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in node.names} - {"*"}
    if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
        return {node.target.id}
    if isinstance(node, ast.Assign) and all(isinstance(t, ast.Name) for t in node.targets):
        return {ast.unparse(target) for target in node.targets}
    return set()


def _imported(body: list[ast.stmt], path: Path) -> dict[str, Path]:
    """Returns the user's modules that statements of a file import, and those that they import."""
    found: dict[str, Path] = {}
    waiting = list(_import_names(body, path))
    while waiting:
        name = waiting.pop()
        file = None if name in found else _file_of(name, path)
        if file and file != path:
            found[name] = file
            waiting += _import_names(_parse(file), file, name)
    return found


def _import_names(body: list[ast.stmt], file: Path, module: str = "") -> Iterator[str]:
    """Yields the full name of each module that the statements may import, and of its parents."""
    if not module:
        package = package_of(file)[1]
    else:
        package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    for node in _nodes(body):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        above = _source_of(node, package) if isinstance(node, ast.ImportFrom) else []
        for alias in node.names:
            parts = [*above, *alias.name.split(".")]
            yield from (".".join(parts[: count + 1]) for count in range(len(parts)))


def _source_of(node: ast.ImportFrom, package: str) -> list[str]:
    """Returns the parts of the module name after `from`, with leading dots resolved."""
    parts = package.split(".")
    above = parts[: len(parts) - node.level + 1] if node.level else []
    return [part for part in (*above, *(node.module or "").split(".")) if part]


def _file_of(module: str, path: Path) -> Path | None:
    """Returns a module's file, if it is beside `path` or in its package."""
    root, package = package_of(path)
    parts = module.split(".")
    if parts[0] == "sissr_jax":
        return None
    folder = root if parts[0] == package.partition(".")[0] else path.parent
    place = folder.joinpath(*parts)
    return next(filter(Path.is_file, (place / "__init__.py", place.with_suffix(".py"))), None)


def _nodes(body: list[ast.stmt]) -> Iterator[ast.AST]:
    return (node for statement in body for node in ast.walk(statement))
