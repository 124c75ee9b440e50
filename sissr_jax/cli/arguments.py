"""Arguments that several commands share."""

import argparse
import importlib
import math
import pkgutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sissr_jax.errors import InputError
from sissr_jax.files.atomic import refuse_outputs, split_choice

ILLUMINANT_HELP = "a CIE illuminant, a temperature such as 3200K, or FILE[:NAME] (default: D65)"


def add_config(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    """Adds --config and --workdir."""
    folders = importlib.import_module("sissr_jax.experiments").__path__
    built_in = [m.name for m in pkgutil.iter_modules(folders) if m.name != "common"]
    parser.add_argument(
        "--config",
        required=default is None,
        default=default,
        metavar="NAME[:k=v,...]",
        help=f"a config file, or a built-in config: {', '.join(built_in)}",
    )
    parser.add_argument("--workdir", required=True, type=Path, help="the folder to write to")
    parser.epilog = "Set any field of the config with --config.FIELD=VALUE, as in --config.seed=1."


def settings(args: argparse.Namespace) -> dict[str, str]:
    """Reads the --config.FIELD=VALUE arguments. Without a value, a field is set to true."""
    found: dict[str, str] = {}
    waiting = None
    for word in args.overrides:
        if word.startswith("--config."):
            key, equals, value = word.removeprefix("--config.").partition("=")
            found[key], waiting = (value, None) if equals else ("true", key)
        elif waiting and not word.startswith("--"):
            found[waiting], waiting = word, None
        else:
            raise InputError(
                f"Unknown option {word}. Set a field as --config.FIELD=VALUE, "
                f"or see `{args.parser.prog} --help`."
            )
    return found


def positive(text: str) -> float:
    """Reads a finite number above zero."""
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def positives(text: str) -> list[float]:
    """Reads a comma-separated list of finite numbers above zero."""
    return [positive(word) for word in text.split(",")]


def names(text: str) -> list[str]:
    """Reads a comma-separated list of names."""
    return [word.strip() for word in text.split(",")]


def picked(args: argparse.Namespace, *options: str) -> dict[str, Any]:
    """Returns some options as keyword arguments."""
    return {option: getattr(args, option) for option in options}


def add_cube_options(parser: argparse.ArgumentParser, only: str = "") -> None:
    """Adds the options for reading an ambiguous cube file, or a set for `only` one input."""
    title = f"overrides for the {only} file" if only else "reading an ambiguous cube file"
    add, start = parser.add_argument_group(title).add_argument, f"--{only}-" if only else "--"
    add(f"{start}variable", metavar="NAME", help="the name of the array that holds the cube")
    add(f"{start}band-axis", type=int, metavar="AXIS", help="the array's band axis, from 0")
    add(f"{start}wavelengths", metavar="NM", help="band centres: 400:700:10, FIRST,LAST or a list")


def cube_options(args: argparse.Namespace, only: str = "") -> dict[str, Any]:
    """Returns those options as arguments of `read_cube`."""
    names, given = ("variable", "band_axis", "wavelengths"), vars(args)
    specific = {name: given.get(f"{only}_{name}") for name in names}
    return {name: given[name] if specific[name] is None else specific[name] for name in names}


def check_outputs(outputs: list[Path], inputs: Iterable[str | Path | None], force: bool) -> None:
    """Calls `refuse_outputs` with every file of each input, such as an ENVI header's data."""
    from sissr_jax.files.cubes import cube_files

    files = [file for name in inputs if name for file in cube_files(split_choice(name)[0])]
    refuse_outputs(outputs, files, force)


def add_channels(parser: argparse._ActionsContainer) -> None:
    """Adds --channels, which goes with --camera."""
    parser.add_argument(
        "--channels",
        default="",
        metavar="NAMES|all",
        help="the columns of the camera's table, as in R,G,B,NIR (default: R,G,B)",
    )


def add_precision(parser: argparse._ActionsContainer) -> None:
    """Adds --precision."""
    parser.add_argument(
        "--precision",
        type=str.lower,
        default="float32",
        choices=("float32", "tf32", "bfloat16"),
        help="backbone precision (default: float32); the others trade invariance for GPU speed",
    )


def add_stored_code(parser: argparse._ActionsContainer) -> None:
    """Adds --stored-code."""
    parser.add_argument(
        "--stored-code",
        action="store_true",
        help="execute the copy of its custom code that a run keeps; only for runs that you trust",
    )


def add_force(parser: argparse.ArgumentParser) -> None:
    """Adds --force."""
    parser.add_argument("--force", action="store_true", help="replace an existing output")
