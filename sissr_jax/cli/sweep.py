"""Train and score a config's whole grid. Run it again to resume."""

import argparse

from sissr_jax.cli import arguments
from sissr_jax.errors import InputError


def seeds(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    add = parser.add_argument
    add("--seeds", type=seeds, default=[], help="repeat the grid for each, as in 0,1,2")
    add(
        "--together",
        action=argparse.BooleanOptionalAction,
        help="train the seeds in one vmap (default: for narrowed networks on an accelerator)",
    )
    add("--count", type=int, default=1, help="the number of machines that share the grid")
    add("--index", type=int, default=0, help="which of them this is, from 0")
    add("--list", action="store_true", help="only print the runs")


def run(args: argparse.Namespace) -> int:
    from sissr_jax.reports import text
    from sissr_jax.studies.grid import plan, sweep

    if not 0 <= args.index < args.count:
        raise InputError(
            f"--index must be from 0 to --count less 1, not {args.index} of {args.count}."
        )
    jobs = plan(args.config, arguments.settings(args), args.seeds)[args.index :: args.count]
    failures = {} if args.list else sweep(jobs, args.workdir, args.together)
    success = "planned" if args.list else "done"
    rows = [
        (j.name, " ".join(j.methods), "FAILED" if j.name in failures else success) for j in jobs
    ]
    print(text.table(("run", "scored as", "state"), rows))
    if not args.list:
        print(f"Make the tables and figures with: sissr report {args.workdir}")
    return 1 if failures else 0
