"""Extract the mean spectrum of each region or point, from cubes or straight from photos."""

import argparse
from pathlib import Path

from sissr_jax.cli import arguments, model_arguments
from sissr_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="CUBE|PHOTO", help="files, or folders of them")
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
    add("--delta-e", action="store_true", help="add CIELAB, and CIEDE2000 from the first input")
    add("--light", default="D65", help=f"for --lab: {arguments.ILLUMINANT_HELP}")
    add("--observer", default="cie1931", choices=("cie1931", "cie1964"), help="for --lab")
    arguments.add_force(parser)
    arguments.add_cube_options(parser)
    photos = parser.add_argument_group("measuring photos")
    photos.add_argument(
        "--calibration", type=Path, metavar="JSON", help="from `reconstruct --save-calibration`"
    )
    model_arguments.add(photos)


def run(args: argparse.Namespace) -> int:
    from sissr_jax.measuring.extraction import extract
    from sissr_jax.photos.folders import photos_or_cubes
    from sissr_jax.reports.regions import check_name, write_regions

    files, are_photos = args.inputs, True
    if not args.calibration and not model_arguments.are_given(args):
        files, are_photos = photos_or_cubes(args.inputs, skip=[args.mask])
    inputs = [*files, args.mask, args.points, args.light, args.calibration, args.model]
    arguments.check_outputs([args.output], inputs, args.force)
    check_name(args.output)
    options = arguments.picked(args, "mask", "points", "split", "size", "radius")
    options |= arguments.picked(args, "spread", "lab", "delta_e", "light", "observer")
    for_cubes = arguments.cube_options(args)
    if are_photos:
        from sissr_jax.photos.series import extract_photos  # It imports JAX.

        if given := [name for name, value in for_cubes.items() if value is not None]:
            raise InputError(f"--{given[0].replace('_', '-')} is for cubes. Remove it for photos.")
        if args.light != "D65" and not (args.lab or args.delta_e):
            raise InputError(
                "Here --light is only for --lab. For the photos' illuminant, pass it to `sissr "
                "reconstruct --save-calibration`, and use that calibration."
            )
        model = model_arguments.load(args)
        table = extract_photos(files, calibration=args.calibration, model=model, **options)
    else:
        table = extract(files, **options, **for_cubes)
    write_regions(args.output, table, force=args.force)
    rows, bands = table.mean.shape
    print(f"Wrote {args.output}: {rows} {'spectrum' if rows == 1 else 'spectra'} of {bands} bands")
    return 1 if table.failed else 0
