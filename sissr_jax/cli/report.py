"""Write an HTML report of a sweep or a run, with CSV and LaTeX tables and PDF figures."""

import argparse
from pathlib import Path

import sissr_jax
from sissr_jax.cli import arguments


def square(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, help="the workdir of a sweep or a run")
    add(
        "-o", "--output", metavar="OUT", type=Path, help="the folder to write (default: DIR/report)"
    )
    add(
        "--measures",
        type=arguments.names,
        default=(),
        help="comma-separated names, all, or FILE.py:NAME",
    )
    add("--split", default="test", choices=("test", "validation"), help="default: test")
    add("--baseline", metavar="NAME", default="", help="test each row against a baseline, like ssr")
    add(
        "--predictions",
        metavar="LABEL=FOLDER",
        action="append",
        default=[],
        help="add a row for a folder with a predicted cube for each scene; can be repeated",
    )
    add(
        "--camera",
        metavar="CAMERAS",
        action="append",
        default=[],
        help="also score with a camera, or a table or folder of them; can be repeated",
    )
    add("--channels", metavar="NAMES", default="", help="the columns of those cameras to use")
    arguments.add_force(parser)

    add = parser.add_argument_group("the figures and the LaTeX table of a paper").add_argument
    add("--scene", metavar="NAME", default="", help="the scene to show (default: the first)")
    add("--bands", metavar="NM,NM", type=arguments.positives, default=(), help="of its error maps")
    add("--patch", metavar="X,Y,SIZE", type=square, default=(), help="a patch's centre and side")
    add(
        "--label",
        dest="labels",
        metavar="LABEL=ROW",
        action="append",
        default=[],
        help="name a row, which is selected like a baseline; can be repeated",
    )
    add(
        "--columns",
        metavar="[HEADING=]KEY,...",
        default=(),
        help="the table's columns, as in name,Width=options.width,mrae,psnr,parameters",
    )
    add(
        "--uncertainty",
        default="seeds",
        choices=("seeds", "interval", "none"),
        help="what follows a mean in the table (default: the standard deviation over seeds)",
    )

    group = parser.add_argument_group("custom code that may be run to score or show a run")
    add = group.add_argument
    for option in ("--backbone", "--method", "--data"):
        add(option, metavar="FILE.py:NAME", action="append", default=[], help="can be repeated")
    arguments.add_stored_code(group)


def run(args: argparse.Namespace) -> None:
    options: tuple[str, ...] = ("measures", "split", "baseline", "camera", "channels")
    options += ("predictions", "backbone", "method", "data", "stored_code", "force")
    options += ("scene", "bands", "patch", "labels", "columns", "uncertainty")
    found = sissr_jax.report(args.folder, args.output, **arguments.picked(args, *options))
    print(f"{found}\n\nThe report is {found.page}")
