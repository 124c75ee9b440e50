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
    add("--mat-version", choices=("5", "7.3"), help="for .mat (default: 5, if the cube fits)")
    add(
        "--interleave", choices=("bsq", "bil", "bip"), help="for ENVI (default: the suffix, or bsq)"
    )
    arguments.add_force(parser)
    arguments.add_reading(parser)


def run(args: argparse.Namespace) -> None:
    from sissr_jax.files.atomic import refuse_outputs
    from sissr_jax.files.cubes import cube_files, open_cube, write_cube
    from sissr_jax.files.formats.facts import in_words
    from sissr_jax.files.wavelengths import parse_grid, required

    refuse_outputs(cube_files(args.output), cube_files(args.input), force=True)
    cube = open_cube(args.input, **arguments.reading(args)).divided(args.divide)
    cube = dataclasses.replace(cube, quantity=args.quantity or cube.quantity)
    if args.resample:
        cube = dataclasses.replace(cube, wavelengths=required(cube, args.input))
        cube = cube.resampled(parse_grid(args.resample))
    options = {"mat_version": args.mat_version, "interleave": args.interleave}
    write_cube(args.output, cube, force=args.force, **options)

    if args.output.suffix.lower() == ".npy" and (lost := in_words(cube)):
        logger.info("An .npy file cannot hold the %s. Use .npz to keep them.", ", ".join(lost))
    line = f"Wrote {args.output}: {'x'.join(map(str, cube.data.shape))}"
    if cube.divisor != 1:
        line += f", the source's values divided by {cube.divisor:g}"
    print(line)
