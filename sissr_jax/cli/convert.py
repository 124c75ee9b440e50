"""Convert a cube's format, resample its bands, or calibrate counts to reflectance."""

import argparse
import dataclasses
import logging
from pathlib import Path

import sissr_jax
from sissr_jax.cli import arguments
from sissr_jax.errors import InputError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, help="a cube, or a folder of band images")
    add("output", type=Path, help="a .mat, .hdr, .tif, .exr, .h5, .npz or .npy file, or a folder")
    add("--resample", metavar="BANDS", help="the new wavelengths, as 400:700:10 or a list")
    add("--divide", type=arguments.positive, default=1.0, help="divide all values by this")
    add("--quantity", choices=("radiance", "reflectance", "unknown"), help="relabel the values")
    add("--mat-version", choices=("5", "7.3"), help="for .mat (default: 5, if the cube fits)")
    add("--interleave", choices=("bsq", "bil", "bip"), help="for ENVI (default: by suffix, or bsq)")
    arguments.add_force(parser)
    add = parser.add_argument_group("calibration from counts to reflectance").add_argument
    add("--white", type=Path, metavar="CUBE", help="a frame, line scan or spectrum of a white tile")
    add("--dark", type=Path, metavar="CUBE", help="the same, taken with the shutter closed")
    add(
        "--white-reflectance",
        type=_number_or_path,
        metavar="NUMBER|TABLE",
        help="the reflectance of the white tile (default: 1)",
    )
    add("--average-lines", action="store_true", help="average even a full-size reference's lines")
    arguments.add_cube_options(parser)
    arguments.add_cube_options(parser, only="white")
    arguments.add_cube_options(parser, only="dark")


def run(args: argparse.Namespace) -> None:
    from sissr_jax.files.cubes import cube_files, open_cube, write_cube
    from sissr_jax.files.cubes.metadata import metadata_names
    from sissr_jax.files.wavelengths import parse_grid, required

    named = (args.input, args.white, args.dark, args.white_reflectance)
    inputs = [name for name in named if isinstance(name, Path)]
    arguments.check_outputs(cube_files(args.output), inputs, force=True)
    cube = open_cube(args.input, **arguments.cube_options(args))
    if args.white:
        cube = _calibrated(cube, args)
    elif args.dark or args.white_reflectance is not None or args.average_lines:
        raise InputError("Calibration needs a white reference. Pass one with --white.")
    cube = cube.divided(args.divide)
    cube = dataclasses.replace(cube, quantity=args.quantity or cube.quantity)
    if args.resample:
        cube = dataclasses.replace(cube, wavelengths=required(cube, args.input))
        cube = cube.resampled(parse_grid(args.resample))
    options = {"mat_version": args.mat_version, "interleave": args.interleave}
    write_cube(args.output, cube, force=args.force, **options)

    if args.output.suffix.lower() == ".npy" and (lost := metadata_names(cube)):
        risk = "" if cube.good.all() else ", or the bad bands will be read as good ones"
        logger.warning("An .npy file cannot hold the %s. Use .npz%s.", ", ".join(lost), risk)
    line = f"Wrote {args.output}: {'x'.join(map(str, cube.data.shape))}"
    if args.white:
        line += f", reflectance ({cube.notes['calibration']})"
    if cube.divisor != 1:
        divided = "then" if args.white else "the source's values"
        line += f", {divided} divided by {cube.divisor:g}"
    print(line)


def _calibrated(counts: "sissr_jax.Cube", args: argparse.Namespace) -> "sissr_jax.Cube":
    from sissr_jax.measuring.counts import calibrate
    from sissr_jax.measuring.references import open_reference

    if args.quantity not in (None, "reflectance"):
        raise InputError(f"--white gives reflectance. Remove --quantity {args.quantity}.")
    white = open_reference(args.white, counts, **arguments.cube_options(args, "white"))
    dark = args.dark and open_reference(args.dark, counts, **arguments.cube_options(args, "dark"))
    tile = 1.0 if args.white_reflectance is None else args.white_reflectance
    return calibrate(counts, white, dark, white_reflectance=tile, average_lines=args.average_lines)


def _number_or_path(text: str) -> float | Path:
    from sissr_jax.files.tables.cells import to_cell

    number = to_cell(text, line=0).number
    return Path(text) if number is None else number
