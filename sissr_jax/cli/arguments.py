"""Arguments that several commands share."""

import argparse
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sissr_jax.errors import InputError
from sissr_jax.files.atomic import refuse_outputs, split_choice


def add_config(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    """Adds --config and --workdir."""
    parser.add_argument(
        "--config",
        required=default is None,
        default=default,
        metavar="NAME[:k=v,...]",
        help="a config file, or one that is shipped: demo, cave, ntire2020, arad_1k, folder, ...",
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
    """Reads such numbers, with commas between them."""
    return [positive(word) for word in text.split(",")]


def names(text: str) -> list[str]:
    """Reads names, with commas between them."""
    return [word.strip() for word in text.split(",")]


def picked(args: argparse.Namespace, *options: str) -> dict[str, Any]:
    """Returns some options as keyword arguments."""
    return {option: getattr(args, option) for option in options}


def add_cube_options(parser: argparse.ArgumentParser, only: str = "") -> None:
    """Adds the options that settle what a cube file leaves open, or a set for `only` one file."""
    title = f"for the {only} alone" if only else "where a cube file does not say"
    add, start = parser.add_argument_group(title).add_argument, f"--{only}-" if only else "--"
    add(f"{start}variable", metavar="NAME", help="the array that is the cube")
    add(f"{start}band-axis", type=int, metavar="AXIS", help="the stored axis of the bands")
    add(f"{start}wavelengths", metavar="NM", help="its bands: 400:700:10, FIRST,LAST or a list")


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


def add_precision(parser: argparse._ActionsContainer) -> None:
    """Adds --precision."""
    parser.add_argument(
        "--precision",
        type=str.lower,
        default="float32",
        choices=("float32", "tf32", "bfloat16"),
        help="of the backbone; the last two are faster on a GPU, and less exactly invariant",
    )


def add_force(parser: argparse.ArgumentParser) -> None:
    """Adds --force."""
    parser.add_argument("--force", action="store_true", help="replace an existing output")
