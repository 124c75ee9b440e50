"""Turn a sweep or a run into a page, with CSV and LaTeX tables."""

import argparse
from pathlib import Path

from sissr_jax.cli import arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="the workdir of a sweep or a run")
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, help="default: DIR/report")
    arguments.add_force(parser)


def run(args: argparse.Namespace) -> None:
    from sissr_jax.files.atomic import refuse_outputs
    from sissr_jax.reports import tables, text
    from sissr_jax.reports.page import PAGE, write_report
    from sissr_jax.reports.series import group
    from sissr_jax.studies.results import collect

    if args.output:  # A page there may be of other runs. That in the default folder is rewritten.
        refuse_outputs([args.output / PAGE], [args.folder], args.force)
    results, unfinished = collect(args.folder)
    series, title = group(results), args.folder.resolve().name
    folder = args.output or args.folder / "report"
    page = write_report(series, unfinished, title, folder, args.force)
    table = tables.main_table(series)
    print(text.table(table.header, table.rows, table.labels))
    if unfinished:
        print(f"\nNot finished, so left out: {', '.join(run.folder.name for run in unfinished)}")
    print(f"\nThe report is {page}")
