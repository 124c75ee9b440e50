"""Fit a camera's curves to cubes and their images, or to a chart."""

import argparse
from pathlib import Path
from typing import Any

from sissr_jax.cli import arguments
from sissr_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    two: dict[str, Any] = {"nargs": 2, "type": Path}
    source("--pair", action="append", metavar=("CUBE", "IMAGE"), help="repeatable", **two)
    source("--chart", metavar=("SPECTRA", "RGB"), help="two tables, patches in one order", **two)
    add = parser.add_argument
    add("-o", "--output", required=True, type=Path, help="the CSV file of curves")
    add("--encoding", default="", choices=("linear", "srgb"), help="of untagged 8-bit images")
    add("--smoothness", type=arguments.positive, default=0.01, help="default: %(default)s")
    add("--auto-exposed", action="store_true", help="each image has an exposure of its own")
    arguments.add_force(parser)
    arguments.add_reading(parser)


def run(args: argparse.Namespace) -> None:
    from sissr_jax.files.atomic import refuse_outputs
    from sissr_jax.files.camera_files import read_patches
    from sissr_jax.files.cameras import save_camera
    from sissr_jax.files.cubes import cube_files, read_cube
    from sissr_jax.files.images import read_linear_rgb
    from sissr_jax.files.spectra import read_spectra
    from sissr_jax.files.wavelengths import required
    from sissr_jax.physics.bands import same_bands
    from sissr_jax.physics.calibration import Pair, fit_camera, sample_pair

    inputs = [file for cube, image in args.pair or () for file in (*cube_files(cube), image)]
    refuse_outputs([args.output], args.chart or inputs, args.force)
    pairs, grids = [], []
    if args.chart:
        _, wavelengths, spectra = read_spectra(args.chart[0])
        pairs, grids = [Pair(spectra, read_patches(args.chart[1]))], [wavelengths]
    for cube_path, image_path in args.pair or ():
        cube = read_cube(cube_path, **arguments.reading(args))
        grids.append(required(cube, cube_path))
        if not same_bands(grids[0], grids[-1]):
            raise InputError(f"{cube_path} has other bands than the first cube. Resample it.")
        image = read_linear_rgb(image_path, args.encoding, allow_nan=True)
        pairs.append(sample_pair(cube.data, image))

    fit = fit_camera(pairs, grids[0], smoothness=args.smoothness, auto_exposed=args.auto_exposed)
    save_camera(args.output, fit.camera)
    colours = sum(len(pair.rgb) for pair in pairs)
    print(f"Wrote {args.output}: residual {fit.residual:.2%} of the signal, on {colours} colours")
