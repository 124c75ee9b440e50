"""Write an interactive HTML page that shows a cube and its spectra."""

import argparse
from pathlib import Path

from sissr_jax.cli import arguments
from sissr_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cube", type=Path, help="a cube; any NAME_low and NAME_high are shown as its interval")
    add("-o", "--output", required=True, type=Path, metavar="PAGE.html", help="the page to write")
    add("--reference", type=Path, help="the ground-truth cube, for an error map")
    arguments.add_force(parser)
    arguments.add_cube_options(parser)
    arguments.add_cube_options(parser, only="reference")


def run(args: argparse.Namespace) -> None:
    from sissr_jax.files.cubes import open_cube
    from sissr_jax.photos.intervals import find_interval
    from sissr_jax.reports.viewer import write_viewer

    if args.output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{args.output} is not an HTML file name. End it with .html.")
    arguments.check_outputs([args.output], [args.cube, args.reference], args.force)
    options = arguments.cube_options(args)
    cube = open_cube(args.cube, **options)
    reference = args.reference and open_cube(
        args.reference, **arguments.cube_options(args, "reference")
    )
    interval = find_interval(args.cube, cube, lambda bound: open_cube(bound, **options))
    title, reference_name = args.cube.resolve().name, ""
    if args.reference:
        path = args.reference.resolve()
        reference_name = f"{path.parent.name}/{path.name}" if path.name == title else path.name
    write_viewer(args.output, cube, title, reference, interval, reference_name)
    print(f"Wrote {args.output}. Open it in a browser.")
