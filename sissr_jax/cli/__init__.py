"""The `sissr` command.

A command is a module here with `add_arguments(parser)` and `run(args)`. It imports the library
inside `run`, so that `--help` answers at once. Results go to stdout and progress to stderr.
"""

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from sissr_jax.errors import InputError

COMMANDS: tuple[str, ...] = ("reconstruct", "view", "demo", "train", "evaluate", "sweep", "report")
COMMANDS += ("export", "import_")
COMMANDS += ("info", "convert", "simulate", "fit_camera", "compare", "study")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    logger = logging.getLogger("sissr_jax")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.ERROR)  # tfds and orbax warn of routine things.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # Damage gets a message of ours.
    _keep_compiled_programs()
    try:
        args = _parse(argv)
        return args.run(args) or 0
    except (InputError, FloatingPointError, OSError) as error:
        print(f"sissr: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("sissr: interrupted.", file=sys.stderr)
        return 130


def _keep_compiled_programs() -> None:
    """Turns on JAX's persistent cache, unless the user has set it. JAX reads this on import."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(caches / "sissr" / "compiled")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**30))


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="sissr", description="A spectrum for every pixel of an RGB image.")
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
    return args
