"""Compare two cubes by all 15 measures."""

import argparse
import logging
import math
from pathlib import Path

from sissr_jax.cli import arguments

logger = logging.getLogger(__name__)
_LIGHTS = "a CIE name (E for radiance), kelvin as in 3200K, or a table as FILE or FILE:NAME"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("reference", type=Path, help="the true cube")
    add("estimate", type=Path, help="the reconstructed cube")
    add(
        "--peak",
        type=arguments.positive,
        default=1.0,
        help="white, and the peak of PSNR (default: 1)",
    )
    add("--floor", type=arguments.positive, default=0.0, help="MRAE skips references under it")
    add("--illuminant", default="D65", help=f"{_LIGHTS} (default: %(default)s)")
    add("--observer", default="cie1931", choices=("cie1931", "cie1964"))
    add("--ssim-window", default="uniform", choices=("uniform", "gaussian"), help="7x7 or 11x11")
    add("--resample", action="store_true", help="bring the estimate to the bands of the reference")
    add("--json", action="store_true", help="print JSON")
    add("-o", "--output", metavar="DIR", type=Path, help="write error maps and errors by band")
    arguments.add_force(parser)
    arguments.add_cube_options(parser)
    arguments.add_cube_options(parser, only="estimate")


def run(args: argparse.Namespace) -> None:
    from sissr_jax.evaluation.comparison import compare
    from sissr_jax.files.cubes import read_cube
    from sissr_jax.measures import MEASURES
    from sissr_jax.reports import comparison as report
    from sissr_jax.reports import text

    outputs = [args.output / name for name in report.FILES if args.output]
    arguments.check_outputs(outputs, [args.reference, args.estimate, args.illuminant], args.force)
    reference = read_cube(args.reference, **arguments.cube_options(args))
    estimate = read_cube(args.estimate, **arguments.cube_options(args, only="estimate"))
    options = arguments.picked(args, "resample", "illuminant", "observer", "ssim_window")
    comparison, wavelengths = compare(
        reference, estimate, peak=args.peak, floor=args.floor, **options
    )
    scores = comparison.scores()
    logger.info(report.scale(reference, estimate, args.peak))
    if math.isnan(scores["mssim"].value):
        logger.warning("MSSIM needs at least one whole window of known values.")
    if args.output:
        report.write_details(comparison, wavelengths, args.output)
    entries = {
        name: {"value": value, "unit": MEASURES[name].unit} | ({"left_out": n} if n else {})
        for name, (value, n) in scores.items()
    }
    entries["psnr"]["peak"] = args.peak
    print(text.to_json(entries) if args.json else report.table(scores, args.peak))
