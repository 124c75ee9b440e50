"""Turn a sweep or a run into a page, with CSV and LaTeX tables."""

import argparse
from pathlib import Path

import sissr_jax
from sissr_jax.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, help="the workdir of a sweep or a run")
    add("-o", "--output", metavar="DIR", type=Path, help="default: DIR/report")
    add("--measures", type=arguments.names, default=(), help="names, or all")
    add("--split", default="test", choices=("test", "validation"))
    add("--baseline", metavar="NAME", default="", help="test each row against this, such as ssr")
    arguments.add_force(parser)
    custom = parser.add_argument_group("code of your own that may run, if a run has to be scored")
    for option in ("--backbone", "--method", "--data"):
        custom.add_argument(
            option, metavar="FILE.py:NAME", action="append", default=[], help="repeatable"
        )


def run(args: argparse.Namespace) -> None:
    options = ("measures", "split", "baseline", "backbone", "method", "data", "force")
    found = sissr_jax.report(args.folder, args.output, **arguments.picked(args, *options))
    print(f"{found}\n\nThe report is {found.page}")
