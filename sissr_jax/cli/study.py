"""Study how similar the 15 measures are, on PCA reconstructions of a set of reflectances."""

import argparse
from pathlib import Path

from sissr_jax.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--spectra", type=Path, help="a table of reflectances (default: those of colour-science)")
    add("--components", type=int, default=6, help="the number of PCA components (default: 6)")
    add("--as-published", action="store_true", help="use the paper's non-standard conventions")
    add("--json", action="store_true", help="print JSON")
    add(
        "-o", "--output", metavar="DIR", type=Path, help="write heat maps, plots and CSV files here"
    )
    arguments.add_force(parser)


def run(args: argparse.Namespace) -> None:
    from sissr_jax.physics.bands import VISIBLE
    from sissr_jax.reports import similarity as report
    from sissr_jax.reports import text
    from sissr_jax.studies import similarity
    from sissr_jax.studies.as_published import published_tables

    outputs = [args.output / name for name in report.FILES if args.output]
    arguments.check_outputs(outputs, [args.spectra], args.force)
    spectra = similarity.load_spectra(args.spectra)
    make_tables = published_tables if args.as_published else None
    cells, estimates = similarity.study(spectra, args.components, make_tables)

    if args.output:
        report.write(cells, VISIBLE, spectra, estimates, args.output)
    if args.json:
        print(text.to_json([cell._asdict() for cell in cells]))
    else:
        print(f"{len(spectra)} spectra, rebuilt from {args.components} principal components\n")
        print(report.tables(cells))
