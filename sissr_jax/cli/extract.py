"""Extract the mean spectrum of each region in a mask, or of each point in a table."""

import argparse
from pathlib import Path

from sissr_jax.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cubes", nargs="+", type=Path, metavar="CUBE", help="one or more cubes with the same bands")
    where = parser.add_mutually_exclusive_group(required=True).add_argument
    where("--mask", type=Path, metavar="IMAGE", help="one label or colour per region; 0 is ignored")
    where("--points", type=Path, metavar="TABLE", help="x, y and optionally name, size or radius")
    add("-o", "--output", required=True, type=Path, metavar="CSV", help="the table to write")
    add("--split", action="store_true", help="make each connected part of the mask a region")
    extent = parser.add_mutually_exclusive_group().add_argument
    extent("--size", type=int, help="average a square of this side around each point")
    extent("--radius", type=float, help="average a disc of this radius around each point")
    add("--spread", action="store_true", help="add the standard deviation in each band")
    add("--lab", action="store_true", help="add the CIELAB of each mean spectrum")
    add("--light", default="D65", help=f"for --lab: {arguments.ILLUMINANT_HELP}")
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
