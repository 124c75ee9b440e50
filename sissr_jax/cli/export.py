"""Export a run's model to a single file, which loads without the training data."""

import argparse
from pathlib import Path

import sissr_jax
from sissr_jax.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="RUN", type=Path, help="the workdir of a training run")
    add("-o", "--output", required=True, type=Path, help="the .npz file to write")
    add("--checkpoint", default="best", choices=("best", "last"), help="default: best")
    add("--consistent", action="store_true", help="turn the consistency projection on by default")
    add("--notice", type=Path, metavar="FILE", help="a text file with the weights' licence terms")
    arguments.add_force(parser)


def run(args: argparse.Namespace) -> None:
    options = arguments.picked(args, "checkpoint", "consistent", "notice", "force")
    model = sissr_jax.export_model(args.folder, args.output, **options)
    size = args.output.expanduser().stat().st_size / 1e6
    print(
        f"Wrote {args.output} ({size:.2f} MB). It reads photos with the encoding {model.encoding}"
    )
