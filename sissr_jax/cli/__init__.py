"""The `sissr` command.

A command is a module here with `add_arguments(parser)` and `run(args)`. It imports the library
inside `run`, so that `--help` answers at once. Results go to stdout and progress to stderr.
"""

import argparse
import contextlib
import importlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import sissr_jax
from sissr_jax.cli.compile_cache import keeping_compiled_programs
from sissr_jax.errors import DivergenceError, InputError, needing_memory
from sissr_jax.files.atomic import refuse_url

COMMANDS: tuple[str, ...] = ("reconstruct", "view", "demo", "train", "evaluate", "sweep", "report")
COMMANDS += ("replay", "export", "import_")
COMMANDS += ("info", "convert", "extract", "simulate", "fit_camera", "compare", "study")
_TRAINING = ("train", "sweep")
_COMPUTING = (*_TRAINING, "demo", "evaluate", "report", "reconstruct", "extract", "compare")
_LESS_MEMORY = "Use smaller images, or close other programs to free memory."
_STOPS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


class _EachWarningOnce(logging.Filter):
    """A sweep or a report opens the same files many times."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        is_new = record.getMessage() not in self._shown
        self._shown.add(record.getMessage())
        return is_new


def run() -> NoReturn:
    """Runs the program. On Linux, it first restarts the process with huge pages enabled.

    Huge pages avoid most page faults on large arrays, and glibc reads the setting only at startup.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    computes = sys.argv[1:2] and sys.argv[1] in _COMPUTING
    if computes and sys.platform == "linux" and "glibc.malloc.hugetlb" not in tunables:
        os.environ["GLIBC_TUNABLES"] = f"{tunables}:glibc.malloc.hugetlb=1".lstrip(":")
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    sys.exit(main())


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    logger = logging.getLogger("sissr_jax")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.handlers[0].addFilter(_EachWarningOnce())
    logger.setLevel(logging.INFO)
    # tfds and orbax warn of routine things, and log the errors that they also raise.
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # Our readers report the damage.
    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = _show_unless_echo
    try:
        args = _parse(argv)
        command = args.parser.prog.split()[-1]
        if command not in _TRAINING:  # So it can share a GPU with a training run.
            os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        # Several hosts use no cache, and need XLA's log, which the cache would hide.
        is_multi_host = command == "train" and (args.distributed or args.coordinator)
        cache = contextlib.nullcontext() if is_multi_host else keeping_compiled_programs()
        with unwinding_on_signals(), cache, needing_memory(_LESS_MEMORY):
            return args.run(args) or 0
    except (InputError, DivergenceError, OSError) as error:
        print(f"sissr: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("sissr: interrupted.", file=sys.stderr)
        return 130


def _show_unless_echo(lost: "sys.UnraisableHookArgs") -> None:
    """Hides the tracebacks that tensorstore prints for other arrays after one fails to load."""
    if str(lost.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(lost)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="sissr", description="Estimate spectra from RGB images.")
    parser.add_argument("--version", action="version", version=f"sissr {sissr_jax.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        command = commands.add_parser(
            name.rstrip("_").replace("_", "-"),
            help=module.__doc__,
            description=module.__doc__,
            allow_abbrev=False,
        )
        command.set_defaults(run=module.run, parser=command)
        module.add_arguments(command)

    # `--config.FIELD=VALUE` cannot be declared, since the fields depend on the config.
    args, rest = parser.parse_known_args(argv)
    if rest and "config" not in args:
        args.parser.error(f"unrecognized arguments: {' '.join(rest)}")
    args.overrides = rest
    for value in vars(args).values():
        if isinstance(value, Path):
            refuse_url(value)
    return args


@contextlib.contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Makes SIGTERM and SIGHUP raise `SystemExit`, so that partial files are removed."""
    report = sys.unraisablehook

    def signal_again(lost: "sys.UnraisableHookArgs") -> None:
        # Python drops what is raised inside a callback of the garbage collector, and JAX has one.
        if isinstance(lost.exc_value, _Stopped | KeyboardInterrupt):
            number = getattr(lost.exc_value, "number", signal.SIGINT)
            threading.Timer(0.05, signal.raise_signal, [number]).start()
        else:
            report(lost)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in _STOPS:
                if signal.getsignal(number) == signal.SIG_DFL:  # Keep a handler such as nohup's.
                    signal.signal(number, _stop)
                    stack.callback(signal.signal, number, signal.SIG_DFL)
            sys.unraisablehook = signal_again
            stack.callback(setattr, sys, "unraisablehook", report)
        yield


class _Stopped(SystemExit):
    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


def _stop(number: int, frame: object) -> NoReturn:
    raise _Stopped(number)
