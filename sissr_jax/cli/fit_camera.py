"""Fit a camera's spectral sensitivities to cubes and their images, or to a chart."""

import argparse
import functools
from pathlib import Path

from sissr_jax.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    add_source = functools.partial(source.add_argument, nargs=2, type=Path)
    add_source("--pair", action="append", metavar=("CUBE", "IMAGE"), help="aligned, repeatable")
    add_source("--chart", metavar=("SPECTRA", "RGB"), help="two tables of the patches, in order")
    add, positive = parser.add_argument, arguments.positive
    add("-o", "--output", required=True, type=Path, help="the CSV file of sensitivities to write")
    add("--encoding", default="", choices=("linear", "srgb"), help="how to read untagged images")
    add("--smoothness", type=positive, default=0.01, help="the curvature penalty (default: 0.01)")
    add("--auto-exposed", action="store_true", help="fit a separate exposure for each image")
    arguments.add_force(parser)
    arguments.add_cube_options(parser)


def run(args: argparse.Namespace) -> None:
    from sissr_jax.files.cubes import read_cube
    from sissr_jax.files.images.linear import read_pairs
    from sissr_jax.files.tables.sensitivities import read_patches
    from sissr_jax.files.tables.spectra import read_chart_spectra
    from sissr_jax.optics.cameras import save_camera
    from sissr_jax.physics.calibration import Pair, fit_camera

    inputs = args.chart or [path for pair in args.pair for path in pair]
    arguments.check_outputs([args.output], inputs, args.force)
    if args.chart:
        _, wavelengths, spectra = read_chart_spectra(args.chart[0])
        pairs = [Pair(spectra, read_patches(args.chart[1]))]
    else:
        opened = functools.partial(read_cube, **arguments.cube_options(args))
        pairs, wavelengths = read_pairs(args.pair, opened, args.encoding)
    fit = fit_camera(pairs, wavelengths, **arguments.picked(args, "smoothness", "auto_exposed"))
    save_camera(args.output, fit.camera)
    colours = sum(len(pair.rgb) for pair in pairs)
    print(f"Wrote {args.output}: residual {fit.residual:.2%} of the signal, on {colours} colours")
