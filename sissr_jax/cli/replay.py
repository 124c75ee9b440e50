"""Repeat the step at which a run diverged, and show the operation that gave a NaN."""

import argparse
from pathlib import Path

import sissr_jax
from sissr_jax.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", type=Path, help="the workdir of the training")
    group = parser.add_argument_group("the run's custom code, which is then executed")
    group.add_argument("--backbone", metavar="FILE.py:NAME")
    group.add_argument("--method", metavar="FILE.py:NAME")
    group.add_argument("--loss", help="the whole loss, as in train.loss")
    arguments.add_stored_code(group)


def run(args: argparse.Namespace) -> None:
    options = arguments.picked(args, "backbone", "method", "loss", "stored_code")
    terms = sissr_jax.replay(args.folder, **options)
    values = ", ".join(f"{name} is {value:.4g}" for name, value in terms.items())
    print(f"The loss and its gradient are finite: {values}.")
