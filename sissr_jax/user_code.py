"""Digests of a user's code, by which a run notices an edit. The code is only read here."""

import ast
import hashlib
import inspect
from collections.abc import Iterator
from pathlib import Path

from sissr_jax.errors import InputError


def code_digest(code: object) -> str:
    """Returns a digest of `my_file.py:name`, or of a function or class; empty if there is no file.

    It covers that definition, what it uses of its file, and the files beside it that it imports.
    Comments, docstrings, layout and unrelated definitions do not count.
    """
    if isinstance(code, str):
        file, _, member = code.rpartition(":")
    else:
        file, member = (
            getattr(inspect.getmodule(code), "__file__", ""),
            getattr(code, "__name__", ""),
        )
    path = Path(file or "").expanduser().resolve()
    if not path.is_file():
        return ""
    used = _used_statements(_parse(path), member)
    imported = {
        file for node in used for direct in _imports(node, path) for file in local_files(direct)
    }
    texts = [ast.unparse(node) for node in (*used, *map(_parse, sorted(imported - {path})))]
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]


def local_files(path: Path) -> list[Path]:
    """Returns a file, and then those below its folder that it imports, directly or not."""
    found = [path]
    for file in found:  # The list grows on the way.
        found += [new for new in set(_imports(_parse(file), file, path.parent)) if new not in found]
    return [path, *sorted(found[1:])]


def _parse(path: Path) -> ast.Module:
    """Returns the syntax tree without its docstrings."""
    try:
        tree = ast.parse(path.read_bytes(), path)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}. Mend it.") from error
    for node in ast.walk(tree):
        has_docstring = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if has_docstring and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return tree


def _used_statements(tree: ast.Module, member: str) -> list[ast.stmt]:
    """Follows names from `member`. A statement that defines no name may change anything."""
    body = [node for node in tree.body if not ast.unparse(node).startswith("if __name__ ==")]
    wanted, used = {member}, list[ast.stmt]()
    while True:
        found = [node for node in body if not _defined(node) or _defined(node) & wanted]
        if len(found) == len(used):
            return used
        used = found
        wanted |= {n.id for node in used for n in ast.walk(node) if isinstance(n, ast.Name)}


def _defined(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in node.names} - {"*"}
    if isinstance(node, ast.Assign) and all(isinstance(t, ast.Name) for t in node.targets):
        return {ast.unparse(target) for target in node.targets}
    return set()


def _imports(tree: ast.AST, file: Path, root: Path | None = None) -> Iterator[Path]:
    for node in ast.walk(tree):
        folder = root or file.parent
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            folder = file.parents[node.level - 1] if node.level else folder
            modules = [node.module or "", *(f"{node.module or ''}.{a.name}" for a in node.names)]
        else:
            continue
        for module in modules:
            place = folder.joinpath(*module.split("."))
            if module.partition(".")[0] != "sissr_jax":
                yield from filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py"))
