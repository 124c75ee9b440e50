"""Score an estimated cube or table against a reference, by default with all 15 measures."""

import argparse
import logging
import math
from pathlib import Path

from sissr_jax.cli import arguments
from sissr_jax.errors import InputError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, positive = parser.add_argument, arguments.positive
    add("reference", type=Path, help="the ground-truth cube, or a table of measured spectra")
    add("estimate", type=Path, help="the reconstructed cube, or a table from `extract`")
    add(
        "--measures",
        type=arguments.names,
        default="all",
        help="comma-separated names, all (the default), or FILE.py:NAME",
    )
    add("--peak", type=positive, default=1.0, help="the value of white, as for PSNR (default: 1)")
    add("--floor", type=positive, default=0.0, help="exclude reference values below this from MRAE")
    add("--illuminant", default="D65", help=f"{arguments.ILLUMINANT_HELP}; use E for radiance")
    add("--observer", default="cie1931", choices=("cie1931", "cie1964"), help="default: cie1931")
    add(
        "--ssim-window",
        default="uniform",
        choices=("uniform", "gaussian"),
        help="MSSIM's window: uniform 7x7 (the default) or Gaussian 11x11",
    )
    add("--resample", action="store_true", help="resample the estimate to the reference's bands")
    add("--json", action="store_true", help="print JSON")
    add("-o", "--output", metavar="DIR", type=Path, help="write error maps and per-band errors")
    arguments.add_force(parser)
    arguments.add_cube_options(parser)
    arguments.add_cube_options(parser, only="estimate")


def run(args: argparse.Namespace) -> None:
    from sissr_jax.evaluation.comparison import compare
    from sissr_jax.evaluation.scores import measure_names
    from sissr_jax.evaluation.table_comparison import pair_tables
    from sissr_jax.files.cubes import read_cube
    from sissr_jax.physics.bands import describe
    from sissr_jax.reports import comparison as report
    from sissr_jax.reports import text

    names = measure_names(args.measures)
    are_tables = _are_tables(args)
    files = report.FILES_FOR_TABLES if are_tables else report.FILES
    outputs = [args.output / name for name in files if args.output]
    arguments.check_outputs(outputs, [args.reference, args.estimate, args.illuminant], args.force)
    if are_tables:
        labels, reference, estimate = pair_tables(args.reference, args.estimate)
    else:
        reference = read_cube(args.reference, **arguments.cube_options(args))
        estimate = read_cube(args.estimate, **arguments.cube_options(args, only="estimate"))
    options = arguments.picked(args, "resample", "illuminant", "observer", "ssim_window")
    comparison, wavelengths = compare(
        reference, estimate, peak=args.peak, floor=args.floor, names=names, **options
    )
    scores = comparison.scores()
    if are_tables and wavelengths is not None:
        logger.info("Reflectances are compared as fractions, in %s.", describe(wavelengths))
        by_row = comparison.by_row()
        if args.output:
            report.write_pairs(args.output, labels, by_row)
        if not args.json:
            print(report.format_pairs(labels, by_row), end="\n\n")
    else:
        logger.info(report.scale(reference, estimate, args.peak))
        if "mssim" in scores and math.isnan(scores["mssim"].value):
            logger.warning("MSSIM needs at least one whole window of finite values.")
        if args.output:
            report.write_maps(comparison, args.output)
    if args.output:
        report.write_bands(comparison, wavelengths, args.output)
    entries = {
        name: {"value": value, "unit": comparison.measures[name].unit}
        | ({"left_out": n} if n else {})
        for name, (value, n) in scores.items()
    }
    for name in entries.keys() & report.WITH_PEAK:
        entries[name]["peak"] = args.peak
    print(text.to_json(entries) if args.json else report.format_scores(scores, args.peak))


def _are_tables(args: argparse.Namespace) -> bool:
    from sissr_jax.files.tables.spectra_sets import is_table

    if is_table(args.reference) != is_table(args.estimate):
        raise InputError(
            "One input is a table, and the other is not. Pass two cubes, or make a table from "
            "cubes or photos with `sissr extract`."
        )
    for_cubes = arguments.cube_options(args, only="estimate")
    given = [name for name, value in for_cubes.items() if value is not None]
    if given and is_table(args.reference):
        raise InputError(f"--{given[0].replace('_', '-')} is for cubes. Remove it for tables.")
    return is_table(args.reference)
