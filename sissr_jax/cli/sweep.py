"""Train and evaluate every run in a config's grid. Repeat the command to resume."""

import argparse

from sissr_jax.cli import arguments
from sissr_jax.errors import DivergenceError, InputError


def seeds(text: str) -> list[int]:
    try:
        return [int(word) for word in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 0,1,2") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    add = parser.add_argument
    add(
        "--grid",
        metavar="FIELD=A,B",
        action="append",
        help="sweep a field in place of the config's grid; repeat it to sweep every combination",
    )
    add("--seeds", type=seeds, default=[], help="repeat the grid for each seed, such as 0,1,2")
    add(
        "--together",
        action=argparse.BooleanOptionalAction,
        help="train the seeds in one vmap (default: on an accelerator, unless budget=paper)",
    )
    add("--count", type=int, default=1, help="the number of machines that share the grid")
    add("--index", type=int, default=0, help="this machine's index among them, from 0")
    add("--list", action="store_true", help="list the runs without training them")


def run(args: argparse.Namespace) -> int:
    settings = arguments.settings(args)

    from sissr_jax import sweep
    from sissr_jax.reports import text

    options = arguments.picked(args, "seeds", "together", "count", "index")
    options["grid"] = _grid(args.grid) if args.grid else None
    outcomes = sweep(args.config, args.workdir, settings, dry_run=args.list, **options)
    runs = [(outcome.folder.name, " ".join(outcome.methods)) for outcome in outcomes]
    if args.list:
        print(text.table(("run", "scored as"), runs))
        return 0
    states = (_state(outcome.error) for outcome in outcomes)
    rows = [(*run, state) for run, state in zip(runs, states, strict=True)]
    print(text.table(("run", "scored as", "state"), rows))
    if not all(outcome.error for outcome in outcomes):
        print(f"Make the tables and figures with: sissr report {args.workdir}")
    return 1 if any(outcome.error for outcome in outcomes) else 0


def _state(error: Exception | None) -> str:
    if isinstance(error, DivergenceError):
        return "DIVERGED"
    return "FAILED" if error else "done"


def _grid(axes: list[str]) -> dict[str, list[str]]:
    from sissr_jax.config_files import split_values

    grid: dict[str, list[str]] = {}
    for axis in axes:
        field, _, text = axis.partition("=")
        if not text.strip():
            raise InputError(f"Cannot read --grid {axis}. Write it like train.loss=mrae,sam.")
        grid.setdefault(field.strip().removeprefix("config."), []).extend(split_values(text))
    return grid
