"""The arguments that choose a model for photos."""

import argparse
from typing import TYPE_CHECKING

from sissr_jax.cli import arguments

if TYPE_CHECKING:
    from sissr_jax.models import Model

_OPTIONS = ("method", "backbone", "stored_code", "consistent", "self_ensemble", "precision")


def add(group: argparse._ActionsContainer) -> None:
    """Adds --model and the options of `load_model`."""
    add, switch = group.add_argument, argparse.BooleanOptionalAction
    add("--model", metavar="NAME|FILE|RUN", help="default: the pretrained model, photo")
    add("--consistent", action=switch, help="consistency projection (default: set by the model)")
    add("--self-ensemble", action="store_true", help="average over the 8 flips and rotations")
    add("--method", help="another wrapper for the same weights, such as ssr_n, or FILE.py:NAME")
    add("--backbone", metavar="FILE.py:NAME", help="the model's custom backbone, if it has one")
    arguments.add_stored_code(group)
    arguments.add_precision(group)


def are_given(args: argparse.Namespace) -> bool:
    """Returns whether any of them differs from its default."""
    return any(getattr(args, x) != args.parser.get_default(x) for x in ("model", *_OPTIONS))


def load(args: argparse.Namespace) -> "Model":
    """Opens the model that they choose."""
    from sissr_jax.models import load_model

    return load_model(args.model, **arguments.picked(args, *_OPTIONS))
