"""Names and digests of code that has no file to import, such as a class from a notebook cell.

Its name is `__main__.py:Net`, which is valid only in a process that has defined it.
"""

import bisect
import contextlib
import dis
import functools
import hashlib
import inspect
import re
import sys
import sysconfig
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

from sissr_jax.errors import InputError

MAIN = "__main__.py:"
DIGEST_PREFIX = "object-"

_unnamed: dict[str, object] = {}
_LIBRARIES = {sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")}
# Python compiles a call differently if its module was imported in the same cell or file.
_CALL_DETAILS = ("PUSH_NULL", "PRECALL", "NOP", "EXTENDED_ARG")


def name_of(code: object) -> str:
    """Returns the name by which a config refers to a user's class or function."""
    if isinstance(code, str):
        return code
    module, member = inspect.getmodule(code), getattr(code, "__name__", "")
    if module and getattr(module, member, None) is code:
        if module.__name__ == "__main__":
            return MAIN + member
        if module.__name__.startswith("sissr_jax."):
            raise InputError(f"{member} is built in. Pass its name in a config, such as 'unet'.")
        if _is_the_users(module) and str(module.__file__).endswith(".py"):
            return f"{module.__file__}:{member}"
    word = re.sub(r"\W", "", getattr(getattr(code, "func", code), "__name__", type(code).__name__))
    member = f"{word}_{digest(code)[-6:]}"
    _unnamed[member] = code
    return MAIN + member


def find(name: str) -> object:
    """Returns the object that a name like `__main__.py:Net` refers to in this process."""
    member = name.removeprefix(MAIN)
    known = vars(sys.modules["__main__"]) | _unnamed
    if member not in known:
        raise InputError(
            f"{name} belongs to a notebook or script, and this process has not defined it. Run its "
            "definition again, or move it to a file and name it as my_file.py:name."
        )
    return known[member]


def digest(code: object) -> str:
    """Returns a digest of an object's bytecode, and of the user's values and code that it uses.

    It is the same wherever the definitions stand, but differs between versions of Python.
    """
    outline = repr(_Outline().of(code)).encode()
    return DIGEST_PREFIX + hashlib.sha256(outline).hexdigest()[:16]


class _Outline:
    """Describes objects as nested lists, without addresses, file names or line numbers."""

    def __init__(self) -> None:
        self._seen: dict[int, object] = {}

    def of(self, value: object) -> object:
        if isinstance(value, str | bytes | int | float | complex | range | Path | None):
            return repr(value)
        if isinstance(value, tuple):
            return [self.of(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(_Outline().of(item)) for item in value)
        if id(value) in self._seen:
            return list(self._seen).index(id(value))
        self._seen[id(value)] = value
        return self._of_object(value)

    def _of_object(self, value: object) -> object:
        if isinstance(value, list):
            return self.of(tuple(value))
        if isinstance(value, dict):
            return self.of(tuple(value.items()))
        if isinstance(value, CodeType):
            return self._of_bytecode(value)
        if isinstance(value, functools.partial):
            return self.of((value.func, value.args, value.keywords))
        if isinstance(value, property | functools.cached_property):
            return self.of(value.fget if isinstance(value, property) else value.func)
        if inspect.ismethod(value):
            return self.of((value.__func__, value.__self__))
        if isinstance(value, type):
            return self._of_class(value) if _is_the_users(value) else value.__qualname__
        if isinstance(value, ModuleType):
            return value.__name__.rpartition(".")[2]  # A neighbour may be in a private package.
        if isinstance(value, FunctionType) and _is_written_by_the_user(value):
            return self._of_function(value)
        if wrapped := getattr(value, "__wrapped__", None):  # As by `jit`, or by Linen.
            return self.of(wrapped)
        if hasattr(value, "tobytes"):
            with contextlib.suppress(Exception):  # A tracer has no value.
                return hashlib.sha256(value.tobytes()).hexdigest()
        if _is_the_users(type(value)):
            return self.of((type(value), getattr(value, "__dict__", None)))
        return str(getattr(value, "__qualname__", type(value).__qualname__))

    def _of_class(self, kind: type) -> object:
        members = {
            name: member
            for name, member in vars(kind).items()
            if not name.startswith("__") or isinstance(member, FunctionType)
        }
        return self.of((kind.__bases__, members))

    def _of_function(self, function: FunctionType) -> object:
        names = _names_in(function.__code__)
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        for module in [x for x in used if isinstance(x, ModuleType) and _is_the_users(x)]:
            used += [vars(module)[name] for name in names if name in vars(module)]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # It has not been assigned yet.
                used.append(cell.cell_contents)
        return self.of((function.__code__, function.__defaults__, function.__kwdefaults__, *used))

    def _of_bytecode(self, code: CodeType) -> object:
        steps = [step for step in dis.get_instructions(code) if step.opname not in _CALL_DETAILS]
        offsets, outline = [step.offset for step in steps], []
        for step in steps:
            argument = step.argval if isinstance(step.argval, str) else step.arg
            if step.opcode in dis.hasjrel:
                argument = bisect.bisect_left(offsets, step.argval)
            outline.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument))
        return [outline, code.co_varnames, self.of(code.co_consts)]


def _names_in(code: CodeType) -> list[str]:
    """Returns the global and attribute names in some bytecode and its nested functions."""
    names = [step.argval for step in dis.get_instructions(code) if step.opcode in dis.hasname]
    nested = (_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return list(dict.fromkeys([*names, *(name for more in nested for name in more)]))


def _is_written_by_the_user(function: FunctionType) -> bool:
    """A decorator copies `__module__` to its wrapper, but not the module of its globals."""
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    return module is None or _is_the_users(module)


def _is_the_users(definition: type | ModuleType) -> bool:
    """Returns whether a class or module is neither installed nor part of sissr."""
    module = inspect.getmodule(definition)
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    if not file or module.__name__.partition(".")[0] == "sissr_jax":
        return False
    return "site-packages" not in file and not file.startswith(tuple(_LIBRARIES))
