"""Write the mean spectrum of each region of a mask, or of each point in a table."""

import argparse
from pathlib import Path

from sissr_jax.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, where = parser.add_argument, parser.add_mutually_exclusive_group(required=True)
    add("cubes", nargs="+", type=Path, metavar="CUBE", help="one or more, on the same bands")
    where.add_argument(
        "--mask", type=Path, metavar="IMAGE", help="a number or colour for each region; 0 is none"
    )
    where.add_argument(
        "--points", type=Path, metavar="TABLE", help="x and y, and perhaps name, size or radius"
    )
    add("-o", "--output", required=True, type=Path, metavar="CSV", help="the table to write")
    add("--split", action="store_true", help="number the separate parts of the mask")
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--size", type=int, help="the side of a square around each point")
    extent.add_argument("--radius", type=float, help="the radius of a disc around each point")
    add("--spread", action="store_true", help="add the standard deviation in each band")
    add("--lab", action="store_true", help="add CIELAB of each mean")
    add("--light", default="D65", help="for --lab: a name, kelvin or a file (default: %(default)s)")
    add("--observer", default="cie1931", choices=("cie1931", "cie1964"), help="for --lab")
    arguments.add_force(parser)
    arguments.add_cube_options(parser)


def run(args: argparse.Namespace) -> None:
    from sissr_jax.measuring.extraction import extract
    from sissr_jax.reports.regions import check_name, write_regions

    inputs = [*args.cubes, args.mask, args.points, args.light]
    arguments.check_outputs([args.output], inputs, args.force)
    check_name(args.output)
    where = arguments.picked(args, "mask", "points", "split", "size", "radius")
    extras = arguments.picked(args, "spread", "lab", "light", "observer")
    table = extract(args.cubes, **where, **extras, **arguments.cube_options(args))
    write_regions(args.output, table, force=args.force)
    rows, bands = table.mean.shape
    print(f"Wrote {args.output}: {rows} {'spectrum' if rows == 1 else 'spectra'} of {bands} bands")
