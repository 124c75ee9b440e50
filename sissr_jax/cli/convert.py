"""Write a cube in another format, or on other bands."""

import argparse
import dataclasses
import logging
from pathlib import Path

from sissr_jax.cli import arguments

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, help="a cube, or a folder of band images")
    add("output", type=Path, help=".mat, .hdr, .tif, .exr, .h5, .npz, .npy, or a new folder")
    add("--resample", metavar="BANDS", help="the new wavelengths, as 400:700:10 or a list")
    add("--divide", type=arguments.positive, default=1.0, help="a divisor, which is recorded")
    add("--quantity", choices=("radiance", "reflectance", "unknown"), help="what the cube holds")
    add("--mat-version", choices=("5", "7.3"), default="5", help="for .mat (default: 5)")
    add(
        "--interleave", choices=("bsq", "bil", "bip"), default="bsq", help="for ENVI (default: bsq)"
    )
    arguments.add_force(parser)
    arguments.add_reading(parser)


def run(args: argparse.Namespace) -> None:
    from sissr_jax.files.cubes import open_cube, write_cube
    from sissr_jax.files.wavelengths import parse_grid, required

    cube = open_cube(args.input, **arguments.reading(args)).divided(args.divide)
    cube = dataclasses.replace(cube, quantity=args.quantity or cube.quantity)
    if args.resample:
        cube = dataclasses.replace(cube, wavelengths=required(cube, args.input))
        cube = cube.resampled(parse_grid(args.resample))
    options = {"mat_version": args.mat_version, "interleave": args.interleave}
    write_cube(args.output, cube, force=args.force, **options)

    if args.output.suffix.lower() == ".npy" and cube.wavelengths is not None:
        logger.info("An .npy file cannot hold the wavelengths. Use .npz to keep them.")
    divided = f", the source's values divided by {cube.divisor:g}" * (cube.divisor != 1)
    print(f"Wrote {args.output}: {'x'.join(map(str, cube.data.shape))}{divided}")
