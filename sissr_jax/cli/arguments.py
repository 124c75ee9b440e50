"""Arguments that several commands share."""

import argparse
import math
from pathlib import Path

from sissr_jax.errors import InputError


def add_config(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    """Adds --config and --workdir."""
    parser.add_argument(
        "--config",
        required=default is None,
        default=default,
        metavar="NAME[:k=v,...]",
        help="a config file, or one that is shipped: demo, cave, ntire2020, open_question",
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
