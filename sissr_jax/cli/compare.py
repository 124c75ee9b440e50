"""Compare two cubes by all 15 measures."""

import argparse
import logging
import math
from pathlib import Path

from sissr_jax.cli import arguments

logger = logging.getLogger(__name__)
_OTHER_SCALE = 3.5  # Just under the factor of two bits of depth.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("reference", type=Path, help="the true cube")
    add("estimate", type=Path, help="the reconstructed cube")
    add("--peak", type=arguments.positive, default=1.0, help="the value of white (default: 1)")
    add("--floor", type=arguments.positive, default=0.0, help="MRAE skips references under it")
    add("--illuminant", default="D65", help="E for radiance (default: %(default)s)")
    add("--observer", default="cie1931", choices=("cie1931", "cie1964"))
    add("--ssim-window", default="uniform", choices=("uniform", "gaussian"), help="7x7 or 11x11")
    add("--resample", action="store_true", help="bring the estimate to the bands of the reference")
    add("--json", action="store_true", help="print JSON")
    add("-o", "--output", metavar="DIR", type=Path, help="write error maps and errors by band")
    arguments.add_force(parser)
    arguments.add_reading(parser)
    arguments.add_reading(parser, only="estimate")


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from sissr_jax.evaluation.comparison import Comparison, on_common_bands
    from sissr_jax.files.atomic import refuse_outputs
    from sissr_jax.files.cubes import cube_files, read_cube
    from sissr_jax.files.lights import load_conditions
    from sissr_jax.measures import MEASURES, Conditions
    from sissr_jax.measures.similarity import gaussian_mssim
    from sissr_jax.reports import comparison as report
    from sissr_jax.reports import text

    outputs = [args.output / name for name in report.FILES if args.output]
    refuse_outputs(outputs, [*cube_files(args.reference), *cube_files(args.estimate)], args.force)
    reference = read_cube(args.reference, **arguments.reading(args))
    estimate = read_cube(args.estimate, **arguments.reading(args, only="estimate"))
    wavelengths, estimate = on_common_bands(reference, estimate, resample=args.resample)
    if reference.divisor != estimate.divisor:
        logger.info(
            "The cubes' sources were divided by %g and %g.", reference.divisor, estimate.divisor
        )
    conditions = Conditions()
    if wavelengths is not None:
        conditions = load_conditions(wavelengths, light=args.illuminant, viewer=args.observer)
    measures = MEASURES | ({"mssim": gaussian_mssim} if args.ssim_window == "gaussian" else {})
    conditions = conditions._replace(peak=args.peak, floor=args.floor)
    comparison = Comparison(reference.data, estimate.data, conditions, measures)
    scores = comparison.scores()

    if (ratio := comparison.scale_ratio()) and not 1 / _OTHER_SCALE < ratio < _OTHER_SCALE:
        logger.warning(
            "Warning: the cubes differ in scale. The estimate's values are %.3g times the "
            "reference's, and most scores measure only that. Use `sissr convert --divide` first.",
            ratio,
        )
    if conditions.xyz_weights is None:
        logger.info("BPMRAE and the colour measures need bands in 380-780 nm: see --wavelengths.")
    if math.isnan(scores["mssim"].value):
        logger.info("MSSIM needs at least one whole window of known values.")
    if (
        top := np.max(reference.data, initial=0, where=np.isfinite(reference.data))
    ) > 2 * args.peak:
        logger.info(
            "The reference reaches %g, but white is taken as %g: see --peak.", top, args.peak
        )
    if args.output:
        report.write_details(comparison, wavelengths, args.output)
    entries = {
        name: {"value": value, "unit": measures[name].unit} | ({"left_out": n} if n else {})
        for name, (value, n) in scores.items()
    }
    print(text.to_json(entries) if args.json else report.table(scores))
